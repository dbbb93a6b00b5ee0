import os
import sys
from argparse import ArgumentParser, BooleanOptionalAction
from dataclasses import replace
from typing import Any

from django.core.management import BaseCommand, CommandError

from agent.files.ignore import patterns_in
from reviews.audit import log
from reviews.connections import repositories
from reviews.durations import parse_duration
from reviews.errors import Invalid
from reviews.llms import profiles
from reviews.rehearsal.running import rehearse
from reviews.repositories.access import get_repository
from reviews.repositories.models import Repository
from reviews.repositories.settings_file import list_fault
from reviews.teams.people import team_named
from reviews.text import clean

SETTINGS = (
    *("name", "api_url", "app_id", "mode", "label", "frame", "gate"),
    *("skip_drafts", "skip_bots", "authors_may_decide", "require_owners", "thorough", "deep"),
)


def _one_a_line(typed: list[str]) -> str:
    patterns = patterns_in(clean("\n".join(typed)))
    if any(map(list_fault, patterns)):
        raise Invalid("Give each pattern its own --deep-paths, with no comma or semicolon between them.")
    return "\n".join(patterns)


class Command(BaseCommand):
    help = "Connect, change, list or rehearse in repositories. Secrets come from HOST_TOKEN and WEBHOOK_SECRET."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("list", help="List the repositories.")
        add = actions.add_parser("add", help="Connect a repository, after testing the credential.")
        add.add_argument("address", metavar="URL_OR_PATH")
        add.add_argument("--host", type=str.lower, choices=Repository.Host.values, help="Needed unless the URL tells.")
        add.add_argument("--backlog", action="store_true", help="Also review the pull requests that are open now.")
        change = actions.add_parser("set", help="Change a repository's settings or secrets.")
        change.add_argument("address", metavar="REPO")
        about = "Play one pull request through a scratch repository. The author's token comes from AUTHOR_TOKEN."
        rehearsal = actions.add_parser("rehearse", help=about, description=about)
        rehearsal.add_argument("address", metavar="REPO")
        rehearsal.add_argument("--yes", action="store_true", help="On a terminal, do not ask before writing.")
        for action in (add, change):
            action.add_argument("--team", required=action is add, help="Its owners. Created on first mention.")
            action.add_argument("--name", help="What to call it here. Default: its path on the host.")
            action.add_argument("--api-url")
            action.add_argument("--app-id", help="Act as this GitHub App; HOST_TOKEN then holds its private key.")
            action.add_argument("--expires-after", metavar="72h")
            action.add_argument("--mode", type=str.lower, choices=Repository.Mode.values, help="What to review.")
            action.add_argument("--label", help="For --mode labelled. Default: countersign.")
            action.add_argument(
                "--gate",
                type=str.lower,
                choices=Repository.GateMode.values,
                help="What the gate waits for. For a new repository: sign-off, if the credential can write statuses.",
            )
            action.add_argument(
                "--frame",
                type=str.lower,
                choices=Repository.Frame.values,
                help="The fixed wording around a posted review: with the signers' names, without them, or none.",
            )
            action.add_argument("--model", metavar="NAME", help="From: model list. Empty: its team's, or the default.")
            action.add_argument("--fallback-model", metavar="NAME", help="Reads a change when the model cannot.")
            for switch in ("--skip-drafts", "--skip-bots", "--authors-may-decide"):
                action.add_argument(switch, action=BooleanOptionalAction)
            action.add_argument(
                "--require-owners",
                action=BooleanOptionalAction,
                help="The gate also waits for an owner of each file that CODEOWNERS names.",
            )
            action.add_argument(
                "--thorough", action=BooleanOptionalAction, help="Also duplication, dead code, loose types and wording."
            )
            action.add_argument("--deep", action=BooleanOptionalAction, help="Every review gets the specialist passes.")
            action.add_argument(
                "--deep-paths",
                action="append",
                metavar="PATTERN",
                help="Only changes to these get them. Gitignore syntax; repeat it for more. Empty: none.",
            )

    def handle(self, *, action: str, **options: Any) -> None:
        if action == "list":
            for each in Repository.objects.select_related("team"):
                self.stdout.write(f"{each.name}\t{each.team}\t{each.mode}\t{each.url}")
            return
        if action == "rehearse":
            self._rehearse(get_repository(None, options["address"]), asks=sys.stdin.isatty() and not options["yes"])
            return
        values = {name: options[name] for name in SETTINGS if options[name] is not None}
        if action == "add":
            repository = Repository(kind=options["host"] or "")
            values |= {"url": options["address"], "backlog": options["backlog"]}
        else:
            repository = get_repository(None, options["address"])
        if options["expires_after"] is not None:
            values["expires_after"] = parse_duration(options["expires_after"])
        if options["deep_paths"] is not None:
            values["deep_paths"] = _one_a_line(options["deep_paths"])
        values |= profiles.models_named(model=options["model"], fallback_model=options["fallback_model"])
        secrets: dict[str, Any] = {
            "token": os.environ.get("HOST_TOKEN", ""),
            "webhook_secret": os.environ.get("WEBHOOK_SECRET", ""),
        }
        change = repositories.check_change(repository, **secrets, **values)
        with log.atomic():
            team = {"team": team_named(options["team"])} if options["team"] else {}
            repository = repositories.store_change(
                repository, replace(change, values={**change.values, **team}, own=values)
            )
        self.stdout.write(f"{repository} belongs to {repository.team}.")
        self.stdout.write(repository.gate_note)
        if repository.is_gated and repository.capabilities.statuses:
            unknown = "Whether it does is not known yet. " if action == "add" else ""
            self.stdout.write(f"{unknown}`countersign doctor` asks the host, and says what to switch on.")
        if repository.capabilities.webhooks:
            needs = "" if repository.has_webhook_secret else " (optional; it needs WEBHOOK_SECRET)"
            self.stdout.write(f"Webhook address{needs}: {repository.webhook_url}")

    def _rehearse(self, repository: Repository, *, asks: bool) -> None:
        def say(line: str) -> None:
            self.stdout.write(line)
            self.stdout.flush()

        def confirm() -> None:
            if asks:
                say("Go on? [y/N]")
                if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                    raise Invalid("Stopped, as you asked.")

        if not rehearse(repository, os.environ.get("AUTHOR_TOKEN", ""), say, confirm):
            raise CommandError("The rehearsal did not pass.")
