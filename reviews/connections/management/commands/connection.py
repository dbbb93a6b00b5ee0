import os
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from reviews.audit import log
from reviews.connections import discovery, organisations
from reviews.errors import Invalid, Refusal, Unavailable
from reviews.hosts.registry import kinds_with
from reviews.repositories.access import get_repository
from reviews.repositories.models import Connection, Repository
from reviews.teams.people import team_named


class Command(BaseCommand):
    help = "Connect all the repositories of an organisation or group. Secrets come from HOST_TOKEN and WEBHOOK_SECRET."

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        verbs.add_parser("list", help="List the connections.")
        add = verbs.add_parser("add", help="Connect an organisation or a group, after testing the credential.")
        add.add_argument("address", metavar="URL")
        add.add_argument("--host", type=str.lower, choices=kinds_with("accounts"), help="Needed unless the URL tells.")
        change = verbs.add_parser("set", help="Change a connection's settings, or rotate its secrets.")
        sync = verbs.add_parser("sync", help="Look for new, renamed and archived repositories now.")
        remove = verbs.add_parser("remove", help="Remove a connection, and switch its repositories off.")
        for verb in (change, sync, remove):
            verb.add_argument("address", metavar="CONNECTION", help="Its URL, or the organisation's name.")
        join = verbs.add_parser("join", help="Have repositories that were connected one by one use their connection.")
        join.add_argument("names", metavar="REPO", nargs="+")
        change.add_argument("--url", help="Its new address, after a rename or a move.")
        for verb in (add, change):
            verb.add_argument("--team", required=verb is add, help="Gets what no team pattern matches.")
            verb.add_argument("--api-url")
            verb.add_argument("--app-id", help="Act as this GitHub App; HOST_TOKEN then holds its private key.")
            verb.add_argument("--include", action="append", metavar="GLOB", help="Connect only these. !GLOB: not.")
            verb.add_argument(
                "--assign", action="append", default=[], metavar="GLOB=TEAM", help="A team pattern. GLOB= removes it."
            )
            verb.add_argument(
                "--gate",
                type=str.lower,
                choices=Repository.GateMode.values,
                help="For each new one. At first: sign-off.",
            )

    def handle(self, *, verb: str, **options: Any) -> None:
        if verb == "list":
            for each in Connection.objects.select_related("team"):
                count = each.repositories.filter(is_active=True).count()
                self.stdout.write(f"{each.url}\t{each.team}\t{count}\t{each.discovery_error}".rstrip())
        elif verb == "join":
            self._join(options["names"])
        elif verb == "remove":
            connection = organisations.get_connection(options["address"])
            organisations.remove_connection(actor=None, connection=connection)
            self.stdout.write(f"{connection} is removed, and its repositories are switched off.")
        elif verb == "sync":
            self._discover(organisations.get_connection(options["address"]))
        else:
            connection = self._new(options) if verb == "add" else organisations.get_connection(options["address"])
            self._save(connection, options)
            self._discover(connection)

    def _new(self, options: dict[str, Any]) -> Connection:
        """Adding an organisation again with --include gives those repositories to the team."""
        connection = Connection(kind=options["host"] or "", api_url=options["api_url"] or "")
        organisations.set_address(connection, options["address"])
        if (twin := organisations.twin_of(connection)) is None:
            return connection
        if not options["include"]:
            raise Invalid(f"{twin} is connected already. Change it with: connection set {twin}")
        options["assign"] = [*options["assign"], f"{' '.join(options['include'])}={options['team']}"]
        options["team"] = options["include"] = None
        return twin

    def _save(self, connection: Connection, options: dict[str, Any]) -> None:
        if options.get("url"):
            connection.api_url = ""
        for name in ("api_url", "app_id", "gate"):
            if options[name] is not None:
                setattr(connection, name, options[name].strip())
        if options["include"] is not None:
            connection.include = "\n".join(options["include"]).strip()
        token = os.environ.get("HOST_TOKEN", "")
        has_new_address = options.get("url") or options["api_url"]
        if has_new_address:
            organisations.set_address(connection, options.get("url") or connection.url)
        if connection.pk is None or token or has_new_address or options["app_id"] is not None:
            organisations.set_credential(connection, token)
        organisations.set_webhook_secret(connection, os.environ.get("WEBHOOK_SECRET", ""))
        with log.atomic():
            if options["team"] is not None:
                connection.team = team_named(options["team"])
            before = organisations.save_connection(actor=None, connection=connection)
            for assignment in options["assign"]:
                _assign(connection, assignment)
            organisations.apply_patterns(actor=None, connection=connection, before=before)
            connection.schedule_discovery(discovery.seconds_between_discoveries())  # The command does this one.

    def _discover(self, connection: Connection) -> None:
        discovery.discover(connection.pk)
        connection.refresh_from_db()
        active = connection.repositories.filter(is_active=True)
        gated = active.exclude(gate=Repository.GateMode.OFF).count()
        self.stdout.write(f"Repositories connected through {connection}: {active.count()}, with the gate on: {gated}.")
        if ungated := active.filter(can_write_statuses=False, gate=Repository.GateMode.OFF).count():
            self.stdout.write(f"The credential could not write commit statuses in {ungated}, so their gate is off.")
        needs = "" if connection.sealed_webhook_secret else " (optional; it needs WEBHOOK_SECRET)"
        self.stdout.write(f"Webhook address{needs}: {connection.webhook_url}")
        if connection.discovery_error:
            raise Unavailable(f"{connection.discovery_error} The portal will try again.")

    def _join(self, names: list[str]) -> None:
        refusals = []
        for repository in [get_repository(None, name) for name in names]:
            try:
                self.stdout.write(f"{repository} now uses {organisations.join(actor=None, repository=repository)}.")
            except Refusal as refusal:
                refusals.append(refusal.detail)
        if refusals:
            raise Invalid("\n".join(refusals))


def _assign(connection: Connection, assignment: str) -> None:
    pattern, has_team, team = assignment.partition("=")
    if not has_team:
        raise Invalid(f"--assign takes a pattern and a team, such as 'web-*=web', and not {assignment!r}.")
    if team.strip():
        organisations.add_team_pattern(connection, pattern, team_named(team))
    elif not connection.team_patterns.filter(pattern__iexact=pattern.strip()).delete()[0]:
        raise Invalid(f"{connection} has no team pattern {pattern.strip()!r}.")
