"""Runs the scheduler's sweep and the workers' jobs in the test's process, so that a test can say when each happens."""

from dataclasses import replace
from unittest import mock

from django.utils import timezone

from reviews.approvals.choices import Choice
from reviews.approvals.state import proposal_states
from reviews.audit.models import Entry
from reviews.connections import repositories
from reviews.gate.models import Gate
from reviews.jobs import queue
from reviews.jobs.kinds import Kind
from reviews.jobs.models import Job
from reviews.pulls.access import all_reviews
from reviews.pulls.models import PullRequest
from reviews.repositories.models import Repository
from reviews.reviewing.actions import request_review
from reviews.reviewing.signing import decide_review
from tests.support.stack import wait_for

WEBHOOK_SECRET = "hook secret"
BUGGY = "import subprocess\n\n\ndef run(command, seen=[]):\n    return subprocess.call(command, shell=True)\n"


# Each group waits for those before it, so that a test sees a gate only once its reviews have come to rest.
REVIEW_WORK = (
    {Kind.CONSULTATION, Kind.REVIEW},
    {Kind.ANSWER_SETTLED, Kind.DISCUSSION, Kind.LOOK_FOR_EDITS, Kind.ANSWER_DRAFT},
    {Kind.GATE, Kind.CLOSURE},
    {Kind.EXAMINATION},
)


def work(*kinds):
    """Runs what the scheduler's sweep finds due, of these kinds or else of a review's. Other messages are lost."""
    groups = [set(kinds)] if kinds else REVIEW_WORK
    for _ in range(200):
        messages = swept()
        if not (first := next(filter(None, ([m for m in messages if m.kind in group] for group in groups)), None)):
            return
        for message in first:
            take(message)
    raise AssertionError(f"The work never came to rest: {messages}")


def swept():
    """The messages of one sweep, once every earlier one has been lost."""
    messages = []
    Job.objects.exclude(sent_at=None).update(sent_at=None)
    with mock.patch.object(queue, "_deliver", lambda sent, **_: messages.extend(sent)):
        queue.sweep()
    return messages


def take(message):
    """Runs the message as a worker does. What a worker would only log is raised."""
    with mock.patch.object(queue.logger, "exception", _raise_again):
        queue.run_next(message)


def _raise_again(*_):
    raise


def jobs(kind, subject=None):
    return Job.objects.filter(kind=kind, **({} if subject is None else {"subject": str(subject)}))


def seconds_until(kind, subject):
    return (jobs(kind, subject).get().due_at - timezone.now()).total_seconds()


def run_now(kind, subject=None):
    """One turn of these jobs, whatever their time."""
    jobs(kind, subject).update(due_at=timezone.now())
    for fields in jobs(kind, subject).order_by("pk").values_list(*queue.Message._fields):
        take(queue.Message(*fields))


def poll(repository):
    repository.schedule_poll()
    run_now(Kind.POLL, repository.pk)
    repository.refresh_from_db()


def work_later():
    """As `work`, once every wait that has been set is over."""
    Job.objects.filter(kind__in=set().union(*REVIEW_WORK) - {Kind.LOOK_FOR_EDITS}).update(due_at=timezone.now())
    PullRequest.objects.update(post_quiet_until=None)
    Gate.objects.exclude(unsure_until=None).update(unsure_until=None)
    work()


def drafted_after_waits(review):
    """A real Gitea takes a moment to catch up with a push, and the worker is told to come back."""
    wait_for(lambda: work_later() or fresh(review).status not in ("queued", "drafting"), "the draft")
    return fresh(review)


def fresh(review):
    return all_reviews().get(pk=review.pk)


def connect(team, repo, **settings):
    """Connect one of the test drivers' repositories, as `repo add` does."""
    repository = Repository(team=team, kind=repo.kind, **{"api_url": repo.api_url, **settings})
    asked = {"url": repo.url, "token": repo.token, "webhook_secret": WEBHOOK_SECRET}
    change = repositories.check_change(repository, gate="off", frame=repository.frame, **asked)
    return repositories.store_change(repository, replace(change, values={**change.values, "gate": repository.gate}))


def save_changes(repository):
    """Stores what the test has set on the instance."""
    names = [field.attname for field in Repository._meta.concrete_fields if field.editable and not field.primary_key]
    repositories.store_change(repository, repositories.Change({name: getattr(repository, name) for name in names}))
    repository.refresh_from_db()


def ask(repository, ref):
    target = {"base": ref.base_ref, "head": ref.head_ref} if repository.is_local else {"number": ref.number}
    return request_review(actor=None, repository=repository, **target)


def drafted(repository, ref):
    return drafted_after_waits(ask(repository, ref))


def sign(actor, approval, *answers, **additions):
    """One answer for each open proposal: a type, or a dict of Choice's fields. With none, approve them all."""
    approval.refresh_from_db()
    open_ids = [str(each.proposal.pk) for each in proposal_states(approval) if each.is_open]
    if "verdict" in additions:  # It decides the verdicts that are proposed.
        open_ids = [pk for pk in open_ids if approval.proposals.get(pk=pk).kind != "verdict"]
    fields = [{"type": each} if isinstance(each, str) else each for each in answers or ["approve"] * len(open_ids)]
    choices = [Choice(proposal, **each) for proposal, each in zip(open_ids, fields, strict=True)]
    return decide_review(actor=actor, approval_id=approval.pk, digest=approval.digest, choices=choices, **additions)


def give_login(*people):
    for person in people:
        person.host_login = f"{person.username}-on-host"
        person.save()


def edit(**args):
    return {"type": "edit", "args": args}


def logged(event):
    return list(Entry.objects.filter(type=event).order_by("seq"))
