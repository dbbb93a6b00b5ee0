"""All the background work: the function that does each kind of job, and what the scheduler repeats."""

from collections.abc import Callable

from django.core.management import call_command

from portal import health
from reviews.approvals import settling
from reviews.connections import discovery, links
from reviews.gate.updating import update_gate
from reviews.intake import polling, webhooks
from reviews.jobs import queue
from reviews.jobs.kinds import Kind
from reviews.jobs.models import Job
from reviews.llms.profiles import run_check
from reviews.notices import alerts, announcing, sending
from reviews.notices.announcing import announce_approvals
from reviews.oversight import schedule
from reviews.releases.exceptions import close_if_approved
from reviews.releases.following import keep_record
from reviews.replies import answers, consultations, discussion
from reviews.repositories.settings import refresh_default_branch
from reviews.reviewing.retention import apply_retention
from reviews.reviewing.revisions import examine_for_gate
from reviews.reviewing.running import advance_review

HANDLERS: dict[Kind, Callable[[Job], object]] = {
    Kind.REVIEW: advance_review,
    Kind.GATE: update_gate,
    Kind.EXAMINATION: examine_for_gate,
    Kind.DISCUSSION: discussion.work_on_discussion,
    Kind.LOOK_FOR_EDITS: discussion.work_on_discussion,
    Kind.ANSWER_DRAFT: answers.draft_answer,
    Kind.ANSWER_NEGLECTED: answers.open_neglected_answer,
    Kind.ANSWER_SETTLED: answers.pass_on_settled_answer,
    Kind.CONSULTATION: consultations.answer_consultation,
    Kind.MODEL_CHECK: run_check,
    Kind.DELIVERY: webhooks.handle,
    Kind.POLL: polling.poll,
    Kind.DEFAULT_BRANCH: refresh_default_branch,
    Kind.RECORD: keep_record,
    Kind.CLOSURE: close_if_approved,
    Kind.DISCOVERY: discovery.keep_discovering,
    Kind.MAIL: sending.send_notice,
    Kind.CHAT: sending.send_notice,
    Kind.AUDIT_RUN: schedule.perform_run,
    Kind.CHECKPOINT_COPIES: lambda job: schedule.copy_checkpoint(),
    Kind.WITNESSES: lambda job: schedule.ask_witnesses(),
    Kind.HOST_ACCOUNTS: lambda job: links.look_up_accounts(),
    Kind.RETENTION: lambda job: apply_retention(),
}


def keep_house() -> None:
    queue.schedule(Kind.RETENTION, queue.SITE)
    links.request_look_up()
    webhooks.forget_old_deliveries()
    call_command("clearsessions")


# The seconds between calls. Each is quick and uses no network, and leaves whatever is slow to a job.
REPEATED: dict[Callable[[], object], float] = {
    queue.sweep: 1,
    announce_approvals: 2,
    settling.settle_overdue: 5,
    alerts.announce_alerts: 10,
    health.beat_for_scheduler: health.HEARTBEAT_SECONDS,
    announcing.prune: 30,
    alerts.announce_budgets: 30,
    schedule.sign_checkpoint: 60,
    schedule.request_daily_check: 60,
    keep_house: 3600,
}
