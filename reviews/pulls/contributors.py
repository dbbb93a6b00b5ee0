"""Who contributed to a pull request, and so cannot approve it. The list only ever grows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import Any, TypedDict

from django.db.models import CharField, Q
from django.db.models.functions import Cast

from reviews.approvals import rights
from reviews.approvals.models import Approval
from reviews.approvals.rights import LEFT_TO_OTHERS
from reviews.hosts.protocol import Person, Pull, PullCommit, Push
from reviews.pulls.models import PullRequest
from reviews.repositories.models import Repository
from reviews.teams import identities
from reviews.teams.access import role_in
from reviews.teams.models import OWNER_ROLES, User

WAYS = {  # A person who did several of these is told the first.
    "opened": "opened it",
    "wrote": "wrote or co-wrote one of its commits",
    "committed": "committed one of its commits",
    "pushed": "pushed to it",
    "assigned": "were assigned to it, and a bot opened it",
    "inherited": "contributed to another pull request with the same work",
}
MAX_CHARS = 300  # Of a name or an address. A commit can hold any.


class Contributor(TypedDict):
    """An item of `PullRequest.contributors`."""

    how: str
    name: str
    marks: list[str]


def add_opener(row: PullRequest, pull: Pull) -> None:
    """Adds whoever opened it and, on a bot's, its assignees. As with the next three, the caller saves the row."""
    people = [("opened", Person(pull.author, pull.author_id))]
    people += [("assigned", each) for each in pull.assignees if pull.author_is_bot]
    _add(row, (_contributor(row, how, person) for how, person in people))


def add_contributions(row: PullRequest, commits: Sequence[PullCommit], pushes: Sequence[Push]) -> None:
    people = [("wrote", author) for commit in commits for author in commit.authors]
    people += [("committed", commit.committer) for commit in commits]
    people += [("pushed", push.by) for push in pushes]
    _add(row, (_contributor(row, how, person) for how, person in dict.fromkeys(people)))


def inherit(row: PullRequest, other_row: PullRequest) -> None:
    _add(row, (Contributor(how="inherited", name=each["name"], marks=each["marks"]) for each in other_row.contributors))


def bind(row: PullRequest, user: User) -> None:
    """Names the user beside each of their contributions, so that it stays theirs whatever their links become."""
    own = identities.own_mark(user)
    _add(
        row,
        [
            Contributor(how=each["how"], name=each["name"], marks=sorted({*each["marks"], own}))
            for each in _theirs(row, user)
        ],
    )


def _contributor(row: PullRequest, how: str, person: Person) -> Contributor:
    person = Person(*(_tidy(part) for part in (person.login, person.id, person.email, person.name)))
    name = person.login or person.email or person.name
    if not row.repository.capabilities.accounts:  # There a person's name in git stands for a login.
        person = replace(person, login=person.login or person.name)
    return Contributor(how=how, name=name, marks=sorted(identities.marks_of_person(person)))


def _tidy(text: str) -> str:
    return text.replace("\0", "").encode(errors="replace").decode().strip()[:MAX_CHARS]


def _add(row: PullRequest, more: Iterable[Contributor]) -> None:
    """Keeps one item for each set of marks, with the first of its ways."""
    found: dict[tuple[str, ...], Contributor] = {}
    for each in (*row.contributors, *more):
        key = tuple(each["marks"] or [each["name"]])
        if each["name"] or each["marks"]:
            found[key] = min(found.get(key, each), each, key=_rank)
    row.contributors = list(found.values())


def _rank(contributor: Contributor) -> int:
    return list(WAYS).index(contributor["how"])


def names_of(row: PullRequest) -> list[str]:
    """Each contributor's newest login, or else their address or name. Whoever opened it comes first."""
    everyone = row.contributors
    by_id = {mark: each["name"] for each in everyone for mark in each["marks"] if mark.startswith("id:")}
    logins: dict[str, str] = {}
    for each in everyone:
        if login := next((by_id[mark] for mark in each["marks"] if mark in by_id), ""):
            logins |= {mark.replace("alias:", "login:", 1): login for mark in each["marks"]}
        elif not row.repository.capabilities.accounts and any(mark.startswith("email:") for mark in each["marks"]):
            logins |= dict.fromkeys(each["marks"], each["name"])  # There an opener has only a name.

    def name(contributor: Contributor) -> str:
        marks = sorted(contributor["marks"], key=lambda mark: mark not in by_id)
        return next((logins[mark] for mark in marks if mark in logins), contributor["name"])

    return list(dict.fromkeys(filter(None, map(name, sorted(everyone, key=_rank)))))


def _theirs(row: PullRequest, user: User) -> Iterator[Contributor]:
    marks = identities.marks_of_user(user, row.repository.api_url)
    return (each for each in row.contributors if marks.intersection(each["marks"]))


def how_contributed(row: PullRequest, user: User) -> str:
    """Words that follow "you", such as "pushed to it". Empty for someone who did not contribute."""
    first = min(_theirs(row, user), key=_rank, default=None)
    return WAYS[first["how"]] if first else ""


def why_barred(row: PullRequest, user: User) -> str:
    if row.repository.authors_may_decide or not (how := how_contributed(row, user)):
        return ""
    return f"You contributed to this {'pull request' if row.number else 'change'} (you {how}), {LEFT_TO_OTHERS}"


def is_linked(user: User, repository: Repository) -> bool:
    """Whether the portal could tell that this person contributed to one of the repository's pull requests."""
    return user.is_linked_on(repository.api_url)


def has_opened(user: User, repository: Repository, pull: Pull) -> bool:
    """Whether this person's linked account opened it. That gives rights, so a like user name is not enough."""
    return not _linked_marks(user, repository).isdisjoint(
        identities.marks_of_person(Person(pull.author, pull.author_id))
    )


def is_opener(row: PullRequest, user: User) -> bool:
    """`has_opened`, for a pull request as it is stored."""
    marks = _linked_marks(user, row.repository)
    return any(each["how"] == "opened" and marks.intersection(each["marks"]) for each in row.contributors)


def may_see_quotes(row: PullRequest, user: User) -> bool:
    """A quote can come from any file of the commit. Owners may open those here, and whoever opened it has them."""
    return role_in(user, row.repository.team_id) in OWNER_ROLES or is_opener(row, user)


def _linked_marks(user: User, repository: Repository) -> set[str]:
    if not (repository.capabilities.accounts and is_linked(user, repository)):
        return set()
    return identities.marks_of_user(user, repository.api_url) - {identities.own_mark(user)}


def is_independent(row: PullRequest, user: User) -> bool:
    """Whether this person is known not to have contributed."""
    return is_linked(user, row.repository) and not how_contributed(row, user)


def linked(user: User, prefix: str = "") -> Q:
    """`is_linked` as a filter on pull requests, or on rows that reach one by a prefix such as `pull__`."""
    return identities.linked_on(user, f"{prefix}repository__api_url")


def not_barred(user: User, prefix: str = "") -> Q:
    """Matches the pull requests for which `why_barred` is empty. The prefix is as for `linked`."""
    return Q(**{f"{prefix}repository__authors_may_decide": True}) | ~contributed(user, prefix)


def contributed(user: User, prefix: str = "") -> Q:
    def holds(**item: object) -> Q:
        return Q(**{f"{prefix}contributors__contains": [item]})

    def on(host: str) -> Q:
        return reduce(or_, (holds(marks=[mark]) for mark in sorted(identities.marks_of_user(user, host))))

    return identities.on_each_host(user, f"{prefix}repository__api_url", on)


def approval_fields(row: PullRequest) -> dict[str, Any]:
    """What an approval on this pull request needs in order to tell who may not decide it."""
    repository = row.repository
    return {
        "host": repository.api_url,
        "contributors": sorted({mark for each in row.contributors for mark in each["marks"]}),
        "bars_contributors": not repository.authors_may_decide,
        "needs_login": repository.needs_sign_off and not repository.authors_may_decide,
    }


def update_approvals(row: PullRequest) -> None:
    """Brings the pull request's pending approvals into line with its contributors and its repository."""
    threads = row.reviews.values(thread=Cast("pk", CharField()))
    fields = approval_fields(row)
    Approval.objects.filter(thread__in=threads, status=Approval.Status.PENDING).exclude(**fields).update(**fields)


def why_cannot_approve(user: User, pull: PullRequest) -> str:
    """Why this lead's approval would not count. They can still comment and request changes."""
    repository = pull.repository
    is_held = repository.is_gated or pull.state == "merged"  # An approval after the fact closes an exception.
    if is_held and not repository.authors_may_decide and not is_linked(user, repository):
        return why_barred(pull, user) or rights.NEEDS_LOGIN
    return why_barred(pull, user)
