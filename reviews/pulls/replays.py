"""Tells whether a revision is an earlier change replayed: by a rebase, a merge from the base, a squash or a stack."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agent.contract import NoMirror
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.hosts.mirror.replaying import Replay
from reviews.pulls.history import History
from reviews.pulls.intake import observing
from reviews.pulls.mirrors import replay
from reviews.pulls.models import Revision

MAX_UNCOMPARED = 100
MAX_STACK = 20


@dataclass
class Comparison:
    same_as: Revision | None = None
    tree: str = ""  # What both come to.
    gap: str = ""  # Why they could not be compared.
    uncompared: Sequence[str] = field(default_factory=list)


def compare_with_earlier(revision: Revision, history: History, approved: Sequence[int], base_tip: str) -> Comparison:
    """Tries the last approved revision, for its approval, and then the last of all, so that a rebase adds nobody."""
    examined = {number: each for number, each in history.revisions.items() if each.is_examined}
    last_approved = next((examined[number] for number in approved if number in examined), None)
    with_approved = _compare(last_approved, revision, base_tip) if last_approved else Comparison()
    last = examined[max(examined)] if examined else None
    if last and not with_approved.same_as and not (last_approved and last_approved.change == last.change):
        with_last = _compare(last, revision, base_tip)
        with_approved.same_as, with_approved.tree = with_last.same_as, with_last.tree
    return with_approved


def _compare(old: Revision, new: Revision, base_tip: str) -> Comparison:
    is_restacked = old.base_ref != new.base_ref
    if is_restacked and not _was_merged_into(old, new.base_ref):
        return Comparison(gap=f"Its base changed from {old.base_ref}, which was not merged into {new.base_ref}.")
    if not (old.merge_base and new.merge_base):
        return Comparison(gap="The host did not say where the earlier revision's diff began.")
    # The base has none of the change, or has taken its first commits. Either way the same tree lands.
    if old.head_sha == new.head_sha and new.merge_base in (old.merge_base, *old.commits):
        return Comparison(old)

    def replayed(revision: Revision, onto: str) -> Replay:
        return replay(new.pull.repository, merge_base=revision.merge_base, head=revision.head_sha, onto=onto)

    conflicts: list[str] = []
    try:
        # A lower pull request that was squashed is still in this one's diff, and drops out only at the base's tip.
        for onto in dict.fromkeys([new.merge_base, base_tip] if is_restacked else [new.merge_base]):
            before = replayed(old, onto)
            if before.tree and before.tree == replayed(new, onto).tree:
                return Comparison(old, before.tree)
            conflicts = conflicts or list(before.conflicts)
    except NoMirror as error:
        return Comparison(gap=str(error), uncompared=new.paths[:MAX_UNCOMPARED])
    gap = "The approved change conflicts with the base as it now is." if conflicts else ""
    return Comparison(gap=gap, uncompared=conflicts[:MAX_UNCOMPARED])


def _was_merged_into(old: Revision, base_ref: str) -> bool:
    """Whether the revision's base branch has since been merged into this one, perhaps by way of others."""
    repository, branches = old.pull.repository, {old.base_ref}
    entries = Entry.objects.filter(repository_id=repository.pk)
    revised = entries.filter(type=Event.PULL_REVISED, pull=old.pull.number)
    since = next((each.seq for each in revised if each.facts["revision"] == old.number), None)
    for _ in range(MAX_STACK if since is not None else 0):
        below = repository.pulls.filter(head_ref__in=branches, fork="")
        for row in below.filter(state="open"):  # The host may have told of the new base before it told of the merge.
            observing.sync(repository, row.ref)
        merged = entries.filter(type=Event.PULL_MERGED, seq__gt=since).values("pull")
        branches = set(below.filter(state="merged", number__in=merged).values_list("base_ref", flat=True))
        if base_ref in branches or not branches:
            return bool(branches)
    return False
