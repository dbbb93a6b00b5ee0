"""All the machine's use of the portal: its actions, its scheduler and its workers' jobs, run in this process."""

import hmac
import io
import json
import logging
import shutil
import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction
from django.db.models import Min
from django.utils import timezone

from portal.work import REPEATED
from reviews.approvals import settling
from reviews.approvals.choices import Choice
from reviews.approvals.models import Approval, Rule
from reviews.approvals.policy import switch_rule
from reviews.approvals.state import proposal_states
from reviews.audit import log
from reviews.audit.checkpoints import state_file
from reviews.connections.repositories import save_repository
from reviews.gate.overrides import override_gate
from reviews.gate.recovery import after_restore
from reviews.hosts.protocol import Verdict
from reviews.intake import webhooks
from reviews.jobs import queue
from reviews.jobs.kinds import Kind
from reviews.jobs.models import Job
from reviews.pulls.access import all_reviews
from reviews.pulls.models import Merge, PullRequest
from reviews.repositories.models import Repository
from reviews.reviewing import actions, signing
from reviews.reviewing.additions import upload_sarif
from reviews.reviewing.comments import OwnComment, Place
from reviews.reviewing.signing import decide_review, sign_review
from reviews.teams.models import Team, User
from reviews.teams.people import save_valid, set_role
from tests.support import fake_forge
from tests.support.git_repo import address_of
from tests.support.inbox import pulls_in_inbox
from tests.support.pipeline import WEBHOOK_SECRET, connect

SWEPT = (queue.sweep, settling.settle_overdue)  # The rest of the schedule sends notices and seals the log.
APPROVES = 'tool == "submit_verdict" && args.verdict == "approve"'
RULES = {
    "two people": ("two_people", f'{APPROVES} && paths.exists(p, p.startsWith("billing/"))'),
    "senior": ("senior", f'{APPROVES} && "src/other.txt" in paths'),
    "docs": ("let_merge", 'paths.all(p, p.startsWith("docs/"))'),
    "lock files": ("let_merge", 'ci == "passed" && paths.all(p, p.endsWith(".lock"))'),
}
EXEMPTIONS = ("docs", "lock files")


class Clock:
    """The time for the portal and the host. It moves when it is told to, and by a tick whenever it is read."""

    def __init__(self, monkeypatch):
        self.time = timezone.now()
        clock = self

        class Shifted(datetime):
            @classmethod
            def now(cls, tz=None):
                clock.time += timedelta(microseconds=50)
                return clock.time.astimezone(tz)

        for module in (timezone, fake_forge):
            monkeypatch.setattr(module, "datetime", Shifted)

    def advance(self, seconds):
        self.time += timedelta(seconds=seconds)


class Errors(logging.Handler):
    """Workers log what they cannot handle, and carry on."""

    def __init__(self):
        super().__init__(logging.ERROR)
        self.seen = []

    def emit(self, record):
        self.seen.append(self.format(record))


@dataclass(frozen=True)
class Draft:
    id: str
    kind: str
    words: str
    severity: str
    path: str | None
    line: int | None


@dataclass(frozen=True)
class Page:
    """What a lead sees of one review."""

    review: uuid.UUID
    revision: tuple[str, str, str]  # The head, the base branch and its tip.
    status: str
    approval: Approval | None  # If one is pending.
    drafts: list[Draft]  # Those that are open.
    is_current: bool  # Of the pull request's present revision, and not of an earlier one that equals it.


class Portal:
    def __init__(self, monkeypatch):
        self.clock, self.errors, self.jobs = Clock(monkeypatch), Errors(), {}
        monkeypatch.setattr(queue.take_turn, "apply_async", lambda fields, **options: self.jobs.setdefault(fields))
        monkeypatch.setattr(logging.getLogger(), "handlers", [self.errors])
        monkeypatch.setattr(Repository, "schedule_record", lambda repository: None)  # No gate rests on that record.
        self._schedule = [(function, REPEATED[function]) for function in SWEPT]

    def start_afresh(self, project, roles, gate):
        call_command("flush", interactive=False)
        for folder in (settings.DATA_DIR / "mirrors", state_file("checkpoint").parent):
            shutil.rmtree(folder, ignore_errors=True)
        self.jobs.clear()
        self.errors.seen.clear()
        self._swept = {}
        self.team = Team.objects.create(name="core")
        self.admin = User.objects.create(username="admin", is_admin=True)
        for person, role in roles.items():
            user = User(username=f"{person}-here")
            if person != "unlinked":
                user.email, user.host_login = address_of(person), person
                account = {"host": project.api_url, "id": str(fake_forge.USER_IDS[person]), "login": person}
                user.host_accounts = [account]
            user.save()
            set_role(user, self.team.name, role)
        self._repository_id = connect(self.team, project, gate=gate).pk

    @property
    def repository(self):
        return Repository.objects.get(pk=self._repository_id)

    def user(self, person):
        return User.objects.get(username=f"{person}-here")

    # The workers.

    def deliver(self, event, payload):
        body = json.dumps(payload).encode()
        signature = hmac.digest(WEBHOOK_SECRET.encode(), body, "sha256").hex()
        headers = {"x-github-event": event, "x-github-delivery": str(uuid.uuid4()), "x-hub-signature-256": signature}
        webhooks.receive(self._repository_id, headers, body)

    def run(self, job):
        del self.jobs[job]
        queue.take_turn(*job)

    def sweep(self):
        for function, gap in self._schedule:
            if function not in self._swept or abs(self.clock.time - self._swept[function]).total_seconds() >= gap:
                self._swept[function] = self.clock.time
                function()

    def seconds_until_work(self):
        """Until the next thing that the portal means to do is due. None if there is nothing."""
        due_at = Job.objects.exclude(kind=Kind.POLL).aggregate(first=Min("due_at"))["first"]
        return due_at and (due_at - self.clock.time).total_seconds()

    def seconds_until_poll(self):
        return (Job.objects.get(kind=Kind.POLL).due_at - self.clock.time).total_seconds()

    # What people see.

    def page(self, number, *, back=0):
        """Of the review that waits, or else the newest. `back` takes an earlier one."""
        reviews = list(all_reviews().filter(pull__number=number).order_by("-created_at"))
        if not reviews:
            return None
        reviews.sort(key=lambda each: (-getattr(each, "revision", 0), each.status != "waiting"))
        return self._page_of(reviews[back % len(reviews)])

    def _page_of(self, review):
        approval = review.approval if review.approval and review.approval.is_pending else None
        drafts = [_draft(each.proposal) for each in proposal_states(approval) if each.is_open] if approval else []
        revision = review.head_sha, review.base_ref, review.base_sha
        return Page(review.pk, revision, review.status, approval, drafts, review.is_at_head)

    def waiting_pages(self, number):
        return [*map(self._page_of, all_reviews().filter(pull__number=number, approval__status="pending"))]

    def waiting_numbers(self):
        return set(all_reviews().filter(approval__status="pending").values_list("pull__number", flat=True))

    def inbox(self, person, **tabs):
        listed = pulls_in_inbox(self.user(person), **tabs)
        return set(PullRequest.objects.filter(pk__in=listed).values_list("number", flat=True))

    def merges(self):
        return dict(Merge.objects.values_list("number", "outcome"))

    # What people do. Each may raise Refusal.

    def request_review(self, person, number):
        actions.request_review(actor=self.user(person), repository=self.repository, number=number)

    def sign(self, person, page, answer, verdict, remark=None):
        """Gives every open draft the same answer. Returns the id of the review that has the signature."""
        actor, verdict = self.user(person), verdict and Verdict(verdict)
        comments = [OwnComment(remark[0], Place(*remark[1]), "critical")] if remark else []
        drafts = [each for each in page.drafts if each.kind != "verdict" or not verdict] if answer else []
        if not drafts:
            verdict = verdict or Verdict.COMMENT
            return sign_review(actor=actor, review_id=page.review, verdict=verdict, comments=comments).pk
        approval, choices = page.approval, [_choice(each, answer) for each in drafts]
        signed = {"choices": choices, "comments": comments, "verdict": verdict}
        decide_review(actor=actor, approval_id=approval.pk, digest=approval.digest, **signed)
        return page.review

    def withdraw(self, person, page):
        actions.withdraw_review(actor=self.user(person), review_id=page.review)

    def retry(self, person, page):
        actions.retry_review(actor=self.user(person), review_id=page.review)

    def reopen_lapsed(self, person, page):
        signing.reopen_lapsed(actor=self.user(person), review_id=page.review)

    def dismiss_lapsed(self, person, page):
        signing.dismiss_lapsed(actor=self.user(person), review_id=page.review, reason="It is harmless.")

    def override(self, person, page):
        override_gate(actor=self.user(person), review_id=page.review, reason="Production is down.")

    def upload(self, sha, place, words):
        location = {"artifactLocation": {"uri": place.path}, "region": {"startLine": place.line}}
        result = {"level": "error", "message": {"text": words}, "locations": [{"physicalLocation": location}]}
        document = {"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "lint"}}, "results": [result]}]}
        upload_sarif(actor=None, repository=self.repository, commit=sha, document=document)

    def configure(self, **values):
        save_repository(actor=self.admin, repository=self.repository, **values)

    def set_role(self, person, role):
        set_role(self.user(person), self.team.name, role)

    def add_rule(self, name, senior=None):
        action, condition = RULES[name]
        with log.atomic():
            rule = Rule.objects.filter(name=name).first()
            if rule is None:
                save_valid(rule := Rule(team=self.team, name=name, action=action, condition=condition))
        if senior:
            switch_rule(actor=self.user(senior), rule_id=rule.pk, version=rule.version)

    @log.atomic()
    def remove_rule(self, name):
        Rule.objects.get(name=name).delete()

    def rules_switched_off(self):
        return set(Rule.objects.filter(name__in=EXEMPTIONS, switched_on_by=None).values_list("name", flat=True))

    def set_paused(self, is_paused):
        call_command("posting", "pause" if is_paused else "resume", stdout=io.StringIO())

    def back_up(self):
        with connection.cursor() as cursor:
            tables = connection.introspection.table_names()
            copies = (f'CREATE TABLE backup."{table}" AS TABLE "{table}"' for table in tables)
            cursor.execute("; ".join(["DROP SCHEMA IF EXISTS backup CASCADE", "CREATE SCHEMA backup", *copies]))

    def restore(self):
        with transaction.atomic(), connection.cursor() as cursor:
            tables = connection.introspection.table_names()
            copies = (f'DELETE FROM "{name}"; INSERT INTO "{name}" TABLE backup."{name}"' for name in tables)
            cursor.execute("; ".join(["SET LOCAL session_replication_role = replica", *copies]))
            cursor.execute("SET CONSTRAINTS ALL IMMEDIATE; DROP SCHEMA backup CASCADE")
        self.jobs.clear()
        after_restore()


def _draft(proposal):
    details = proposal.details
    place = details.get("path"), details.get("line")
    return Draft(str(proposal.pk), str(proposal.kind), proposal.draft.body, details.get("severity", ""), *place)


def _choice(draft, answer):
    if draft.kind == "question":
        return Choice(draft.id, "respond", message="Yes.")
    if draft.kind == "verdict":
        return Choice(draft.id, "reject")
    if answer == "edit":
        return Choice(draft.id, "edit", args={"body": f"{draft.words} Please."})
    if answer == "send back":
        return Choice(draft.id, "reject", message="Look again.", redraft=True)
    return Choice(draft.id, answer)
