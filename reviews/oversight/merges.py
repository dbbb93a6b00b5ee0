"""Lists, counts and exports the merges on record, with the exceptions first."""

import codecs
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django import forms
from django.db.models import Count, Q, QuerySet
from django.http import StreamingHttpResponse
from django.utils import timezone

from reviews.approvals.models import VERDICT_TOOL, Decision, DecisionType, Kind
from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.errors import Invalid
from reviews.gate.merges import merge_facts
from reviews.gate.models import Override
from reviews.gate.state import CLOCK_STEP
from reviews.hosts.protocol import Verdict
from reviews.oversight import exports, history
from reviews.oversight.filters import AnyCaseChoiceField, DatedFilters
from reviews.oversight.reading import Reading, read
from reviews.pulls.models import Merge, Review

EXCEPTIONS = "exceptions"
OUTCOME_CHOICES = [("", "Any outcome"), (EXCEPTIONS, "Any exception"), *Merge.Outcome.choices]
COLUMNS = [
    *("repository", "pull request", "title", "outcome", "exception", "merged at (UTC)", "local time", "time zone"),
    *("merged by", "author", "base", "head commit", "merge commit", "decided by", "reason", "review", "entry", "url"),
    *("warning", "approved by", "exempted by", "contributors checked", "note"),
]


@dataclass(frozen=True)
class MergeRow:
    """A merge, with what the log and the decisions add to it."""

    merge: Merge
    reading: Reading | None
    decided_by: list[str]  # Who had decided its review by then, or who let it through.
    approved_by: list[str]
    override: Override | None

    @property
    def contributors_checked(self) -> bool:
        return self.merge.approved_by is not None

    @property
    def exempted_by(self) -> str | None:
        return (self.reading and self.reading.exempted_by) or None

    @property
    def note(self) -> str | None:
        return (self.reading and self.reading.note) or None

    @property
    def reason(self) -> str:
        """Returns the senior's reason, or else the gate's wording at the time of the merge."""
        if self.override:
            return self.override.reason.body
        return self.reading.gate_wording if self.reading else ""

    @property
    def warning(self) -> str:
        if self.reading is None:
            return "The log has no entry for this merge."
        stored = log.as_logged(merge_facts(self.merge))
        if wrong := [name for name, value in stored.items() if self.reading.entry.facts.get(name) != value]:
            return f"It differs from its entry in the log: {', '.join(wrong)}."
        return self.reading.warning


class MergeFilters(DatedFilters):
    repository = forms.CharField(max_length=500, help_text="A present or former name.")
    team = forms.CharField(max_length=200, help_text="The team that has the repository now.")
    merged_by = forms.CharField(max_length=300, help_text="A host login.")
    outcome = AnyCaseChoiceField(choices=OUTCOME_CHOICES, help_text=f"One outcome, or {EXCEPTIONS}.")

    def merges(self) -> QuerySet[Merge]:
        """Returns the matching merges: the exceptions first, and the newest first within each half."""
        wanted, where = self.wanted(), Q()
        for kind, column in (("repository", "repository"), ("team", "repository__team")):
            if wanted[kind]:
                where &= Q(**{f"{column}__in": history.ids_named(kind, wanted[kind])})
        if wanted["merged_by"]:
            where &= Q(merged_by__iexact=wanted["merged_by"].removeprefix("@"))
        if wanted["outcome"] == EXCEPTIONS:
            where &= ~Q(outcome__in=Merge.REGULAR)
        elif wanted["outcome"]:
            where &= Q(outcome=wanted["outcome"])
        if wanted["since"]:
            where &= Q(merged_at__gte=wanted["since"][0])
        if wanted["until"]:
            where &= Q(merged_at__lt=wanted["until"][1])
        merges = Merge.objects.filter(where).select_related("repository", "pull").defer("pull__description")
        return merges.alias(is_regular=Q(outcome__in=Merge.REGULAR)).order_by("is_regular", "-merged_at", "-pk")

    def page(self, size: int, after: int | None = None) -> tuple[list[MergeRow], int | None]:
        """Returns the merges that follow the one with the id `after`, and the `after` of the next page, if any."""
        merges = self.merges()
        if after is not None:
            last = Merge.objects.filter(pk=after).first()
            if last is None:
                raise Invalid("`after` is not the id of a merge.")
            older = Q(merged_at__lt=last.merged_at) | Q(merged_at=last.merged_at, pk__lt=last.pk)
            merges = merges.filter(Q(is_regular=True) | older if last.is_exception else Q(is_regular=True) & older)
        found = list(merges[: size + 1])
        return rows_for(found[:size]), found[size - 1].pk if len(found) > size else None


def rows_for(merges: Sequence[Merge]) -> list[MergeRow]:
    """Looks up the merges' entries, decisions and overrides, in a fixed number of queries."""
    entries = Entry.objects.filter(
        type=Event.PULL_MERGED,
        repository_id__in={merge.repository_id for merge in merges},
        pull__in={merge.number for merge in merges},
    )
    readings = {each.entry.facts.get("id"): each for each in read(entries.defer("words"))}
    decisions = defaultdict(list)
    by_people = Decision.objects.exclude(user=None).exclude(type=DecisionType.RESPOND).order_by("created_at")
    by_people = by_people.exclude(proposal__approval__kind=Kind.REPLY)  # Answering a reply decides nothing of a review.
    for thread, name, time in by_people.filter(
        proposal__approval__thread__in=[str(merge.review_id) for merge in merges if merge.review_id]
    ).values_list("proposal__approval__thread", "decided_by", "created_at"):
        decisions[thread].append((name, time))
    approvers = _approvers_of_old(merges, readings)
    overrides = defaultdict(list)
    let_through = [merge.pull_id for merge in merges if merge.outcome == Merge.Outcome.OVERRIDDEN]
    for each in Override.objects.filter(pull__in=let_through).select_related("reason").order_by("-created_at"):
        overrides[each.pull_id, each.head_sha].append(each)

    def row(merge: Merge) -> MergeRow:
        until = merge.merged_at + CLOCK_STEP
        override = next((x for x in overrides[merge.pull_id, merge.head_sha] if x.created_at <= until), None)
        names = [name for name, time in decisions[str(merge.review_id)] if time <= until]
        decided_by = [override.decided_by] if override else list(dict.fromkeys(names))
        approved_by = approvers.get(merge.pk, merge.approved_by or [])
        return MergeRow(merge, readings.get(merge.pk), decided_by, approved_by, override)

    return [row(merge) for merge in merges]


def _approvers_of_old(merges: Sequence[Merge], readings: Mapping[Any, Reading]) -> dict[int, list[str]]:
    """Version 0.2 stored no approvers with a merge, so they are read from the verdicts on its head."""
    old = {
        (merge.pull_id, merge.head_sha, merge.base): merge
        for merge in merges
        if merge.approved_by is None
        and merge.outcome == Merge.Outcome.SIGNED
        and merge.pk in readings
        and readings[merge.pk].entry.facts.get("reason") != "decided"
    }
    reviews = Review.objects.filter(pull__in={merge.pull_id for merge in old.values()}, is_after_merge=False)
    by_thread = {
        str(key): old[pull, head, base]
        for key, pull, head, base in reviews.values_list("pk", "pull", "head_sha", "base_ref")
        if (pull, head, base) in old
    }
    verdicts = Decision.objects.filter(
        type=DecisionType.APPROVE, proposal__tool=VERDICT_TOOL, proposal__approval__thread__in=by_thread
    ).select_related("proposal__approval")
    names: dict[int, dict[str, None]] = defaultdict(dict)
    for each in verdicts.order_by("created_at"):
        merge = by_thread[each.proposal.approval.thread]
        if each.created_at > merge.merged_at + CLOCK_STEP:
            continue
        if each.proposal.details.get("verdict") == Verdict.APPROVE:
            names[merge.pk][each.decided_by] = None
        elif each.proposal.details.get("verdict") == Verdict.REQUEST_CHANGES:
            names[merge.pk].clear()
    return {key: list(each) for key, each in names.items()}


def count_by_repository(merges: QuerySet[Merge]) -> dict[str, Counter[str]]:
    """Counts each outcome for each repository, in order of name."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for name, outcome, count in merges.values_list("repository__name", "outcome").annotate(Count("pk")).order_by():
        counts[name][outcome] = count
    return dict(sorted(counts.items(), key=lambda item: item[0].casefold()))


def download(filters: MergeFilters) -> StreamingHttpResponse:
    """Logs the export, and streams the matching merges as CSV."""
    ids = list(filters.merges().values_list("pk", flat=True))
    log.record(Event.EXPORTED, format="merges.csv", filters=filters.given, merges=len(ids), time_zone=str(filters.zone))
    name = f"merges-{timezone.now():%Y%m%d-%H%M%S}.csv"
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    return StreamingHttpResponse(_csv(filters, iter(ids)), content_type=exports.CONTENT_TYPES["csv"], headers=headers)


def _csv(filters: MergeFilters, ids: Iterator[int]) -> Iterator[bytes]:
    yield codecs.BOM_UTF8 + exports.as_csv([COLUMNS])
    merges = filters.merges()
    while batch := list(islice(ids, exports.BATCH)):
        yield exports.as_csv(_cells(row, filters) for row in rows_for(list(merges.filter(pk__in=batch))))


def _cells(row: MergeRow, filters: MergeFilters) -> list[object]:
    merge = row.merge
    times = (f"{time:%Y-%m-%d %H:%M:%S}" for time in (merge.merged_at, merge.merged_at.astimezone(filters.zone)))
    return [
        *(merge.repository.name, merge.number, merge.title, merge.outcome, "yes" if merge.is_exception else "no"),
        *(*times, filters.zone, merge.merged_by, merge.author, merge.base, merge.head_sha, merge.merge_sha),
        *(", ".join(row.decided_by), row.reason, merge.review_id, row.reading and row.reading.entry.seq, merge.url),
        *(row.warning, ", ".join(row.approved_by), row.exempted_by, "yes" if row.contributors_checked else "no"),
        row.note,
    ]
