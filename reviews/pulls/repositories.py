"""Connecting and changing a repository. The host is asked first, outside any transaction."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

from django.db.models import CharField
from django.db.models.functions import Cast
from django.utils import timezone

from reviews.approvals.models import Approval
from reviews.audit import log
from reviews.errors import Invalid
from reviews.hosts.locate import locate
from reviews.hosts.protocol import CodeHost, HostKind, Location, Pull
from reviews.pulls import contributors, credentials, identity, naming
from reviews.pulls.actions import host_errors_as_refusals
from reviews.pulls.gate.due import mark_all_due
from reviews.pulls.intake.polling import note_backlog
from reviews.pulls.locking import lock_repository
from reviews.pulls.models import Connection, PullRequest, Repository, Review
from reviews.pulls.resuming import resume
from reviews.pulls.settings.defaults import follow_team
from reviews.sealing import seal
from reviews.teams.access import require_admin
from reviews.teams.models import User
from reviews.teams.people import require_valid, save_valid

ACCESS = ("url", "api_url", "app_id", "sealed_token")


@dataclass(frozen=True)
class Backlog:
    pulls: Sequence[Pull]
    listed_at: datetime


def set_address(repository: Repository, address: str, *, token: str = "", webhook_secret: str = "") -> None:
    """Fill in where it is from an address as people paste it, and test the credential. Empty secrets are kept."""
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
    repository.account = ""
    with host_errors_as_refusals():
        if not repository.is_local:
            _identify(repository)
        repository.account = repository.host().check_access()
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
        with suppress(identity.AnotherRepository):
            identity.pin(holder, repository.host_at)
    twin = identity.twin_of(repository, found.id) or at_address.filter(host_id=found.id).first()
    if twin and not is_as_stored:
        raise Invalid(f"That repository is connected already, as {twin}.")
    repository.host_id = found.id
    if at_address.exists():
        naming.vacate(repository.location, found.id)


def _require_same_history(repository: Repository, host: CodeHost) -> None:
    if not identity.has_reviewed_commits(repository, host):
        raise Invalid(
            f"{repository.url} has none of the commits that {repository} was last reviewed against, so it seems to be "
            "another repository. Add it as a new one."
        )


def choose_gate(repository: Repository, mode: str | None) -> None:
    """Sets the gate, after asking the host whether the credential can write statuses.

    With no mode, as for a new repository, the gate is `sign-off` if it can and `off` if it cannot.
    """
    if repository.capabilities.statuses and mode != Repository.GateMode.OFF:
        with host_errors_as_refusals():
            repository.can_write_statuses = repository.host().can_write_statuses()
        if mode and not repository.can_write_statuses:
            raise Invalid(
                f"The gate needs a credential that can write commit statuses, and that of {repository} cannot."
            )
    repository.gate = mode or (
        Repository.GateMode.SIGN_OFF if repository.can_write_statuses else Repository.GateMode.OFF
    )


def list_backlog(repository: Repository) -> Backlog:
    listed_at = timezone.now()
    with host_errors_as_refusals():
        return Backlog(repository.host().open_pulls(), listed_at)


@log.atomic()
def save_new(repository: Repository, backlog: Backlog | None) -> None:
    """With no backlog, every open pull request counts as new and is reviewed at the first poll."""
    save_valid(repository)
    note_backlog(repository, backlog.pulls if backlog else (), backlog.listed_at if backlog else timezone.now())


@log.atomic()
def update_repository(*, actor: User | None, repository: Repository) -> None:
    """Stores a repository's changed settings, and brings its approvals into line. No actor means a command."""
    require_admin(actor, "change a repository")
    lock_repository(repository.pk)
    follow_team(repository)
    store_changes(repository)


def store_changes(repository: Repository) -> None:
    """Stores a change that the caller has authorised, in the caller's transaction."""
    require_valid(repository)
    _apply_changes(repository)
    edited = [field.attname for field in Repository._meta.fields if field.editable and not field.primary_key]
    names = [*edited, "inherited", "path", "account", "sealed_token", "sealed_webhook_secret", "can_write_statuses"]
    if repository.connection_id is None:
        names += ("connection_id", "absence")
        names += ["host_id"] if repository.host_id else []  # A worker may have learnt it meanwhile.
    this = Repository.objects.filter(pk=repository.pk)
    has_new_access = not this.filter(**{name: getattr(repository, name) for name in ACCESS}).exists()
    if this.exclude(name=repository.name).exists():
        naming.show_name(repository.pk, repository.name)
    this.update(**{name: getattr(repository, name) for name in names})
    if has_new_access:
        credentials.faults_of(repository).filter(connection=None).delete()
        resume(repository)
    else:
        mark_all_due(repository)


def _apply_changes(repository: Repository) -> None:
    lock_repository(repository.pk)  # No approval may open meanwhile, under the old team or the old rule on authors.
    this = Repository.objects.filter(pk=repository.pk)
    # Wider settings must not set off a review of every old pull request.
    intake = {name: getattr(repository, name) for name in Repository.INTAKE_SETTINGS}
    if this.exclude(**intake).update(backlog_known=False):
        repository.backlog_known = False
    threads = Review.objects.filter(pull__repository=repository).values(thread=Cast("pk", CharField()))
    approvals = Approval.objects.filter(thread__in=threads)
    approvals.move_to(repository.team)
    pending = approvals.filter(status=Approval.Status.PENDING)
    waiting = Review.objects.filter(pk__in=list(pending.values_list("thread", flat=True)))
    for pull in PullRequest.objects.filter(pk__in=waiting.values("pull")):
        pull.repository = repository
        contributors.update_approvals(pull)


def follow_direct_save(instance: Repository, **signal: Any) -> None:
    """Keeps released programs safe that change a repository with `save()`: its old team must not go on deciding."""
    if not signal.get("raw"):  # A new repository takes its team's defaults here, whoever adds it.
        follow_team(instance)
    if instance.pk:
        warnings.warn("Changing a repository is now update_repository.", DeprecationWarning, stacklevel=2)
        _apply_changes(instance)
