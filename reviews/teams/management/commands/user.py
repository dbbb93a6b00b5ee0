import getpass
import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from reviews.audit import log
from reviews.errors import Invalid
from reviews.teams import people
from reviews.teams.models import Role


class Command(BaseCommand):
    help = "Add a person, or give one a role in a team."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="Add a person.")
        join = actions.add_parser("join", help="Give someone a role in a team.")
        for action in (add, join):
            action.add_argument("name")
            action.add_argument("--team", required=action is join, help="Created on first mention.")
            action.add_argument(
                "--role",
                type=str.lower,
                choices=Role.values,
                help="Default: the role that they have, else viewer for an auditor and approver for others.",
            )
        add.add_argument("--auditor", action="store_true")
        add.add_argument("--admin", action="store_true")
        add.add_argument("--email", default="")
        add.add_argument("--host-login", default="", help="Their login on the code host.")
        add.add_argument("--password-stdin", action="store_true", help="Read the password from standard input.")

    def handle(self, *, action: str, name: str, team: str | None, role: str | None, **options: Any) -> None:
        if role and not team:
            raise Invalid("--role needs --team.")
        password = self.read_password(options["password_stdin"]) if action == "add" else None
        with log.atomic():
            if action == "add":
                user = people.add_user(
                    name,
                    password=password,
                    email=options["email"].strip(),
                    host_login=options["host_login"].strip(),
                    is_admin=options["admin"],
                    is_auditor=options["auditor"],
                )
            else:
                user = people.user_named(name)
            member = people.set_role(user, team, role) if team else None
        self.stdout.write(f"{user} is {member.role} in {member.team}." if member else f"Added {user}.")
        if not user.has_usable_password():
            self.stderr.write(f"{user} has no password. Set one with: countersign changepassword {user}")

    def read_password(self, from_stdin: bool) -> str | None:
        if from_stdin:
            if password := sys.stdin.readline().rstrip("\r\n"):
                return password
            raise Invalid("--password-stdin was given, but standard input holds no password.")
        if not sys.stdin.isatty():
            return None
        password = getpass.getpass("Password (empty for none): ")
        if password and password != getpass.getpass("Again: "):
            raise Invalid("The two passwords differ.")
        return password or None
