"""The diffs that reviews keep. Each patch is stored once for its pull request, without what was erased."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from uuid import UUID

from django.db.models import Exists, OuterRef

from agent.diff.model import FileDiff
from reviews.audit.erased import Erased
from reviews.database import copy_in
from reviews.pulls.models import Comparison, DiffFile, Review, StoredPatch
from reviews.repositories.patches import without_erased


def store_files(review: Review, files: Iterable[FileDiff], gaps: Mapping[str, str], erased: Erased) -> list[FileDiff]:
    """Call with the review locked. `gaps` says, by path, why the host sent no lines. Returns the files as stored."""
    digested = [(file, _digest(file.patch)) for file in (without_erased(erased, file) for file in files)]
    patches = StoredPatch.objects.filter(pull=review.pull_id, digest__in=[digest for _, digest in digested])
    known = set(map(bytes, patches.values_list("digest", flat=True)))
    new = {digest: file.patch for file, digest in digested if digest not in known}
    copy_in(StoredPatch, (StoredPatch(pull_id=review.pull_id, digest=key, text=text) for key, text in new.items()))
    ids = {bytes(digest): key for digest, key in patches.values_list("digest", "pk")}
    rows = (
        DiffFile(
            review=review,
            position=position,
            stored_id=ids[digest],
            gap=erased.removed_from(gaps.get(file.path, "")),
            **{name: getattr(file, name) for name in ("path", "old_path", "status", "added", "removed")},
        )
        for position, (file, digest) in enumerate(digested)
    )
    copy_in(DiffFile, rows)
    return [file for file, _ in digested]


def _digest(patch: str) -> bytes:
    return hashlib.sha256(patch.encode()).digest()


def delete_diffs(pull_id: int, review_ids: Collection[UUID]) -> None:
    """Call with the pull request locked. A patch goes with the last review that has it."""
    DiffFile.objects.filter(review__in=review_ids).update(stored=None)
    Comparison.objects.filter(pull=pull_id).delete()  # Any of them may hold their code.
    Review.objects.filter(pk__in=review_ids).update(diff_purged=True, issues=[])
    StoredPatch.objects.filter(~Exists(DiffFile.objects.filter(stored=OuterRef("pk"))), pull=pull_id).delete()
