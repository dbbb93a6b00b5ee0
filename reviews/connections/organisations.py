"""Adding, changing, joining and removing a connection. The host is asked first, outside any transaction."""

from collections.abc import Sequence
from itertools import islice

from django.db.models import Q

from reviews.audit import log
from reviews.connections.discovery import look_up
from reviews.connections.following import resume, switch_off
from reviews.connections.repositories import Change, store_change
from reviews.errors import Conflict, Invalid, NotFound
from reviews.hosts.github import manifest
from reviews.hosts.locate import locate_organisation
from reviews.hosts.protocol import HostRefused, ListedRepository
from reviews.hosts.registry import host_type
from reviews.hosts.remote.failures import Refusal as HostRefusal
from reviews.repositories import credentials
from reviews.repositories.access import host_errors_as_refusals, lock_connection, lock_repository
from reviews.repositories.models import Connection, Patterns, Repository, TeamPattern
from reviews.sealing import seal
from reviews.teams.access import require_admin
from reviews.teams.models import Team, User
from reviews.teams.people import require_valid, save_valid

ADDRESS = ("url", "kind", "path", "api_url")
CREDENTIAL = ("app_id", "sealed_token", "account")
SETTINGS = (*ADDRESS, *CREDENTIAL, "sealed_webhook_secret", "install_url", "team_id", "include", "gate")
SAMPLE = 50
TRIES = 3  # A fine-grained token also lists public repositories that it was not given.


def get_connection(name: str) -> Connection:
    """Finds a connection by its URL, with or without the scheme, or by the organisation's name."""
    name = name.strip().strip("/")
    found = Connection.objects.filter(Q(url__iexact=name) | Q(url__iendswith=f"://{name}") | Q(path__iexact=name))
    if len(found) > 1:
        raise Invalid(f"Several connections are named {name!r}. Give the URL.")
    if not found:
        raise NotFound(f"There is no connection named {name!r}.")
    return found[0]


def set_address(connection: Connection, address: str) -> None:
    """Fills in where the organisation is, from an address as people paste it."""
    try:
        location = locate_organisation(address, connection.kind or None, connection.api_url)
    except ValueError as error:
        raise Invalid(str(error)) from error
    connection.kind, connection.path = location.kind, location.name
    connection.url, connection.api_url = location.url, location.api_url


def twin_of(connection: Connection) -> Connection | None:
    return Connection.objects.filter(url__iexact=connection.url).exclude(pk=connection.pk).first()


def set_credential(connection: Connection, token: str) -> None:
    """Tests the credential at the connection's address. An empty token keeps the stored one."""
    stored = Connection.objects.filter(pk=connection.pk).first()
    has_moved = stored is not None and stored.api_url != connection.api_url
    if token.strip():
        connection.sealed_token = seal(token.strip())
    elif has_moved and connection.sealed_token:
        raise Invalid("The stored token is sent only to its own host. Enter the token for the new address.")
    if not connection.sealed_token:
        raise Invalid(f"{connection} needs a token. For the command, put it in HOST_TOKEN.")
    if connection.app_id and "PRIVATE KEY" not in token and token.strip():
        raise Invalid("With an App's id, give the App's private key. To use a token, empty the App's id.")
    with host_errors_as_refusals():
        connection.account = connection.organisation().check_access()
        sample = _first_listed(connection)
        _check_permissions(connection, [each for each in sample if each.takes_pulls and not each.is_archived])
    if stored:
        _require_same_repositories(connection, sample, has_moved=has_moved or stored.url != connection.url)


def _first_listed(connection: Connection) -> list[ListedRepository]:
    try:
        return list(islice(connection.organisation().repositories(), SAMPLE))
    except HostRefusal as refusal:
        if refusal.status != 404:
            raise
        raise HostRefused(f"{connection} is not an organisation or a group, or the token may not see it.") from refusal


def _check_permissions(connection: Connection, sample: Sequence[ListedRepository]) -> None:
    """Has a repository's own test name what the credential lacks."""
    refusals = []
    for each in sample[:TRIES]:
        try:
            connection.host_of(each.name, each.id).check_access()
        except HostRefused as refusal:
            refusals.append(refusal)
        else:
            return
    if refusals:
        raise refusals[0]


def _require_same_repositories(connection: Connection, sample: Sequence[ListedRepository], *, has_moved: bool) -> None:
    """Refuses a credential or an address under which every connected repository would be switched off."""
    known = {(row.host_id, row.path.rpartition("/")[2]) for row in connection.repositories.filter(absence="")}
    with host_errors_as_refusals():
        listed = connection.organisation().repositories() if known and len(sample) == SAMPLE else sample
        if not known or any((each.id, each.name.rpartition("/")[2]) in known for each in listed):
            return
    if has_moved:
        raise Invalid(f"{connection} has none of this connection's repositories. Add it as a new connection.")
    raise Invalid(f"That credential can post to none of the repositories of {connection}. Give it access first.")


def set_webhook_secret(connection: Connection, secret: str) -> None:
    """An empty secret keeps the stored one."""
    if secret.strip():
        connection.sealed_webhook_secret = seal(secret.strip())


@log.atomic()
def save_connection(*, actor: User | None, connection: Connection) -> Patterns:
    """Stores a new or changed connection, and returns the patterns that it had, for `apply_patterns`."""
    require_admin(actor, "change a connection")
    if twin := twin_of(connection):
        raise Invalid(f"{twin} is connected already.")
    if connection.pk is None:
        save_valid(connection)
        connection.schedule_discovery()
        return connection.patterns()
    require_valid(connection)
    lock_connection(connection.pk)
    this = Connection.objects.filter(pk=connection.pk)
    stored = this.get()
    this.update(**{name: getattr(connection, name) for name in SETTINGS})
    connection.schedule_discovery()
    if stored.url != connection.url:
        this.update(host_id=None)
    if stored.sealed_webhook_secret != connection.sealed_webhook_secret:
        this.update(webhook_at=None)  # The host may still have the old secret.
    if any(getattr(stored, name) != getattr(connection, name) for name in (*CREDENTIAL, "api_url")):
        _pass_on_credential(connection, is_same_host=stored.api_url == connection.api_url)
    return stored.patterns()


def _pass_on_credential(connection: Connection, *, is_same_host: bool) -> None:
    """Has what failed under the old credential tried again."""
    repositories = connection.repositories
    for repository in repositories.order_by("pk"):
        lock_repository(repository.pk)
        accounts = repository.accounts_with(connection.account) | ({} if is_same_host else {"former_accounts": ""})
        repositories.filter(pk=repository.pk).update(api_url=connection.api_url, **accounts)
        resume(repository)
    credentials.faults_of(connection).delete()


@log.atomic()
def add_team_pattern(connection: Connection, pattern: str, team: Team) -> None:
    """Gives what matches to the team. A pattern that is there already gets this team instead."""
    row = connection.team_patterns.filter(pattern__iexact=pattern.strip()).first()
    row = row or TeamPattern(connection=connection, pattern=pattern.strip())
    row.team = team
    save_valid(row)


@log.atomic()
def apply_patterns(*, actor: User | None, connection: Connection, before: Patterns) -> None:
    """Moves or switches off what the changed patterns treat differently. One that was moved by hand stays."""
    require_admin(actor, "change a connection")
    now = connection.patterns()
    for repository in connection.repositories.order_by("pk"):
        name = repository.path
        if now.holds(name) and before.includes(name) and not now.includes(name):
            switch_off(repository, Repository.Absence.EXCLUDED)
        elif now.holds(name) and repository.team_id == before.team_id(name) != now.team_id(name):
            store_change(repository, Change({"team_id": now.team_id(name)}))


def connection_for(repository: Repository) -> Connection:
    """Finds the connection whose organisation holds the repository. Of a group and its subgroup, that is the latter."""
    for connection in Connection.objects.filter(api_url=repository.api_url).exclude(account="").order_by("-path"):
        if connection.patterns().holds(repository.path):
            return connection
    raise Invalid(f"No connection is for the organisation of {repository}.")


def join(*, actor: User | None, repository: Repository) -> Connection:
    """Has a repository that was connected by itself use its organisation's credential. Its settings stay."""
    require_admin(actor, "change a repository")
    if repository.connection:
        return repository.connection
    connection = connection_for(repository)
    with host_errors_as_refusals():
        found = look_up(connection, repository)
        if found is None or not connection.patterns().holds(found.name):
            raise Invalid(f"The credential of {connection} does not see {repository}.")
        host = connection.host_of(found.name, found.id)
        host.check_access()
        if repository.is_gated and not host.can_write_statuses():
            raise Invalid(f"{repository} has a gate, and the credential of {connection} cannot write its statuses.")
    with log.atomic():
        lock_connection(connection.pk)
        lock_repository(repository.pk)
        if twin := connection.repositories.filter(host_id=found.id).exclude(pk=repository.pk).first():
            raise Invalid(f"That repository is connected already, as {twin}.")
        this = Repository.objects.filter(pk=repository.pk)
        accounts = this.get().accounts_with(connection.account)
        this.update(connection=connection, host_id=found.id, sealed_token="", app_id="", **accounts)
        credentials.faults_of(repository).delete()
        resume(repository)
    return connection


@log.atomic()
def remove_connection(*, actor: User | None, connection: Connection) -> None:
    """Removes the connection. Its repositories keep their history, and are switched off."""
    require_admin(actor, "remove a connection")
    lock_connection(connection.pk)
    repositories = connection.repositories
    repositories.filter(is_active=True).update(is_active=False, absence=Repository.Absence.DISCONNECTED)
    repositories.update(connection=None)
    connection.delete()


def may_make_app(connection: Connection) -> bool:
    """A credential that works is not replaced, since a new App can do nothing until it is installed."""
    return host_type(connection.kind).capabilities.apps and not connection.account


def store_new_app(*, actor: User, connection: Connection, code: str) -> None:
    require_admin(actor, "change a connection")
    if not may_make_app(connection):
        raise Conflict(f"{connection} has a credential already.")
    with host_errors_as_refusals():
        app = manifest.convert(connection.location, code)
    connection.app_id, connection.sealed_token = app.credential.app_id, seal(app.credential.secret)
    connection.install_url = app.install_url
    set_webhook_secret(connection, app.webhook_secret)
    save_connection(actor=actor, connection=connection)
