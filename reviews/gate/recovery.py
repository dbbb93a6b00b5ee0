"""After a restore, the host may show a block that the backup lacks. It is taken over before a status can erase it."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.utils import timezone

from reviews.audit import log
from reviews.audit.checkpoints import start_new_origin
from reviews.audit.events import Event
from reviews.database import release_connection
from reviews.gate.due import Rank, mark_due, mark_in_doubt
from reviews.gate.models import Gate
from reviews.gate.reasons import STRICTNESS, Reason
from reviews.gate.state import GateState
from reviews.gate.statuses import LEFT, UNKNOWN, Place, Places, is_same_wording, last_written
from reviews.hosts.protocol import CodeHost, CommitStatus, HostRefused, Pull, SeenReview, Verdict
from reviews.pulls.access import lock_pull
from reviews.pulls.models import Merge, PullRequest
from reviews.repositories.models import Repository
from reviews.teams.models import SiteSettings

CLOCKS_APART = timedelta(minutes=10)
BLOCK_WORDING = tuple(each.description for each in Reason if each.outcome == Merge.Outcome.CHANGES_REQUESTED)


def after_restore() -> None:
    """A restore goes back in time: the hosts may hold reviews that this database has never heard of."""
    with log.atomic():
        site = SiteSettings.load()
        site.posting_paused, site.restored_at = True, timezone.now()
        site.save()
        gates = Gate.objects.filter(pull__state="open")
        for repository in Repository.objects.filter(pk__in=gates.values("pull__repository")).order_by("pk"):
            mark_in_doubt(repository, gates.filter(pull__repository=repository).values_list("pk", flat=True), Rank.BULK)
        log.record(Event.RESTORED)
    start_new_origin()


def recover_block(gate: Gate, state: GateState, restored_at: datetime) -> bool:
    """Reads the host, once for each restore. Returns whether that has blocked the pull request."""
    row = gate.pull
    try:
        review, status = (None, None) if state.is_blocked else _read_host(gate, state, restored_at)
    except HostRefused:
        if row.state == "open":
            raise
        return False  # It may have been deleted. If it is ever reopened, the host is read again.
    with log.atomic():
        if review or status:
            lock_pull(row.repository_id, row.pk)
            PullRequest.objects.filter(pk=row.pk).update(has_recovered_block=True)
            log.record(
                Event.BLOCK_RECOVERED,
                about=row.about,
                commit=row.head_sha,
                host_status=status.state if status else "",
                host_review=review.id if review else "",
            )
            mark_due(row.repository, [row.pk])
        gate.store(restore_seen=restored_at, recovered_review=review.id if review else gate.recovered_review)
    return bool(review or status)


def _read_host(gate: Gate, state: GateState, restored_at: datetime) -> tuple[SeenReview | None, CommitStatus | None]:
    host = gate.pull.repository.host()
    release_connection()
    pull = host.fetch_pull(gate.pull.ref)
    if pull.state == "merged" or (pull.created_at and pull.created_at > restored_at + CLOCKS_APART):
        return None, None
    known = {each.marker for each in state.reviews if each.host_verdict == Verdict.REQUEST_CHANGES}
    blocks = (each for each in host.own_reviews(pull) if each.verdict == Verdict.REQUEST_CHANGES)
    review = next((each for each in blocks if each.marker and each.marker not in known), None)
    return review, next(_unexplained_statuses(gate, state, host, pull), None)


def _unexplained_statuses(gate: Gate, state: GateState, host: CodeHost, pull: Pull) -> Iterator[CommitStatus]:
    """Those that this database neither sent nor would send, and that tell of a block or are stricter than its own."""
    if not gate.pull.repository.capabilities.statuses:
        return
    written = last_written(gate)
    wanted = Places(gate, state.status, written).wanted()
    for sha in {gate.pull.head_sha, pull.head_sha} - {""}:  # It may have been pushed to since the backup.
        release_connection()
        for context, shown in host.own_statuses(sha, gate.pull.ref.head_ref).items():
            place = Place(sha, context)
            ours = wanted.get(place, UNKNOWN)
            explained = any(each and is_same_wording(shown, each) for each in (ours, written.get(place), LEFT, UNKNOWN))
            if explained or not place.is_named_for(gate.pull):
                continue
            if STRICTNESS[shown.state] > STRICTNESS[ours.state] or shown.description.startswith(BLOCK_WORDING):
                yield shown
