"""A posted finding's state: the one function that changes it, what a lead can do to it, and the work that follows."""

from datetime import timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from reviews.approvals.choices import MAX_MESSAGE_CHARS, tidy
from reviews.approvals.models import Approval
from reviews.approvals.settling import close_pending
from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.texts import store_text
from reviews.errors import Conflict, Forbidden, Invalid, NotFound
from reviews.jobs.kinds import Kind
from reviews.jobs.queue import schedule
from reviews.pulls.access import lock_pull
from reviews.pulls.contributors import why_barred
from reviews.pulls.models import PullRequest
from reviews.pulls.pull_requests import mark_due_if_gated
from reviews.repositories.lessons import add_lesson
from reviews.teams.access import require_owner, visible_to, within_token
from reviews.teams.models import User
from reviews.threads.models import Answer, Discussion, PostedFinding

State = PostedFinding.State
SHORTEST_GAP = timedelta(seconds=5)  # Between two readings of one discussion.
LONGEST_LOOK_GAP = timedelta(hours=1)
WATCHED_FOR = timedelta(days=30)  # From a finding's post, once its pull request has ended.
BY_A_LEAD = (State.FIXED, State.DROPPED, State.OPEN)


def all_findings() -> QuerySet[PostedFinding]:
    return PostedFinding.objects.select_related("pull__repository__team", "review", "text", "proposal")


def get_finding(user: User, finding_id: int) -> PostedFinding:
    visible = all_findings().filter(visible_to(user, "pull__repository__team"), within_token(user, "pull__repository"))
    if found := visible.filter(pk=finding_id).first():
        return found
    raise NotFound("There is no such finding.")


def _count_open_findings(pull: PullRequest) -> None:
    """Stores the count on the pull request, for lists. Call it with the pull request locked."""
    pull.open_findings = pull.findings.filter(state__in=PostedFinding.UNSETTLED).count()
    pull.save(update_fields=["open_findings"])


def set_state(finding: PostedFinding, state: str, *, cause: str, reason: str = "") -> None:
    """Changes and logs the state. Call it with the pull request locked. Its thread then follows it on the host."""
    before, pull = finding.state, finding.pull
    was_settled = finding.needs_resolving or not finding.is_unsettled
    finding.state, finding.reason = state, store_text(reason) if reason else None
    finding.needs_resolving = (was_settled or not finding.is_unsettled) and pull.repository.capabilities.threads
    finding.save(update_fields=["state", "reason", "needs_resolving"])
    finding.review.pull = pull
    log.record(
        Event.FINDING_CHANGED,
        about=finding.review.about,
        proposal=finding.proposal_id,
        before=before,
        after=state,
        cause=cause,
        reason=finding.reason,
    )
    _count_open_findings(pull)
    mark_due_if_gated(pull)
    if finding.needs_resolving:
        mark_discussion_due(pull)


@log.atomic()
def settle_finding(*, actor: User, finding_id: int, state: str, reason: str = "", lesson: str = "") -> PostedFinding:
    """A lead confirms a finding as fixed, drops it, or says that it is still open. Dropping one can add a lesson."""
    finding = get_finding(actor, finding_id)
    lock_pull(finding.pull.repository_id, finding.pull_id)
    finding = get_finding(actor, finding_id)
    require_owner(actor, finding.pull.repository.team, "settle a finding")
    finding.review.pull = finding.pull
    if why_barred(finding.review.pull, actor):
        raise Forbidden("You are the author of this pull request, so someone else must settle its findings.")
    if state not in BY_A_LEAD:
        raise Invalid(f"A lead can make a finding {', '.join(BY_A_LEAD)}, and nothing else.")
    if len(reason) > MAX_MESSAGE_CHARS:
        raise Invalid(f"A reason can be at most {MAX_MESSAGE_CHARS:,} characters long.")
    if lesson.strip() and state != State.DROPPED:
        raise Invalid("Only a dropped finding can become a lesson.")
    if state == State.OPEN and finding.was_disputed:
        state = State.DISPUTED
    if state == finding.state:
        raise Conflict(f"This finding is {finding.get_state_display().lower()} already.", code="already_decided")
    if lesson.strip():
        add_lesson(actor=actor, repository=finding.pull.repository, text=lesson)
    is_confirmed = finding.state == State.LOOKS_FIXED and state == State.FIXED
    set_state(finding, state, cause="a lead", reason=tidy(reason).strip())
    if is_confirmed and not finding.pull.open_findings:  # The fix was in the commit that this review read.
        finding.followed_to.change(left_findings_open=False)
    if not finding.is_unsettled:
        _close_unsigned_answer(finding)
    return finding


def _close_unsigned_answer(finding: PostedFinding) -> None:
    """The lead has dealt with the thread. An answer that someone has signed still goes out."""
    finding.answers.filter(status=Answer.Status.DRAFTING).update(status=Answer.Status.UNANSWERED)
    unsigned = Approval.objects.filter(answer__finding=finding).exclude(proposals__decisions__isnull=False)
    close_pending(Approval.objects.filter(pk__in=unsigned), Approval.Status.CANCELLED, "A lead settled the finding.")


@log.atomic()
def retry_answer(*, actor: User, finding_id: int) -> None:
    """Tries again to post the signed answer that the host refused."""
    finding = get_finding(actor, finding_id)
    lock_pull(finding.pull.repository_id, finding.pull_id)
    require_owner(actor, finding.pull.repository.team, "post an answer again")
    answer = finding.answers.select_related("approval__team").last()
    if not (answer and answer.approval and answer.status == Answer.Status.FAILED):
        raise Conflict("The last answer in this thread has not failed.", code="not_failed")
    finding.answers.filter(pk=answer.pk).update(status=Answer.Status.WAITING, note="")
    log.record(Event.REVIEW_RETRIED, about=answer.approval.about)
    mark_discussion_due(finding.pull)


def schedule_discussion(pull: PullRequest, kind: Kind, after: float = 0, *, hastens: bool = False) -> None:
    owner = f"{pull.repository.job_owner} discussions"  # Apart, so that no post or status waits behind them.
    schedule(kind, pull.pk, owner=owner, line=f"discussion:{pull.pk}", after=after, hastens=hastens)


def mark_discussion_due(pull: PullRequest, *, soon: bool = False) -> None:
    """With `soon`, a turn that is due stays as it is and a new one keeps a gap, so a flood of comments costs few."""
    read_at = Discussion.objects.filter(pk=pull.pk).values_list("read_at", flat=True).first() if soon else None
    wait = max((read_at + SHORTEST_GAP - timezone.now()).total_seconds(), 0) if read_at else 0
    schedule_discussion(pull, Kind.DISCUSSION, wait, hastens=soon)


def watch_if_ended(pull: PullRequest, *, has_just_ended: bool = False) -> None:
    """Polls list only open pull requests, so the open findings of one that has ended are read, ever less often."""
    repository = pull.repository
    if pull.state == "open" or not (pull.open_findings and repository.is_active and repository.capabilities.threads):
        return
    newest = pull.findings.filter(state__in=PostedFinding.UNSETTLED).order_by("posted_at").last()
    if newest and (age := timezone.now() - newest.posted_at) < WATCHED_FOR:
        gap = LONGEST_LOOK_GAP if has_just_ended else max(age / 2, LONGEST_LOOK_GAP)
        schedule_discussion(pull, Kind.LOOK_FOR_EDITS, gap.total_seconds(), hastens=has_just_ended)


def read_thread_soon(finding: PostedFinding) -> None:
    PostedFinding.objects.filter(pk=finding.pk).update(needs_reading=True)
    mark_discussion_due(finding.pull, soon=True)


def retry_discussions(repository_id: int, cause: str) -> None:
    """Marks those that met an error, and sends again each thread's last answer if its failure matches `cause`."""
    later = Answer.objects.filter(finding=OuterRef("finding"), created_at__gt=OuterRef("created_at"))
    failed = Answer.objects.filter(status=Answer.Status.FAILED, note__regex=cause).exclude(Exists(later))
    failed = failed.filter(finding__pull__repository=repository_id, finding__pull__state="open")
    pull_ids = set(failed.values_list("finding__pull", flat=True))
    failed.update(status=Answer.Status.WAITING, note="")
    pulls = PullRequest.objects.filter(Q(pk__in=pull_ids) | Q(discussion__error__gt=""), repository=repository_id)
    for pull in pulls.select_related("repository").order_by("pk"):
        mark_discussion_due(pull)
