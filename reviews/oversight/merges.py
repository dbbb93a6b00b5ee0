"""Lists and counts the merges on record, and what reached a branch without one."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django import forms
from django.db.models import Case, Count, Exists, F, OuterRef, Q, QuerySet, Subquery, Value, When

from reviews.approvals.models import VERDICT_TOOL, Decision, DecisionType, Kind
from reviews.audit import log
from reviews.audit.events import Event
from reviews.audit.models import Entry
from reviews.errors import Invalid
from reviews.gate.merges import merge_facts
from reviews.gate.models import Override
from reviews.gate.state import CLOCK_STEP
from reviews.hosts.protocol import Verdict
from reviews.oversight import history, merge_words
from reviews.oversight.filters import AnyCaseChoiceField, DatedFilters
from reviews.oversight.reading import Reading, read
from reviews.pulls.models import Merge, Review
from reviews.releases.models import ALTERED, DIRECT_PUSH, OUTCOMES, LandedCommit, Landing
from reviews.repositories.models import Repository

EXCEPTIONS, OPEN, CLOSED, FORCE_PUSH = "exceptions", "open", "closed", "force_push"
MERGE_OUTCOMES = {each: OUTCOMES[each] for each in (*Merge.Outcome.values, ALTERED)}
OUTCOME_CHOICES = [
    *(("", "Any outcome"), (EXCEPTIONS, "Any exception"), (OPEN, "Open exception"), (CLOSED, "Closed exception")),
    *MERGE_OUTCOMES.items(),
    *((DIRECT_PUSH, OUTCOMES[DIRECT_PUSH]), (FORCE_PUSH, "Force-push")),
]
_LANDINGS_WITH = {
    "": Q(),
    EXCEPTIONS: Q(is_exception=True),
    OPEN: Q(is_exception=True, closure=None),
    CLOSED: Q(closure__isnull=False),
}


@dataclass(frozen=True)
class PassedOver:
    """A request for changes that stood at a merge."""

    by: str
    review: str
    pull: int
    entry: Entry | None  # That of the decision.


@dataclass(frozen=True)
class MergeRow:
    """A merge, with what the log and the decisions add to it."""

    merge: Merge
    reading: Reading | None
    decided_by: list[str]  # Who had decided its review by then, or who let it through.
    approved_by: list[str]  # Nobody approved what an altered merge brought.
    override: Override | None
    landing: Landing | None  # None until the record of its branch reaches it, or if that branch has none.
    passed_over: list[PassedOver]

    @property
    def is_altered(self) -> bool:
        return self.landing is not None and self.landing.outcome == ALTERED

    @property
    def outcome(self) -> str:
        return ALTERED if self.is_altered else self.merge.outcome

    @property
    def outcome_label(self) -> str:
        return OUTCOMES[self.outcome]

    @property
    def review_outcome(self) -> str:
        """For programs that know only a merge's own outcomes. What an altered merge brought was not reviewed."""
        return Merge.Outcome.NOT_REVIEWED if self.is_altered and not self.merge.is_exception else self.merge.outcome

    @property
    def is_exception(self) -> bool:
        return self.outcome not in Merge.REGULAR

    @property
    def contributors_checked(self) -> bool:
        return self.merge.approved_by is not None

    @property
    def exempted_by(self) -> str | None:
        return (not self.is_altered and self.reading and self.reading.exempted_by) or None

    @property
    def note(self) -> str | None:
        return (not self.is_altered and self.reading and self.reading.note) or None

    @property
    def reason(self) -> str:
        """Returns the senior's reason, or else the gate's wording at the time of the merge."""
        if self.is_altered:
            return merge_words.ALTERED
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
    outcome = AnyCaseChoiceField(
        choices=OUTCOME_CHOICES, help_text=f"One outcome, or {ALTERED}, {EXCEPTIONS}, {OPEN} or {CLOSED}."
    )

    @cached_property
    def _ids(self) -> dict[str, list[int]]:
        wanted = self.wanted()
        return {kind: history.ids_named(kind, wanted[kind]) for kind in ("repository", "team") if wanted[kind]}

    @property
    def unknown_names(self) -> list[str]:
        """A sentence for each name that nothing has ever had."""
        return [f"The log knows of no {kind} named “{self.given[kind]}”." for kind, ids in self._ids.items() if not ids]

    def repositories(self) -> QuerySet[Repository]:
        columns = {"repository": "pk__in", "team": "team__in"}
        return Repository.objects.filter(**{columns[kind]: ids for kind, ids in self._ids.items()})

    @property
    def _login(self) -> str:
        return self.wanted()["merged_by"].removeprefix("@")

    def _where(self, time: str, person: str = "") -> Q:
        """Every filter but the outcome, for a table with these columns."""
        wanted = self.wanted()
        where = Q(repository_id__in=self.repositories().values("pk")) if self._ids else Q()
        if person and self._login:
            where &= Q(**{f"{person}__iexact": self._login})
        if wanted["since"]:
            where &= Q(**{f"{time}__gte": wanted["since"][0]})
        if wanted["until"]:
            where &= Q(**{f"{time}__lt": wanted["until"][1]})
        return where

    def merges(self) -> QuerySet[Merge]:
        """Returns the matching merges: the exceptions first, and the newest first within each half."""
        outcome, landings = self.wanted()["outcome"], Landing.objects.filter(merge=OuterRef("pk"))
        altered = Landing.objects.filter(is_exception=True, outcome=ALTERED).values("merge")
        merges = Merge.objects.filter(self._where("merged_at", "merged_by"))
        merges = merges.annotate(landed=Case(When(pk__in=altered, then=Value(ALTERED)), default=F("outcome")))
        merges = merges.alias(is_regular=Q(landed__in=Merge.REGULAR))
        if outcome == EXCEPTIONS:
            merges = merges.filter(is_regular=False)
        elif outcome in (OPEN, CLOSED):
            merges = merges.filter(Exists(landings.filter(_LANDINGS_WITH[outcome])))
        elif outcome:
            merges = merges.filter(landed=outcome)
        merges = merges.select_related("repository", "pull").defer("pull__description")
        return merges.order_by("is_regular", "-merged_at", "-pk")

    def _direct_pushes(self) -> QuerySet[Landing]:
        """A push is dated by when it was recorded, since a commit can claim any time."""
        outcome = self.wanted()["outcome"]
        where = self._where("recorded_at", "pushed_by") & _LANDINGS_WITH.get(outcome, Q(outcome=outcome))
        return Landing.objects.filter(where, is_exception=True, outcome=DIRECT_PUSH)

    def direct_pushes(self) -> QuerySet[Landing]:
        """Those that are open first, the oldest of them at the top, and then the newest first."""
        commits = LandedCommit.objects.filter(landing=OuterRef("pk"))
        pushes = self._direct_pushes().select_related("repository", "pull", "closure__reason")
        count = Subquery(commits.values("landing").annotate(count=Count("pk")).values("count"))
        open_since = Case(When(closure=None, then=F("recorded_at")))
        pushes = pushes.defer("pull__description").annotate(commit_count=count)
        return pushes.order_by(open_since.asc(nulls_last=True), "-recorded_at", "-pk")

    def exceptions_to_close(self) -> QuerySet[Landing]:
        """Those of the matching merges and direct pushes, open or closed."""
        of_merges = Q(merge__in=self.merges().order_by().values("pk"))
        return Landing.objects.filter(of_merges | Q(pk__in=self._direct_pushes().values("pk")), is_exception=True)

    def force_pushes(self) -> list[Reading]:
        """Newest first."""
        if self.wanted()["outcome"] not in ("", EXCEPTIONS, FORCE_PUSH):
            return []
        entries = Entry.objects.filter(self._where("time"), type=Event.BRANCH_FORCE_PUSHED).defer("words")
        login = self._login.casefold()
        found = read(entries.order_by("-seq"))
        return [each for each in found if login in ("", str(each.entry.facts.get("pushed_by")).casefold())]

    def page(self, size: int, after: int | None = None) -> tuple[list[MergeRow], int | None]:
        """Returns the merges that follow the one with the id `after`, and the `after` of the next page, if any."""
        merges = self.merges()
        if after is not None:
            last = Merge.objects.filter(pk=after).first()
            if last is None:
                raise Invalid("`after` is not the id of a merge.")
            older = Q(merged_at__lt=last.merged_at) | Q(merged_at=last.merged_at, pk__lt=last.pk)
            is_exception = last.is_exception or last.landings.filter(outcome=ALTERED).exists()
            merges = merges.filter(Q(is_regular=True) | older if is_exception else Q(is_regular=True) & older)
        found = list(merges[: size + 1])
        return rows_for(found[:size]), found[size - 1].pk if len(found) > size else None


def rows_for(merges: Sequence[Merge]) -> list[MergeRow]:
    """Looks up the merges' entries, decisions, overrides and landings, in a fixed number of queries."""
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
    # An altered one comes last, and so is the one that is kept.
    landed = Landing.objects.filter(merge__in=merges).select_related("closure__reason")
    landings = {each.merge_id: each for each in sorted(landed, key=lambda each: each.outcome == ALTERED)}
    passed_over = _passed_over(readings)

    def row(merge: Merge) -> MergeRow:
        until = merge.merged_at + CLOCK_STEP
        override = next((x for x in overrides[merge.pull_id, merge.head_sha] if x.created_at <= until), None)
        names = [name for name, time in decisions[str(merge.review_id)] if time <= until]
        decided_by = [override.decided_by] if override else list(dict.fromkeys(names))
        landing = landings.get(merge.pk)
        is_altered = landing and landing.outcome == ALTERED
        approved_by = [] if is_altered else approvers.get(merge.pk, merge.approved_by or [])
        reading, requests = readings.get(merge.pk), passed_over.get(merge.pk, [])
        return MergeRow(merge, reading, decided_by, approved_by, None if is_altered else override, landing, requests)

    return [row(merge) for merge in merges]


def _passed_over(readings: Mapping[Any, Reading]) -> dict[Any, list[PassedOver]]:
    stated = {key: each.entry.facts.get("passed_over", []) for key, each in readings.items() if not each.warning}
    reviews = {one["review"] for each in stated.values() for one in each}
    entries = {
        decision["id"]: reading.entry
        for reading in (read(Entry.objects.filter(type=Event.APPROVAL_DECIDED, review__in=reviews)) if reviews else ())
        for decision in reading.entry.facts.get("decisions", [])
    }
    return {
        key: [PassedOver(one["by"], one["review"], one["pull"], entries.get(one["decision"])) for one in each]
        for key, each in stated.items()
    }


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


def count_by_repository(merges: QuerySet[Any]) -> dict[str, Counter[str]]:
    """Counts each outcome of `MergeFilters.merges` for each repository, in order of name."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for name, outcome, count in merges.values_list("repository__name", "landed").annotate(Count("pk")).order_by():
        counts[name][outcome] = count
    return dict(sorted(counts.items(), key=lambda item: item[0].casefold()))
