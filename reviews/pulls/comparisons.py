"""What changed between two revisions of a pull request. The earlier one is replayed, so the base's changes drop out."""

import re
from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from agent.contract import NoMirror
from agent.diff.model import FileDiff
from agent.diff.parse import BINARY, parse_diff
from reviews.audit.erased import erased_secrets
from reviews.database import release_connection
from reviews.errors import Invalid
from reviews.hosts.protocol import HostUnavailable
from reviews.pulls.models import Comparison, PullRequest, Review
from reviews.repositories.mirrors import changes_since
from reviews.repositories.patches import REPLACEMENT, without_erased

RETRY_AFTER = timedelta(minutes=5)
SHORTEST_ID = 4
CONFLICT = "The earlier change conflicts with the base as it now is."
NOT_UTF8 = "Text that is not in UTF-8 cannot be compared."
_MOVED_ASIDE = re.compile(r"~[0-9a-f]{40,64}$")
_KEPT = ("path", "old_path", "status", "added", "removed", "patch")


def revisions_of(pull: PullRequest) -> dict[int, Review]:
    """Each revision whose diff was fetched, oldest first, with its newest review."""
    reviews = pull.reviews.exclude(checks=None).order_by("revision", "-created_at").distinct("revision")
    return {each.revision: each for each in reviews}


def revision_named(review: Review, commit: str) -> Review:
    """The newest revision, up to the review's own, whose head has this id or begins with it."""
    commit = commit.strip().lower()
    earlier = [each for number, each in revisions_of(review.pull).items() if number <= review.revision]
    found = [each for each in earlier if len(commit) >= SHORTEST_ID and each.head_sha.startswith(commit)]
    if len({each.head_sha for each in found}) != 1:
        how_many = "Several revisions have" if found else "No reviewed revision up to this one has"
        raise Invalid(f"{how_many} a head commit {commit[:64]!r}.")
    return found[-1]


def stored_comparison(new: Review, old: int) -> Comparison | None:
    return Comparison.objects.filter(pull=new.pull_id, old=old, new=new.revision).first()


def compare(new: Review, old: int) -> Comparison:
    """Compares the review's revision with an earlier one. The first call may fetch, so make it in no transaction."""
    stored = stored_comparison(new, old)
    if stored and not (stored.retry_at and stored.retry_at <= timezone.now()):
        return stored
    found = Comparison(pull=new.pull, old=old, new=new.revision)
    files = _work_out(found, new)
    with transaction.atomic():
        erased = erased_secrets()
        files = [without_erased(erased, file) for file in files]
        found.changed = [{name: getattr(file, name) for name in _KEPT} for file in files]
        found.gap, found.file_count = erased.removed_from(found.gap), len(files) + len(found.uncompared)
        found.line_count = None if found.uncompared else sum(file.added + file.removed for file in files)
        found.removed_count = None if found.uncompared else sum(file.removed for file in files)
        # A new row, so that a page that shows the one before is not sent this one's files.
        if stored:
            stored.delete()
        Comparison.objects.bulk_create([found], ignore_conflicts=True)
        return stored_comparison(new, old) or found


def _work_out(found: Comparison, new: Review) -> list[FileDiff]:
    """Returns the files that changed, and notes in `found` those that could not be compared."""
    pull = new.pull
    rows = pull.revisions.filter(number__in=[found.old, found.new])
    ends = {number: (base, head) for number, base, head in rows.values_list("number", "merge_base", "head_sha")}
    ends.setdefault(pull.revision, (pull.merge_base, pull.head_sha))
    (merge_base, head), (onto, new_head) = (ends.get(number, ("", "")) for number in (found.old, found.new))
    try:
        if not (merge_base and onto):
            raise NoMirror("It is not known where the diff of one of the revisions began.")
        release_connection()
        changes = changes_since(pull.repository, merge_base=merge_base, head=head, onto=onto, new_head=new_head)
    except (NoMirror, HostUnavailable) as error:
        found.uncompared, found.retry_at = _stored_differently(new, found.old), timezone.now() + RETRY_AFTER
        found.gap = str(error)
        return []

    files = parse_diff(changes.diff)
    # In a conflict with a folder or a link, git keeps the file under a name of its own making.
    aside = {each.old_path for each in files if changes.conflicts and _MOVED_ASIDE.search(each.old_path)}
    conflicts = _with_other_names(files, [*changes.conflicts, *aside])
    garbled = _with_other_names(files, _not_in_utf8(files, new)) - conflicts
    found.uncompared = sorted((conflicts | garbled) - aside)
    found.gap = " ".join(words for words, paths in ((CONFLICT, conflicts), (NOT_UTF8, garbled)) if paths)
    return [file for file in files if file.path not in conflicts and file.path not in garbled]


def _with_other_names(files: list[FileDiff], paths: Collection[str]) -> set[str]:
    named = set(paths)
    pairs = ({file.path, file.old_path} for file in files)
    return named.union(*(pair for pair in pairs if pair & named))


def _not_in_utf8(files: list[FileDiff], new: Review) -> list[str]:
    """The files that git garbles or takes for binary, and whose lines the review's own diff has."""
    doubtful = [file.path for file in files if file.unreadable == BINARY or REPLACEMENT in file.patch]
    with_lines = new.files.filter(Q(added__gt=0) | Q(removed__gt=0), path__in=doubtful)
    return list(with_lines.values_list("path", flat=True))


def _stored_differently(new: Review, old: int) -> list[str]:
    """Without git, only the very same patch shows that a file's change is the same. One with no lines shows nothing."""

    def patches(review: Review | None) -> dict[str, int | None]:
        files = review.files.values_list("path", "stored", "added", "removed", "gap") if review else ()
        return {path: stored if (added or removed) and not gap else None for path, stored, added, removed, gap in files}

    before, now = patches(revisions_of(new.pull).get(old)), patches(new)
    return sorted(path for path in before | now if now.get(path) is None or now[path] != before.get(path))
