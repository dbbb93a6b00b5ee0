import json
import secrets
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from portal.demo import history, sample, tour
from reviews.audit import log
from reviews.connections import repositories
from reviews.errors import Conflict, Refusal
from reviews.outside import demo as outside_demo
from reviews.pulls import contributors
from reviews.repositories.models import Repository
from reviews.reviewing.actions import request_review
from reviews.teams import people
from reviews.teams.models import Role, Team, User

TEAM = "demo"
ACCOUNTS = {
    "lead": "decides on reviews",
    "senior": "also decides what rules escalate",
    sample.AUTHOR: "wrote the changes, and can only read their reviews",
    "auditor": "reads and verifies the log",
    "admin": "manages people and repositories",
}


class Command(BaseCommand):
    help = "Add sample accounts and a sample repository, and have its branches reviewed. `up --demo` runs this."

    @staticmethod
    def needs_workers(argv: list[str]) -> bool:
        return True

    def handle(self, **options: Any) -> None:
        folder: Path = settings.DATA_DIR / "demo"
        if not (folder / "shop").exists():
            sample.create(folder / "shop")
        passwords = self.passwords(folder / "passwords.json")
        if not Team.objects.filter(name__iexact=TEAM).exists():
            self.populate(folder / "shop", passwords)
        stops = []
        if repository := Repository.objects.filter(url=str(folder / "shop"), is_active=True).first():
            self.link_people(repository)
            self.review(repository)
            stops = list(tour.stops(repository))

        self.stdout.write(f"\nSign in at {settings.PORTAL_URL}/\n\n")
        for name, password in passwords.items():
            self.stdout.write(f"  {name:<8} {password}  {ACCOUNTS[name]}")
        if stops:
            self.stdout.write("\nSign in as lead, and see these first:\n\n")
        for number, (words, url) in enumerate(stops, 1):
            self.stdout.write(f"  {number}. {words}\n     {url}")
        self.stdout.write(f"\nThe sample repository is {folder / 'shop'}. Signed reviews become git notes there.\n\n")

    def link_people(self, repository: Repository) -> None:
        """In local git, only an address tells who contributed, and so who can approve."""
        for user in User.objects.filter(
            username__in=("lead", "senior", sample.AUTHOR), memberships__team=repository.team
        ):
            if not contributors.is_linked(user, repository):
                user.other_emails = [sample.address_of(user.username)]
                user.save(update_fields=["other_emails"])

    def review(self, repository: Repository) -> None:
        history.restore_budget(repository)
        present = sample.existing_branches(Path(repository.url))
        if not (repository.pulls.exists() or set(present) - {"main", *sample.branches()}):
            self.stdout.write("Reviewing and deciding the sample repository's earlier changes")
            self.stdout.flush()
            try:
                history.play(repository)
            except Refusal as refusal:  # The portal is of use without it.
                self.stderr.write(f"The demo's past is incomplete. {refusal.detail}")
        for branch in sample.branches():
            if branch in present and not repository.pulls.filter(head_ref=branch).exists():
                request_review(actor=None, repository=repository, base="main", head=branch)

    def passwords(self, file: Path) -> dict[str, str]:
        """Kept, for the owner's eyes only, so that a second start can print them again."""
        if not file.exists() or not file.stat().st_size:
            file.touch(mode=0o600)
            file.write_text(json.dumps({name: secrets.token_hex(8) for name in ACCOUNTS}))
        return json.loads(file.read_text())

    @log.atomic()
    def populate(self, path: Path, passwords: dict[str, str]) -> None:
        if taken := User.objects.filter(username__in=passwords).first():
            raise Conflict(f"The demo needs the user name {taken}. Give it its own COUNTERSIGN_DATA_DIR.")
        users = {
            name: people.add_user(name, password=password, is_admin=name == "admin", is_auditor=name == "auditor")
            for name, password in passwords.items()
        }
        team = people.set_role(users["lead"], TEAM, Role.APPROVER).team
        people.set_role(users["senior"], TEAM, Role.SENIOR)
        if author := users.get(sample.AUTHOR):  # The passwords of an earlier version have none for it.
            people.set_role(author, TEAM, Role.VIEWER)
        asked = {"url": str(path), "gate": Repository.GateMode.SIGN_OFF, "backlog": True}
        repositories.save_repository(actor=None, repository=Repository(team=team), **asked)
        outside_demo.set_up(team, users["senior"])
