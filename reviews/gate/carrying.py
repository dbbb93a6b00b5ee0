"""Puts a revision in the log, with the approvals that it takes over from an earlier one that is the same change."""

from datetime import datetime
from typing import Any

from reviews.audit import log
from reviews.audit.events import Event
from reviews.gate.signatures import Signatures
from reviews.pulls import contributors
from reviews.pulls.history import History
from reviews.pulls.models import PullRequest, Revision
from reviews.pulls.rebases import RebasedPull


def log_revision(revision: Revision, same: Revision | None, tree: str, until: datetime | None = None) -> History | None:
    """Gives the pull request's history if an approval was carried. `tree` is what both revisions come to."""
    pull = revision.pull
    where: dict[str, Any] = {"revision": revision.number, "commit": revision.head_sha, "base": revision.base_ref}
    log.record(
        Event.PULL_REVISED,
        actor=None,
        about=pull.about,
        **where,
        merge_base=revision.merge_base,
        contributors=contributors.names_of(pull),
        replays=same and same.number,
    )
    history = History(pull, until) if same else None
    carried = [each for each in Signatures(history).approvals if each.revision != revision.number] if history else []
    if not carried:
        return None
    log.record(
        Event.APPROVAL_CARRIED,
        actor=None,
        about=pull.about,
        **where,
        from_revision=carried[-1].revision,
        from_commit=carried[-1].head_sha,
        tree=tree,
        approved_by=[each.name for each in carried],
    )
    return history


def carry_to_merged_head(row: PullRequest, pull: RebasedPull, until: datetime) -> None:
    """Gives the merged head the revision that it would have had, if the change that it replays was approved by then."""
    same, history = pull.replays, History(row, until)
    approved = {history.revisions[n].change for n in Signatures(history).approved_revisions if n in history.revisions}
    if same.change not in approved or (history.revision and history.revision.is_examined):
        return
    # CI's results are left behind, since they were for another commit.
    kept = (
        "base_ref",
        "change",
        "commit_log",
        "edits",
        "contributors_gap",
        "paths",
        "unlisted_files",
        "lines",
        "owned",
    )
    new = {"head_sha": pull.head_sha, "merge_base": pull.merge_base, "commits": pull.commits}
    values = {name: getattr(same, name) for name in kept} | new
    revision, _ = row.revisions.update_or_create(number=row.revision, defaults=values)
    log_revision(revision, same, pull.tree, until)
