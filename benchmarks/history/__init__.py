"""A company with a year behind it: 20 teams, 200 repositories, 50 leads and an auditor."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from subprocess import PIPE, run

from benchmarks.rig import BASE, LIMITS, Rig, rig, small_change, together
from portal.embedded.layout import IMPORT_ROOT
from tests.support.git_repo import GitRepo

TEAMS, REPOSITORIES, LEADS = 20, 200, 50
ENTRIES_PER_APPROVAL = 10


@dataclass
class Company:
    """Lead n is in team n % TEAMS, which owns repository m where m % TEAMS is the same."""

    portal: Rig
    sessions: dict[str, str]
    tokens: dict[str, str]
    clones: list[GitRepo]

    def waiting_reviews(self, leads: list[int]) -> list[str]:
        """A real review, drafted and paused, for each of these leads."""

        def request(lead: int) -> str:
            clone = self.clones[lead % TEAMS]
            branch = clone.open_pull(small_change()).head_ref
            return clients[lead].request_review(f"acme/{clone.name}", base="main", head=branch)

        clients = {lead: self.portal.stack.api(self.tokens[f"lead-{lead}"], limits=LIMITS) for lead in set(leads)}
        reviews = together(request, leads)
        self.portal.wait_for(reviews, "waiting")
        return reviews


@contextmanager
def company(approvals: int) -> Iterator[Company]:
    with rig(started=False) as portal:
        stack = portal.stack
        clones = [GitRepo(stack.directory / f"app-{number}", BASE, bare=True) for number in range(TEAMS)]
        command = [sys.executable, "-m", "benchmarks.history", str(approvals), str(stack.directory)]
        as_superuser = {"DATABASE_URL": stack.database_url, "DJANGO_SETTINGS_MODULE": "portal.settings"}
        seeded = run(command, env=stack.env | as_superuser, cwd=IMPORT_ROOT, stdout=PIPE, check=True)
        stack.start()
        yield Company(portal, clones=clones, **json.loads(seeded.stdout))
