"""One team's small review, webhook and notification: alone, and then beside another team's trouble."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.figures import Figure
from benchmarks.pipeline import MODEL_SECONDS
from benchmarks.rig import BASE, LIMITS, Rig, read_then_comment, rig, seconds_until, small_change, together
from benchmarks.scale import Scale
from tests.support.connected import connect, copy_to, send_webhook
from tests.support.fake_github import FakeGitHub
from tests.support.git_repo import GitRepo
from tests.support.model_server import slowly
from tests.support.sick_server import DRIPPING_HEADERS, SickServer
from tests.support.smtp import MailServer

SAMPLES = 8
NOTICE_SWEEP_SECONDS = 2
ADDRESS = "lead@example.com"
NAMES = ("A small review", "A webhook", "A notification")
UNHANDLED = """
SELECT count(*) FROM pulls_delivery delivery JOIN jobs_job ON line = 'delivery:' || delivery.id
WHERE repository_id = %s AND number = %s
"""
SPIN = "import os, sys\nwhile os.getppid() == int(sys.argv[1]): sum(range(1_000_000))"
QUEUED = "SELECT count(*) FROM pulls_review WHERE status = 'queued'"


class Team:
    """The team whose work is timed. It has a local repository, and one on a host that is well."""

    def __init__(self, portal: Rig, smtp: MailServer, github: FakeGitHub, samples: int) -> None:
        self.portal, self.smtp, self.samples = portal, smtp, samples
        portal.warm_up()
        portal.database.execute("UPDATE teams_user SET email = %s", [ADDRESS])
        self.hosted = github.create_repo(BASE)
        self.hosted_id = connect(portal.stack, self.hosted, "web", "--mode", "on-request")
        self._webhook(self.hosted.open_pull(small_change()).number)

    def mean_seconds(self) -> list[float]:
        """Times each of NAMES. The samples start evenly over the period of the scheduler's sweep for notices."""
        branches = self.portal.branches(self.samples)
        numbers = [self.hosted.open_pull(small_change()).number for _ in branches]

        def sample(index: int) -> tuple[float, float, float]:
            time.sleep(index * NOTICE_SWEEP_SECONDS * (1 + 1 / self.samples))
            webhook = self._webhook(numbers[index])
            began = time.perf_counter()
            review = self.portal.request(branches[index])
            self.portal.wait_for([review], "waiting")
            drafted = time.perf_counter()
            approval = str(self.portal.value("SELECT approval_id FROM pulls_review WHERE id = %s", review))
            notice = seconds_until(lambda: self._was_told_of(approval), drafted)
            return drafted - began + self.portal.approve(review), webhook, notice

        samples = together(sample, range(self.samples), clients=self.samples)
        return [statistics.mean(each) for each in zip(*samples, strict=True)]

    def _webhook(self, number: int) -> float:
        began = time.perf_counter()
        send_webhook(self.portal.lead, self.portal.stack, self.hosted_id, number)
        return seconds_until(lambda: not self.portal.value(UNHANDLED, self.hosted_id, number), began)

    def _was_told_of(self, approval: str) -> bool:
        return any(approval in message.get_content() for message in self.smtp.to(ADDRESS))


@contextmanager
def _team(scale: Scale) -> Iterator[Team]:
    with MailServer() as smtp, FakeGitHub() as github, rig(EMAIL_URL=smtp.url) as portal:
        yield Team(portal, smtp, github, scale.of(SAMPLES))


def _compared(alone: list[float], beside: list[float], trouble: str) -> Iterator[Figure]:
    for name, before, after in zip(NAMES, alone, beside, strict=True):
        yield Figure(f"{name}, alone", 1000 * before, "ms")
        yield Figure(f"  beside {trouble}, against alone", after / before, "×", 2)


def hung(scale: Scale) -> Iterator[Figure]:
    count = scale.of(20)
    with SickServer() as hanging, SickServer(DRIPPING_HEADERS) as dripping, _team(scale) as team:
        portal = team.portal
        portal.stack.run("user", "add", "other", "--team", "other", "--password-stdin", input="a long password")
        other = portal.value("SELECT id FROM teams_team WHERE name = 'other'")
        alone = team.mean_seconds()
        addresses = [((hanging, dripping)[n % 2].url, f"hung/app-{n}") for n in range(count)]
        for repository_id in copy_to(
            portal.stack,
            team.hosted_id,
            addresses,
            team_id=other,
            mode="every",
        ):
            send_webhook(portal.lead, portal.stack, repository_id, 1)
        seconds_until(lambda: hanging.open and dripping.open, time.perf_counter())
        beside = team.mean_seconds()
        failing = portal.value("SELECT count(*) FROM pulls_repository WHERE poll_error <> ''")
    yield from _compared(alone, beside, f"{count} hung repositories")
    yield Figure("Repositories shown as failing by then", failing)


def busy(scale: Scale) -> Iterator[Figure]:
    count = scale.of(500)
    with _team(scale) as team:
        portal, stack = team.portal, team.portal.stack
        flags = ("--team", "other", "--role", "approver", "--email", "other@example.com")
        other = stack.api(stack.add_user("other", *flags).token, limits=LIMITS)
        theirs = GitRepo(stack.directory / "theirs", BASE, bare=True)
        stack.run("repo", "add", theirs.url, "--team", "other")
        branches = [theirs.open_pull(small_change()).head_ref for _ in range(count)]
        portal.model.script = slowly(read_then_comment, MODEL_SECONDS)
        alone = team.mean_seconds()
        with stack.frozen("drafts"):  # So that the whole queue is there when the timing starts.
            together(lambda branch: other.request_review(theirs.name, base="main", head=branch), branches)
        beside = team.mean_seconds()
        queued = portal.value(QUEUED)
    yield from _compared(alone, beside, f"{count} reviews of another team")
    yield Figure("Their reviews still queued by then", queued)


def starved(scale: Scale) -> Iterator[Figure]:
    """`busy`, while other programs want every core and one more."""
    with ExitStack() as others:
        for _ in range(len(os.sched_getaffinity(0)) + 1):
            spinning = subprocess.Popen([sys.executable, "-c", SPIN, str(os.getpid())], start_new_session=True)
            others.callback(others.enter_context(spinning).kill)
        figures = list(busy(scale))
    yield from figures
