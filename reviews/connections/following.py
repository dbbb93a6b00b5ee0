"""Keeps a repository in line with its host: its name and address, and whether it is archived or gone.

Only its id there says which repository it is. A new name never changes the team or which rules apply, and ends no
review, or whoever may rename it could choose who decides.
"""

from contextlib import suppress
from urllib.parse import urlsplit

from django.db.models import F, Func, JSONField, Value
from django.db.models.functions import Concat, Substr

from reviews.approvals.clauses import tells_apart
from reviews.approvals.models import Approval, Rule
from reviews.audit import log
from reviews.errors import Conflict
from reviews.gate.due import mark_all_due
from reviews.hosts.protocol import ListedRepository, Location
from reviews.pulls import lifecycle
from reviews.pulls.access import all_reviews
from reviews.pulls.lifecycle import retry_if_current
from reviews.pulls.models import Review
from reviews.repositories.access import lock_connection, lock_repository
from reviews.repositories.models import Connection, Patterns, Repository
from reviews.threads.findings import retry_discussions

Absence = Repository.Absence
MAX_NAME_CHARS = 200
# Matches the stored cause of a failure that may have been the credential's. Gitea answers 423 for what is archived.
REFUSED = r" answered (40[134]|423) to |stored under another key"


def follow(connection: Connection, patterns: Patterns, repository: Repository, listed: ListedRepository) -> None:
    if (repository.url, repository.connection_id) != (connection.location_of(listed.name).url, connection.pk):
        _move_within(connection, repository, listed.name)
    if listed.is_archived or not listed.takes_pulls:
        switch_off(repository, Absence.ARCHIVED if listed.is_archived else Absence.NO_PULLS)
    elif repository.absence == Absence.EXCLUDED and not repository.is_active and not patterns.includes(listed.name):
        pass
    elif repository.absence:
        _switch_on(repository)


def follow_alone(repository: Repository, found: ListedRepository) -> None:
    """As `follow`, for one that has no connection. The instance is brought up to date too."""
    if found.is_archived:
        switch_off(repository, Absence.ARCHIVED)
    elif repository.is_archived:
        _switch_on(repository)
    if location_under(repository, found.name).url != repository.url:
        with log.atomic():
            lock_repository(repository.pk)
            for stored in Repository.objects.filter(pk=repository.pk, host_id=found.id, connection=None):
                move(stored, location_under(stored, found.name))
    repository.refresh_from_db(fields=["name", "path", "url", "is_active", "absence", "backlog_known"])


def switch_off(repository: Repository, absence: str) -> None:
    """One that an admin switched off gets no reason, so that it is not switched on again when the reason ends."""
    if repository.is_active or repository.absence not in ("", Absence.EXCLUDED, absence):
        Repository.objects.filter(pk=repository.pk).update(is_active=False, absence=absence, poll_error="")


@log.atomic()
def _switch_on(repository: Repository) -> None:
    lock_repository(repository.pk)
    absent = Repository.objects.filter(pk=repository.pk).exclude(absence="")
    if absent.update(is_active=True, absence="", backlog_known=False):
        resume(repository)


@log.atomic()
def _move_within(connection: Connection, repository: Repository, name: str) -> None:
    lock_connection(connection.pk)
    lock_repository(repository.pk)
    repository.refresh_from_db()
    move(repository, connection.location_of(name))
    accounts = repository.accounts_with(connection.account)
    Repository.objects.filter(pk=repository.pk).update(connection=connection, **accounts)


def move(repository: Repository, location: Location) -> None:
    """Gives it a new address, and the name that goes with it if it may take that. The caller has locked it."""
    vacate(location, repository.host_id)
    if twin := Repository.objects.filter(url__iexact=location.url).exclude(pk=repository.pk).first():
        raise Conflict(f"{repository} is now {location.name}, which is connected already, as {twin}.")
    name = free_name(location, repository.pk) if _has_default_name(repository) else repository.name
    if rule_that_notices(repository, name):
        name = repository.name
    Repository.objects.filter(pk=repository.pk).update(path=location.name, url=location.url, name=name)
    show_name(repository.pk, name)
    _move_links(repository, location.url)


def vacate(location: Location, host_id: int | None) -> None:
    """Frees an address that the host has given to another repository. Its last holder keeps its history."""
    holder = Repository.objects.filter(url__iexact=location.url).exclude(host_id=host_id).first()
    if holder is None:
        return
    suffix = _suffix(holder)
    name = holder.name[: MAX_NAME_CHARS - len(suffix)] + suffix if _has_default_name(holder) else holder.name
    if holder.absence != Absence.MISSING and rule_that_notices(holder, name):  # It may only have been renamed.
        name = holder.name
    Repository.objects.filter(pk=holder.pk).update(url=holder.url + suffix, name=name)
    show_name(holder.pk, name)
    _move_links(holder, holder.url + suffix)


def rule_that_notices(repository: Repository, name: str) -> Rule | None:
    """A rule of its team that could apply differently if it had this name."""
    rules = Rule.objects.filter(team=repository.team_id, enabled=True) if name != repository.name else ()
    return next((rule for rule in rules if tells_apart(rule.condition, "repository", repository.name, name)), None)


def free_name(location: Location, repository_id: int = 0) -> str:
    """Gives its name on the host, with the host's own in front if another repository has that."""
    for name in (location.name, f"{urlsplit(location.url).netloc}/{location.name}"):
        if not Repository.objects.filter(name__iexact=name[-MAX_NAME_CHARS:]).exclude(pk=repository_id).exists():
            return name[-MAX_NAME_CHARS:]
    raise Conflict(f"Another repository is named {location.name}. Give that one another name.")


def location_under(repository: Repository, name: str) -> Location:
    """Where it is on its host, now that it has this name there."""
    server = repository.url.removesuffix(_suffix(repository)).removesuffix(repository.path)
    return Location(repository.location.kind, name, server + name, repository.api_url)


def show_name(repository_id: int, name: str) -> None:
    """Has the repository's approvals, which each keep a copy of its name, show this one."""
    named = Func(F("context"), Value({"repository": name}, JSONField()), arg_joiner=" || ", template="%(expressions)s")
    Approval.objects.filter(context__repository_id=repository_id).exclude(context__repository=name).update(
        context=named
    )


def _move_links(repository: Repository, url: str) -> None:
    """A link under the old name would lead to whichever repository takes it next."""
    old = f"{repository.url}/"
    reviews = Review.objects.filter(pull__repository=repository)
    for rows, column in ((repository.pulls.all(), "url"), (reviews, "posted_url")):
        moved = Concat(Value(f"{url}/"), Substr(column, len(old) + 1))
        rows.filter(**{f"{column}__istartswith": old}).update(**{column: moved})


def _suffix(repository: Repository) -> str:
    return f"~{repository.host_id or 0}"


def _has_default_name(repository: Repository) -> bool:
    name = repository.name.removesuffix(_suffix(repository))
    return name in (repository.path, f"{urlsplit(repository.url).netloc}/{repository.path}")


def resume(repository: Repository) -> None:
    """Sets going again what the host refused, once the credential is replaced or it is no longer archived.

    The caller has locked the repository. Each post still looks for an earlier attempt first, so none is doubled.
    """
    reviews = all_reviews().filter(pull__repository=repository)
    for review in reviews.filter(status__in=Review.UNDER_WAY, is_delayed=True):
        lifecycle.make_due(review)
    failed = reviews.filter(status=Review.Status.FAILED, error__regex=REFUSED, pull__state="open")
    for review in failed.order_by("-created_at"):
        with suppress(Conflict):
            retry_if_current(review)
    retry_discussions(repository.pk, REFUSED)
    mark_all_due(repository)
    repository.schedule_poll()
