"""A repository's name and address, which follow the host's. Only its id there says which repository it is."""

from urllib.parse import urlsplit

from django.db.models import F, Func, JSONField, Value
from django.db.models.functions import Concat, Substr

from reviews.approvals.models import Approval
from reviews.errors import Conflict
from reviews.hosts.protocol import Location
from reviews.pulls.models import Repository, Review

MAX_NAME_CHARS = 200


def move(repository: Repository, location: Location) -> None:
    """Gives it a new address, and the name that goes with it unless an admin chose one. The caller has locked it."""
    vacate(location, repository.host_id)
    if twin := Repository.objects.filter(url__iexact=location.url).exclude(pk=repository.pk).first():
        raise Conflict(f"{repository} is now {location.name}, which is connected already, as {twin}.")
    name = free_name(location, repository.pk) if _has_default_name(repository) else repository.name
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
    Repository.objects.filter(pk=holder.pk).update(url=holder.url + suffix, name=name)
    show_name(holder.pk, name)
    _move_links(holder, holder.url + suffix)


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
