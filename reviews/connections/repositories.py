"""Connects, changes and removes a repository.

Every change takes two steps. `check_change` asks the host, outside any transaction, and `store_change` writes.
"""

import copy
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

from django.db.models import CharField
from django.db.models.functions import Cast
from django.utils import timezone

from reviews.approvals.models import Approval
from reviews.audit import log
from reviews.connections import following
from reviews.connections.backlog import Backlog, first_tips, list_backlog, note_backlog
from reviews.connections.following import resume
from reviews.errors import Conflict, Forbidden, Invalid, NotFound, Refusal
from reviews.gate.due import mark_all_due
from reviews.hosts.locate import locate
from reviews.hosts.protocol import CodeHost, HostKind, Location
from reviews.pulls import contributors
from reviews.pulls.models import PullRequest, Review
from reviews.repositories import credentials
from reviews.repositories.access import host_errors_as_refusals, lock_repository, visible_repositories
from reviews.repositories.models import (
    ADDITIVE,
    INHERITABLE,
    AnotherRepository,
    Connection,
    Repository,
    TeamDefaults,
    has_reviewed_commits,
    pin,
    twin_of,
)
from reviews.repositories.settings import defaults_of, followed, inherit
from reviews.sealing import seal
from reviews.teams.access import require_admin, role_in
from reviews.teams.models import Role, Team, User
from reviews.teams.people import require_valid, save_valid

ACCESS = ("url", "api_url", "app_id", "sealed_token")
ADDRESS = {"url", "kind", "api_url", "app_id"}
BULK_SECONDS = 20  # Some changes ask the host about each repository, and a page must answer in time.


@dataclass(frozen=True)
class Change:
    values: Mapping[str, Any]  # By column. None makes a review setting follow the team's default.
    backlog: Backlog | None = None  # Of a new repository. None leaves it to the first poll.
    own: Collection[str] = ()  # Review settings that stop following the team, even if they have its value.


def save_repository(*, actor: User | None, repository: Repository, **asked: Any) -> Repository:
    """Connects an unsaved repository, or changes a stored one. No actor means a command."""
    require_admin(actor, "change a repository" if repository.pk else "connect a repository")
    return store_change(repository, check_change(repository, **asked))


def check_change(
    repository: Repository, *, token: str = "", webhook_secret: str = "", backlog: bool = False, **values: Any
) -> Change:
    """Gives what differs, with what follows from it. With `backlog`, a new one's open pull requests are reviewed."""
    wanted, is_new = copy.copy(repository), repository.pk is None
    if is_new:
        values = {"frame": Repository.Frame.NAMED, "gate": None, **values}
    for name in values.keys() - {"gate"}:
        setattr(wanted, name, values[name])
    if is_readdressed := bool(token or webhook_secret or ADDRESS & values.keys()):
        if not is_new and wanted.url.split("/")[:3] != repository.url.split("/")[:3]:  # Another host.
            wanted.kind, wanted.api_url = values.get("kind", ""), values.get("api_url", "")
        _set_address(wanted, wanted.url, token=token, webhook_secret=webhook_secret)
    if "gate" in values:
        _choose_gate(wanted, values["gate"], may_trust=not is_readdressed)
    if wanted.is_active and not repository.is_active and wanted.absence not in ("", Repository.Absence.EXCLUDED):
        raise Conflict(f"{repository} cannot be switched on. {wanted.get_absence_display()}")
    columns = [each.attname for each in Repository._meta.concrete_fields]
    changed = {name: getattr(wanted, name) for name in columns if getattr(wanted, name) != getattr(repository, name)}
    if not is_new:
        return Change(changed)
    changed["first_tips"] = first_tips(wanted)
    return Change(changed, Backlog((), timezone.now()) if backlog else list_backlog(wanted))


@log.atomic()
def store_change(repository: Repository, change: Change) -> Repository:
    """Writes only the named columns, so that no change made meanwhile is undone. The caller has authorised it."""
    before = locked_repository(repository.pk) if repository.pk else None
    after = copy.copy(before) if before else repository
    for name, value in change.values.items():
        setattr(after, name, value)
    kept = set(followed(after, defaults_of(before.team_id) if before else TeamDefaults())) - set(change.own)
    inherit(
        after,
        [name for name in INHERITABLE if name in kept or getattr(after, name) is None],
        defaults_of(after.team_id),
    )
    if before:
        _update(before, after)
    else:
        save_valid(after)
        if change.backlog:
            note_backlog(after, change.backlog.pulls, change.backlog.listed_at)
        after.schedule_poll(1)
    return after


def locked_repository(repository_id: int) -> Repository:
    """No approval can open meanwhile, under the old team or the old rule on authors."""
    lock_repository(repository_id)
    if stored := visible_repositories(None).filter(pk=repository_id).first():
        return stored
    raise NotFound("That repository has been removed.")


def _update(before: Repository, after: Repository) -> None:
    def differ(names: Iterable[str]) -> list[str]:
        return [name for name in names if getattr(before, name) != getattr(after, name)]

    require_valid(after)
    if before.team_id == after.team_id and (rule := following.rule_that_notices(before, after.name)):
        raise Conflict(
            f"The rule “{rule}” treats {before} and {after} differently. First have it name both, as in "
            f'repository in ["{before}", "{after}"], or disable it.'
        )
    if differ(["url", *Repository.INTAKE_SETTINGS]):  # Wider settings must not set off a review of every old one.
        after.backlog_known = False
    changed = differ(each.attname for each in Repository._meta.concrete_fields)
    if not changed:
        return
    Repository.objects.filter(pk=after.pk).update(**{name: getattr(after, name) for name in changed})
    _update_approvals(after)
    if differ(["name"]):
        following.show_name(after.pk, after.name)
    if differ(ACCESS):
        credentials.faults_of(after).filter(connection=None).delete()
        resume(after)
    else:
        mark_all_due(after)
        after.poll_soon()


def _update_approvals(repository: Repository) -> None:
    threads = Review.objects.filter(pull__repository=repository).values(thread=Cast("pk", CharField()))
    approvals = Approval.objects.filter(thread__in=threads)
    approvals.move_to(repository.team)
    pending = approvals.filter(status=Approval.Status.PENDING)
    waiting = Review.objects.filter(pk__in=list(pending.values_list("thread", flat=True)))
    for pull in PullRequest.objects.filter(pk__in=waiting.values("pull")):
        pull.repository = repository
        contributors.update_approvals(pull)


def _set_address(repository: Repository, address: str, *, token: str = "", webhook_secret: str = "") -> None:
    """Fills in where it is from an address as people paste it, and tests the credential. Empty secrets are kept."""
    try:
        location = locate(address, cast(HostKind | None, repository.kind or None), repository.api_url)
    except ValueError as error:
        raise Invalid(str(error)) from error
    if repository.connection and _stays_in_connection(repository, repository.connection, location, token):
        if webhook_secret.strip():
            repository.sealed_webhook_secret = seal(webhook_secret.strip())
        return
    stored = Repository.objects.filter(pk=repository.pk).first()
    has_moved = stored is None or stored.url != location.url
    if has_moved:
        repository.host_id, repository.path = None, location.name
    if has_moved or not repository.is_archived:  # Its poll switches that one on again.
        repository.absence = ""
    repository.connection = None
    if stored and stored.api_url != location.api_url and repository.sealed_token and not token.strip():
        raise Invalid("The stored token is sent only to its own host. Enter the token for the new address.")
    twin = Repository.objects.filter(url__iexact=location.url).exclude(pk=repository.pk).first()
    if twin and (twin.is_local or not token.strip()):  # Otherwise the host says whether it is the same one.
        raise Invalid(f"That repository is connected already, as {twin}.")
    repository.kind, repository.url, repository.api_url = location.kind, location.url, location.api_url
    repository.name = repository.name.strip() or location.name
    if token.strip() and repository.capabilities.accounts:
        repository.sealed_token = seal(token.strip())
    if webhook_secret.strip() and repository.capabilities.webhooks:
        repository.sealed_webhook_secret = seal(webhook_secret.strip())
    if repository.capabilities.accounts and not repository.sealed_token:
        raise Invalid(f"{location.name} needs a token. For the command, put it in HOST_TOKEN.")
    repository.account = repository.former_accounts = ""
    with host_errors_as_refusals():
        if not repository.is_local:
            _identify(repository)
        repository.account = repository.host().check_access()
        if stored and stored.api_url == repository.api_url:
            repository.former_accounts = stored.accounts_with(repository.account)["former_accounts"]
        if repository.is_local and stored and has_moved:
            _require_same_history(repository, repository.host())


def _stays_in_connection(repository: Repository, connection: Connection, location: Location, token: str) -> bool:
    """A token of its own takes a repository out of its connection."""
    with host_errors_as_refusals():
        if token.strip() and token.strip() != connection.credential().secret:
            return False
    if (location.url, location.api_url, repository.app_id) != (repository.url, connection.api_url, ""):
        raise Invalid(f"{repository} has its address from {connection}. To take it out, give it a token of its own.")
    return True


def _identify(repository: Repository) -> None:
    """Learns its id at a new address. At the old one the id stays, whatever has the name by now."""
    found = repository.host_at(repository.host_id).describe()
    host = repository.host_at(found.id)
    is_as_stored = (found.id, found.name) == (repository.host_id, repository.path)
    if repository.pk and not is_as_stored:
        _require_same_history(repository, host)
    at_address = Repository.objects.filter(url__iexact=repository.url).exclude(pk=repository.pk)
    for holder in at_address.filter(host_id=None):
        with suppress(AnotherRepository):
            pin(holder, repository.host_at)
    twin = twin_of(repository, found.id) or at_address.filter(host_id=found.id).first()
    if twin and not is_as_stored:
        raise Invalid(f"That repository is connected already, as {twin}.")
    repository.host_id = found.id
    if at_address.exists():
        following.vacate(repository.location, found.id)


def _require_same_history(repository: Repository, host: CodeHost) -> None:
    if not has_reviewed_commits(repository, host):
        raise Invalid(
            f"{repository.url} has none of the commits that {repository} was last reviewed against, so it seems to be "
            "another repository. Add it as a new one."
        )


def _choose_gate(repository: Repository, mode: str | None, *, may_trust: bool) -> None:
    """Sets the gate, after asking the host whether the credential can write statuses, unless it is known to.

    With no mode, as for a new repository, the gate is `sign-off` if it can and `off` if it cannot.
    """
    is_known = may_trust and repository.can_write_statuses
    if repository.capabilities.statuses and mode != Repository.GateMode.OFF and not is_known:
        with host_errors_as_refusals():
            repository.can_write_statuses = repository.host().can_write_statuses()
        if mode and not repository.can_write_statuses:
            raise Invalid(
                f"The gate needs a credential that can write commit statuses, and that of {repository} cannot."
            )
    repository.gate = mode or (
        Repository.GateMode.SIGN_OFF if repository.can_write_statuses else Repository.GateMode.OFF
    )


def why_kept(repository: Repository) -> str:
    """Says why it cannot be removed, if it cannot."""
    if repository.pulls.filter(reviews__isnull=False).exists() or repository.merges.exists():
        return f"{repository} has reviews or merges, which are part of the record. Switch it off instead."
    if repository.landings.exists():
        return f"{repository} has commits on record. Switch it off instead."
    if repository.connection_id and not repository.absence:
        return f"{repository} would be discovered again. Switch it off, or leave it out of its connection."
    return ""


@log.atomic()
def remove_repository(*, actor: User, repository: Repository) -> None:
    require_admin(actor, "remove a repository")
    stored = locked_repository(repository.pk)
    if reason := why_kept(stored):
        raise Conflict(reason)
    stored.delete()


@dataclass
class BulkOutcome:
    done: int = 0
    refusals: list[str] = field(default_factory=list)
    not_reached: int = 0


def in_bulk(chosen: Iterable[Repository], change: Callable[[Repository], object]) -> BulkOutcome:
    """Changes each by itself, so that one refusal does not undo the rest."""
    outcome, deadline = BulkOutcome(), time.monotonic() + BULK_SECONDS
    for repository in chosen:
        if time.monotonic() > deadline:
            outcome.not_reached += 1
            continue
        try:
            change(repository)
            outcome.done += 1
        except Refusal as refusal:
            is_named = repository.name in refusal.detail
            outcome.refusals.append(refusal.detail if is_named else f"{repository}: {refusal.detail}")
    return outcome


def may_change_settings(user: User, team_id: int) -> bool:
    return (user.is_admin and user.is_active) or role_in(user, team_id) == Role.SENIOR


def require_may_change(user: User, team: Team) -> None:
    if not may_change_settings(user, team.pk):
        raise Forbidden(f"Only a senior of {team}, or an admin, can change its review settings.")


def lock_defaults(team: Team) -> None:
    """Locks the team, since its defaults may have no row yet. This comes before any repository's lock."""
    Team.objects.select_for_update(no_key=True).get(pk=team.pk)


@log.atomic()
def change_settings(*, actor: User, repository_id: int, values: Mapping[str, Any]) -> Repository:
    """Sets the named settings of a repository. None makes one follow the team's default."""
    repository = locked_repository(repository_id)
    require_may_change(actor, repository.team)
    _require_review_settings(values)
    return store_change(repository, Change(values, own=values))


@log.atomic()
def change_defaults(*, actor: User, team: Team, values: Mapping[str, Any], for_all: Collection[str] = ()) -> int:
    """Sets a team's defaults, and returns how many repositories changed. Those in `for_all` replace any own value."""
    lock_defaults(team)
    require_may_change(actor, team)
    _require_review_settings([*values, *for_all])
    before, defaults = defaults_of(team.pk), defaults_of(team.pk)
    for name, value in values.items():
        setattr(defaults, name, value)
    save_valid(defaults)
    changed = 0
    for repository_id in team.repositories.order_by("pk").values_list("pk", flat=True):
        repository = locked_repository(repository_id)
        kept = followed(repository, before)
        names = [name for name in INHERITABLE if name in kept or name in for_all]
        differs = names != kept or any(getattr(repository, name) != getattr(defaults, name) for name in names)
        if differs and repository.team_id == team.pk:
            store_change(repository, Change(dict.fromkeys(names), own=INHERITABLE))
            changed += 1
    return changed


def _require_review_settings(names: Collection[str]) -> None:
    if others := sorted(set(names) - {*INHERITABLE, *ADDITIVE}):
        raise Invalid(f"These are not review settings: {', '.join(others)}.")
