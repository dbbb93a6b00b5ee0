"""The gate of a change as the host has it now, for a git hook or a CI job."""

from dataclasses import replace

from reviews.errors import Invalid
from reviews.gate.reasons import Outcome, Reason
from reviews.gate.requirements import UNREVIEWED
from reviews.gate.state import GateState, gate_of, strictest
from reviews.hosts.protocol import Pull
from reviews.pulls import pull_requests
from reviews.pulls.models import PullRequest, Review
from reviews.pulls.pull_requests import ref_for
from reviews.repositories.access import host_errors_as_refusals
from reviews.repositories.models import Repository
from reviews.reviewing import observing, revisions


def current_gate(repository: Repository, number: int | None, base: str, head: str) -> GateState:
    with host_errors_as_refusals():
        pull, seen_at = pull_requests.ask_host(repository, ref_for(repository, number, base.strip(), head.strip()))
        if repository.capabilities.pull_requests:
            return _examined(observing.observe(repository, pull, seen_at))
        if not pull.head_sha:  # A branch that does not exist. The title says which.
            raise Invalid(pull.title)
        rows = repository.pulls.filter(base_ref=pull.ref.base_ref)
        for row in rows.filter(head_ref=pull.ref.head_ref) | rows.filter(head_sha=pull.head_sha, state="open"):
            _examined(observing.sync(repository, row.ref))
    # A hook knows only the commit, so the change is looked up under every name that it was reviewed by.
    reviews = Review.objects.filter(pull__in=rows, head_sha=pull.head_sha).select_related("pull__repository")
    states = [_as_reviewed(each, pull) for each in reviews.order_by("pull", "-revision").distinct("pull")]
    if found := [each for each in states if each]:
        return strictest(found)
    return GateState(Reason.NOT_REVIEWED, PullRequest(repository=repository), UNREVIEWED, Outcome.NOT_REVIEWED)


def _examined(row: PullRequest) -> GateState:
    state = gate_of(row)
    if not state.awaits_examination:
        return state
    revisions.examine_unreviewed(row)
    row.refresh_from_db()
    return gate_of(row)


def _as_reviewed(review: Review, pull: Pull) -> GateState | None:
    """The gate of a commit that its branch may have left. None if the base has since changed what it would bring."""
    row = review.pull
    row.head_sha, row.revision = review.head_sha, review.revision
    state = gate_of(row)
    row.merge_base = state.revision.merge_base if state.revision else ""
    return state if row.is_at(replace(pull, ref=row.ref)) else None
