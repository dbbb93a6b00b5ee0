"""Who a pull request's commits and pushes name, read alike on every host."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from reviews.hosts.protocol import Person, PullCommit, Push

MAX_COMMITS = 10_000
TOO_MANY_COMMITS = f"It has more than {MAX_COMMITS:,} commits, and the authors of the rest were not read."

_COAUTHOR = re.compile(r"^[ \t]*co-authored-by[ \t]*:(.*)$", re.I | re.M)
_PRIVATE_ADDRESS = re.compile(r"(?:(\d+)[+-])?([^@]+)@users\.noreply\.(.+)")


@dataclass(frozen=True)
class BranchMove:
    """An entry of a host's own account of a branch. Making the branch is a move, and deleting it is none."""

    sha: str
    by: Person
    is_first: bool = False


def coauthors(message: str, site: str = "") -> list[Person]:
    """Reads `Co-authored-by` lines wherever they stand, since a squash leaves them in the middle of a message."""
    people = []
    for line in _COAUTHOR.findall(message):
        name, bracket, rest = line.partition("<")
        if not bracket and "@" in (words := line.split() or [""])[-1].lstrip("@"):
            name, rest = " ".join(words[:-1]), words[-1]
        people.append(signer(name.strip(), rest.partition(">")[0].strip(), site))
    return [person for person in dict.fromkeys(people) if person != Person()]


def signer(name: str, email: str, site: str = "") -> Person:
    """The private address that the host `site` gives an account holds its login, and mostly its id."""
    private = _PRIVATE_ADDRESS.fullmatch(email.lower())
    if private and private[3] == site:
        return Person(private[2], private[1] or "", email, name)
    return Person(email=email, name=name)


def pushes_among(
    pages: Iterable[Sequence[BranchMove]], head_sha: str, commits: Sequence[PullCommit], below: set[str]
) -> tuple[list[Push], bool]:
    """Picks the pushes that made this head, oldest first, from a branch's moves, newest first.

    They go back to where the branch was made, or last stood on a commit of the base (`below`), so that a long-lived
    branch does not name everyone who ever pushed to it. An older move counts only if it brought one of `commits`.
    The flag says whether both ends were found.
    """
    own = {commit.sha for commit in commits}
    pushes: list[Push] = []
    has_head = has_start = False
    for page in pages:
        for move in page:
            has_head |= move.sha == head_sha
            has_start |= has_head and move.sha in below
            if move.sha in own or (has_head and not has_start):
                pushes.append(Push(move.sha, move.by))
            has_start |= has_head and move.is_first
        if has_start:
            break
    return pushes[::-1], has_start or not commits
