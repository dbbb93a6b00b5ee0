"""Where each repository's commits can be read with git."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from django.conf import settings

from agent.contract import NoMirror
from agent.diff.commit import Commit
from agent.diff.model import FileDiff
from reviews.audit.erased import erased_secrets
from reviews.audit.models import Erasure
from reviews.hosts.mirror.cache import Cache, Mirror
from reviews.hosts.mirror.fetching import TooSlow
from reviews.hosts.mirror.reading import CommitReader
from reviews.hosts.mirror.replaying import Changes, Replay
from reviews.hosts.mirror.workspace import MirrorWorkspace
from reviews.hosts.protocol import HostRefused
from reviews.hosts.registry import host_type
from reviews.repositories.models import Repository
from reviews.repositories.patches import recoded, without_erased

T = TypeVar("T")


class RepositoryWorkspace(MirrorWorkspace):
    """Two commits of a repository. Its texts hold nothing that was erased."""

    def __init__(self, repository: Repository, *, head: str, base: str) -> None:
        self.repository = repository
        self.erased = erased_secrets()
        reader, mirror, hide = reader_of(repository), mirror_of(repository), self.erased.removed_from_code
        super().__init__(repository.host, reader, mirror, head=head, base=base, hide=hide)

    def history(self) -> Iterator[Commit]:
        for commit in super().history():
            diffs = {parent: self._as_stored(files, parent, commit.id) for parent, files in commit.diffs.items()}
            yield Commit(commit.id, diffs, self.erased.removed_from_code(commit.message))

    def _as_stored(self, files: Sequence[FileDiff], old: str, new: str) -> list[FileDiff]:
        """The files as a review's own diff would have them."""
        readable = recoded(files, lambda at, path: self.read_in_history(new if at == "head" else old, path))
        return [without_erased(self.erased, file) for file in readable]


def cache() -> Cache:
    return Cache(settings.DATA_DIR / "mirrors", settings.MIRRORS_MB * 2**20)


def clean_up() -> None:
    """Keeps this machine's mirrors within their limits, and deletes those that may hold a secret erased since."""
    last = Erasure.objects.last()
    cache().evict(made_before=last.erased_at.timestamp() if last else 0)


def mirror_of(repository: Repository) -> Mirror | None:
    """Its mirror, which may not exist yet. A local repository has none, and is read in place."""
    return None if host_type(repository.kind).addresses is None else Mirror(cache(), str(repository.pk))


def reader_of(repository: Repository) -> CommitReader:
    mirror = mirror_of(repository)
    return CommitReader(repository.name, str(mirror.folder) if mirror else repository.url)


def replay(repository: Repository, *, merge_base: str, head: str, onto: str) -> Replay:
    """Merges the change from `merge_base` to `head` onto another commit. Onto its own merge base, it is the head.

    Raises HostUnavailable if trying again can help, and otherwise NoMirror.
    """
    merge = partial(reader_of(repository).replay, merge_base=merge_base, head=head, onto=onto)
    return _with_commits(repository, [head] if onto == merge_base else [merge_base, head, onto], merge)


def changes_since(repository: Repository, *, merge_base: str, head: str, onto: str, new_head: str) -> Changes:
    """The diff from that replay to a later head, whose own merge base is `onto`. It raises as `replay` does."""
    ends = {"merge_base": merge_base, "head": head, "onto": onto, "new_head": new_head}
    commits = [head, new_head] if onto == merge_base else list(ends.values())
    return _with_commits(repository, commits, partial(reader_of(repository).changes_since, **ends))


def diff_between(repository: Repository, old: str, new: str) -> str:
    """With no `old`, every file is new. It raises as `replay` does."""
    reader = reader_of(repository)
    return _with_commits(repository, [*filter(None, [old, new])], lambda: reader.diff_from(old, new))


def _with_commits(repository: Repository, commits: Sequence[str], read: Callable[[], T]) -> T:
    mirror = mirror_of(repository)
    try:
        return mirror.read(lambda: repository.host().git_remote(), commits, read) if mirror else read()
    except (HostRefused, TooSlow) as error:
        raise NoMirror(str(error)) from error


def mirrored_repositories() -> list[str]:
    """The names of the repositories that have a mirror on this machine."""
    ids = [mirror.name for mirror in cache().mirrors() if mirror.name.isdecimal()]
    return list(Repository.objects.filter(pk__in=ids).values_list("name", flat=True))
