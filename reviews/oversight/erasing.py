"""Erases a leaked secret wherever we hold it, and keeps it out of later imports.

The secret goes into no URL, queue or log, and neither does its hash.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.apps import apps
from django.contrib.postgres.fields import ArrayField
from django.db import connection, models
from django.db.models import Q, QuerySet

from reviews.approvals.models import Approval, Decision, Proposal
from reviews.approvals.settling import close_pending
from reviews.audit import log, origin
from reviews.audit.erased import erased_secrets, is_lost, sealed_fingerprints, wait_for_importers
from reviews.audit.events import Event
from reviews.audit.models import ERASED, Entry, Erasure, Mention, Text
from reviews.audit.texts import store_text
from reviews.errors import NotFound
from reviews.hosts.registry import kinds_with
from reviews.oversight import posted_secrets
from reviews.oversight.access import require_acting_admin
from reviews.oversight.secret import MOST_LISTED, Match, Secret, find_matches
from reviews.pulls.models import DiffFile, HeldFinding, PullRequest, Review, StoredPatch, Upload
from reviews.releases.models import Record, RecordedBranch
from reviews.repositories.mirrors import cache, mirrored_repositories
from reviews.repositories.models import Lesson
from reviews.reviewing.retention import purge

CAUSE = "An admin erased text that it held."
TEXTS, DIFFS, AGENT_STATE = "drafts, edits, reasons and findings", "stored diffs", "the agent's saved state"
BRANCHES = "names of head branches"
_IS_HOSTED = Q(repository__kind__in=kinds_with("pull_requests"))  # A local branch is found by its name alone.
# Here only the secret is replaced, and the text around it stays.
REDACTED = {
    "pulls.PullRequest": ["title", "description"],
    "pulls.Review": ["note", "error", "checks", "search_gap", "account", "issues"],
    "pulls.Revision": ["commit_log"],
    "pulls.Comparison": ["changed", "gap"],
    "pulls.DiffFile": ["gap", "reason"],
    "pulls.HeldFinding": ["reason"],
    "pulls.Answer": ["note"],
    "pulls.Consultation": ["place", "error"],
    "pulls.Lesson": ["text"],
    "pulls.MutedRule": ["reason"],
    "pulls.Repository": ["instructions", "ignore", "deep_paths", "poll_error"],
    "pulls.CredentialFault": ["problem"],
    "pulls.TeamDefaults": ["instructions", "ignore", "deep_paths"],
    "pulls.BaseFiles": ["settings_text", "owners_faults"],
    "releases.Record": ["error", "protection_error"],
    "releases.RecordedBranch": ["advice"],
    "outside.Claim": ["progress"],
    "approvals.Approval": ["title", "context"],
}
PLACES = {Entry: "signed log entries", Record: "records of repositories", RecordedBranch: "recorded branches"}
IN_AGENT_STATE = """
SELECT thread_id FROM checkpoints WHERE strpos(checkpoint::text || metadata::text, %(text)s) > 0
UNION SELECT thread_id FROM checkpoint_blobs WHERE position(%(bytes)s IN blob) > 0
UNION SELECT thread_id FROM checkpoint_writes WHERE position(%(bytes)s IN blob) > 0
"""


@dataclass(frozen=True)
class Post:
    pull: str
    url: str  # Empty for a git note.
    commit: str


@dataclass
class Report:
    places: dict[str, int] = field(default_factory=dict)
    beyond_reach: dict[str, int] = field(default_factory=dict)  # Such as a file's name in a signed entry.
    to_cancel: int = 0
    posts: list[str] = field(default_factory=list)  # Pages on the code host that may show it.
    posted: list[Post] = field(default_factory=list)  # Our own posts that were signed with the secret in them.
    mirrors: list[str] = field(default_factory=mirrored_repositories)  # Their files are not searched or erased.
    affected: int = 0  # Reviews, outside agents' requests and lessons.
    matches: list[Match] = field(default_factory=list, compare=False)  # The first of those, in a survey only.


class _Traces:
    def __init__(self, secret: Secret) -> None:
        self.texts = list(secret.held_by(Text, "content").values_list("pk", flat=True))
        self.patches = list(secret.held_by(StoredPatch, "text").values_list("pk", flat=True))
        self.diffs = list(DiffFile.objects.filter(stored__in=self.patches).values_list("review_id", flat=True))
        self.states = _threads_holding(secret)
        self.rows = {
            model: list(secret.held_by(model, *columns).values_list("pk", flat=True)) for model, columns in _redacted()
        }
        self.branches = list(_branches(secret).filter(_IS_HOSTED).values_list("pk", "head_ref"))
        cited = Entry.objects.filter(seq__in=Mention.objects.filter(text__in=self.texts).values("seq"))
        noted = Proposal.objects.filter(Q(note__in=self.texts) | Q(citations__in=self.texts))
        uploads = Upload.objects.filter(content__in=self.texts)
        self.threads = {
            *cited.exclude(review=None).values_list("review", flat=True),
            *noted.values_list("approval__thread", flat=True),
            *Approval.objects.filter(pk__in=self.rows[Approval]).values_list("thread", flat=True),
            *map(str, HeldFinding.objects.filter(content__in=self.texts).values_list("review_id", flat=True)),
            *map(str, secret.held_by(Review, "issues").values_list("pk", flat=True)),
            *map(str, self.diffs),
            *self.states,
        }
        self.reviews = Review.objects.select_related("pull__repository__team").filter(
            Q(pk__in=list(_uuids(self.threads)))
            | Q(pull__in=self.rows[PullRequest])
            | Q(head_sha__in=uploads.values("commit"), pull__repository__in=uploads.values("repository"))
        )

    def report(self) -> Report:
        places = {TEXTS: len(self.texts), DIFFS: len(self.diffs), AGENT_STATE: len(self.states)}
        places[BRANCHES] = len(self.branches)
        places |= {_place(model): len(keys) for model, keys in self.rows.items()}
        live = {str(review.pk) for review in self.reviews if review.is_under_way}
        live |= set(self.approvals().filter(status=Approval.Status.PENDING).values_list("thread", flat=True))
        posts = {review.posted_url or review.pull.url for review in self.reviews}
        return Report(
            {name: n for name, n in places.items() if n},
            to_cancel=len(live),
            posts=sorted(posts - {""}),
            posted=[Post(str(each.pull), each.posted_url, each.head_sha) for each in self.posted()],
            affected=len(self.reviews) + self.requests().count() + len(self.rows[Lesson]),
        )

    def signatures(self) -> QuerySet[Decision]:
        """Finds the decisions that signed a text with the secret in it, in a review that the host may have."""
        sent = [str(each.pk) for each in self.reviews if each.post_attempted or each.status == Review.Status.POSTED]
        return Decision.objects.filter(final__in=self.texts, proposal__approval__thread__in=sent)

    def posted(self) -> list[Review]:
        threads = set(self.signatures().values_list("proposal__approval__thread", flat=True))
        return sorted((each for each in self.reviews if str(each.pk) in threads), key=lambda each: each.created_at)

    def requests(self) -> QuerySet[Approval]:
        return self.approvals().exclude(agent=None).select_related("agent", "team").order_by("-created_at")

    def approvals(self) -> QuerySet[Approval]:
        return Approval.objects.filter(thread__in=self.threads)


def _redacted() -> Iterator[tuple[type[models.Model], list[str]]]:
    return ((apps.get_model(label), columns) for label, columns in REDACTED.items())


def _place(model: type[models.Model]) -> str:
    return PLACES.get(model) or str(model._meta.verbose_name_plural)


def _branches(secret: Secret) -> QuerySet[PullRequest]:
    return secret.held_by(PullRequest, "head_ref")


def _uuids(threads: set[str | None]) -> Iterator[UUID]:
    for thread in filter(None, threads):
        with suppress(ValueError):
            yield UUID(thread)


def _threads_holding(secret: Secret) -> set[str]:
    found: set[str] = set()
    with connection.cursor() as cursor:
        for spelling in secret.spellings:
            cursor.execute(IN_AGENT_STATE, {"text": spelling, "bytes": spelling.encode()})
            found.update(thread for (thread,) in cursor.fetchall())
    return found


def _elsewhere(secret: Secret, *, skip_erasable: bool) -> dict[str, int]:
    """Reads every other column of every table, so that a place nobody listed is reported rather than missed."""
    erasable: dict[Any, list[str]] = {**dict(_redacted()), Text: ["content"], StoredPatch: ["text"]}
    found = {}
    for model in apps.get_models():
        kinds = models.CharField | models.TextField | models.JSONField | ArrayField
        columns = {one.name for one in model._meta.concrete_fields if isinstance(one, kinds)}
        columns -= set(erasable.get(model, ())) if skip_erasable else set()
        if model is PullRequest:
            columns.remove("head_ref")
        if columns and (count := secret.held_by(model, *columns).count()):
            found[_place(model)] = count
    if count := _branches(secret).exclude(_IS_HOSTED).count():
        found["names of local branches"] = count
    return found


def survey(secret: Secret) -> Report:
    """Reports what `erase` would do, and changes nothing."""
    require_acting_admin()
    traces = _Traces(secret)
    report = traces.report()
    report.matches = find_matches(
        secret,
        traces.texts,
        traces.reviews.order_by("-created_at")[:MOST_LISTED],
        traces.requests()[:MOST_LISTED],
        Lesson.objects.filter(pk__in=traces.rows[Lesson])[:MOST_LISTED],
    )
    report.beyond_reach = _elsewhere(secret, skip_erasable=True)
    return report


def erase(secret: Secret, reason: str = "") -> Report:
    """Erases the secret, cancels the unfinished work that holds it, keeps it out from now on, and logs all that."""
    keep_out(secret)
    cache().evict(made_before=time.time())  # Other machines follow at their next clean-up.
    with log.atomic():
        require_acting_admin()
        traces = _Traces(secret)
        report = traces.report()
        if report.places:
            _erase(secret, traces, report, reason)
    report.beyond_reach = _elsewhere(secret, skip_erasable=False)
    return report


def _erase(secret: Secret, traces: _Traces, report: Report, reason: str) -> None:
    posted_secrets.remember(secret, Text.objects.filter(pk__in=traces.signatures().values("final")))
    for about in [each.about for each in traces.reviews] + [each.about for each in traces.requests()]:
        log.record(Event.REVIEW_TEXT_ERASED, about=about)
    holding = traces.states | set(map(str, traces.diffs))
    for review in traces.reviews.order_by("pk"):
        if review.is_under_way or review.status == Review.Status.FAILED or str(review.pk) in holding:
            purge(review, CAUSE)
    # A follow-up may have come to share a patch before its repository was locked above.
    for review in Review.objects.filter(files__stored__in=traces.patches).distinct():
        purge(review, CAUSE)
    close_pending(traces.approvals(), Approval.Status.CANCELLED, CAUSE)
    for model, columns in _redacted():
        for key, *values in model._base_manager.filter(pk__in=traces.rows[model]).values_list("pk", *columns):
            clean = {
                name: _fitted(model, name, secret.removed_from(old))
                for name, old in zip(columns, values, strict=True)
                if old
            }
            model._base_manager.filter(pk=key).update(**clean)
    for key, name in traces.branches:
        PullRequest.objects.filter(pk=key).update(head_ref=secret.removed_from(name))
    # Looked for afresh: the log has just kept the "before" of any setting that was changed above.
    erased = list(secret.held_by(Text, "content").values_list("pk", flat=True))
    Text.objects.filter(pk__in=erased).update(salt=None, content=None, words=None)
    why = secret.removed_from(reason.strip())
    log.record(
        Event.ERASED,
        erased=erased,
        places=report.places,
        cancelled=report.to_cancel,
        reason=store_text(why) if why else None,
    )


def _fitted(model: type[models.Model], column: str, value: Any) -> Any:
    stored = model._meta.get_field(column)
    return value[: stored.max_length] if isinstance(stored, models.CharField) else value


def keep_out(secret: Secret) -> None:
    """Once this returns, no import stores the secret, and every import that did has committed."""
    with log.atomic():
        require_acting_admin()
        pulls = secret.held_by(PullRequest, "title", "description").values_list("title", "description")
        spellings = {*secret.spellings, *(cut for texts in pulls for text in texts for cut in secret.cuts_in(text))}
        known = erased_secrets()
        if any(known.removed_from(each) != ERASED for each in spellings):
            actor = origin.current().who()
            erasure = Erasure.objects.create(
                sealed=sealed_fingerprints(spellings), erased_by=actor.name if actor else ""
            )
            log.record(Event.ERASURE_KEPT, erasure=erasure.pk)
    wait_for_importers()


def kept_out() -> list[tuple[Erasure, bool]]:
    """Each erasure, newest first, with whether its secret is no longer recognised."""
    return [(each, is_lost(each)) for each in Erasure.objects.reverse()]


@log.atomic()
def drop_kept_out(erasure_id: int) -> None:
    require_acting_admin()
    if not Erasure.objects.filter(pk=erasure_id).delete()[0]:
        raise NotFound("That secret has already been dropped.")
    log.record(Event.ERASURE_DROPPED, erasure=erasure_id)
