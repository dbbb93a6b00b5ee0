"""Runs the workers' own step in the test's process, so that a test can say exactly when each step happens."""

from django.utils import timezone

from reviews.approvals.choices import Choice
from reviews.approvals.state import proposal_states
from reviews.audit.models import Entry
from reviews.connections import backlog, repositories
from reviews.gate.models import Gate
from reviews.gate.updating import write_due_gates
from reviews.pulls import lifecycle
from reviews.pulls.access import all_reviews
from reviews.pulls.models import PullRequest, Review, Revision
from reviews.replies.answers import draft_answer
from reviews.replies.consultations import answer_consultation
from reviews.replies.discussion import take_turn
from reviews.repositories.models import Repository
from reviews.reviewing import revisions
from reviews.reviewing.actions import request_review
from reviews.reviewing.running import advance_review
from reviews.reviewing.signing import decide_review
from reviews.threads.due import mark_due_for_answers, settled_answers
from reviews.threads.models import Answer, Consultation, Discussion
from tests.support.stack import wait_for

WEBHOOK_SECRET = "hook secret"
BUGGY = "import subprocess\n\n\ndef run(command, seen=[]):\n    return subprocess.call(command, shell=True)\n"


def work():
    """Do everything that is owed now."""
    for consultation_id in Consultation.objects.exclude(due_at=None).values_list("pk", flat=True):
        answer_consultation(str(consultation_id))
    for _ in range(20):
        owed = list(
            Review.objects.filter(lifecycle.due(timezone.now())).order_by("created_at").values_list("pk", flat=True)
        )
        if not owed and not _work_on_threads():
            for repository_id in set(Gate.objects.exclude(due_at=None).values_list("pull__repository", flat=True)):
                write_due_gates(repository_id)
            if not (_examine() or Review.objects.filter(lifecycle.due(timezone.now())).exists()):
                return
        for review_id in owed:
            advance_review(str(review_id), may_draft=True)
    raise AssertionError("The reviews never came to rest.")


def _examine():
    due = list(Revision.objects.filter(due_at__isnull=False, delays=0).values_list("pk", flat=True))
    for revision_id in due:
        revisions.examine_due(revision_id)
    return bool(due)


def _work_on_threads():
    mark_due_for_answers(settled_answers())
    pull_ids = list(Discussion.objects.filter(due_at__lte=timezone.now()).values_list("pk", flat=True))
    for pull_id in pull_ids:
        take_turn(pull_id)
    for answer_id in Answer.objects.filter(status="drafting").values_list("pk", flat=True) if pull_ids else ():
        draft_answer(str(answer_id))
    return bool(pull_ids)


def work_later():
    """As `work`, once every wait that has been set is over."""
    Review.objects.filter(due_at__isnull=False).update(due_at=timezone.now())
    Revision.objects.update(delays=0)
    PullRequest.objects.update(post_quiet_until=None)
    Gate.objects.exclude(due_at=None).update(due_at=timezone.now(), unsure_until=None)
    Discussion.objects.exclude(due_at=None).update(due_at=timezone.now())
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
    repositories.set_address(repository, repo.url, token=repo.token, webhook_secret=WEBHOOK_SECRET)
    repositories.save_new(repository, backlog.list_backlog(repository))
    return repository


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
