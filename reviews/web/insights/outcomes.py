"""Counts what became of the posted findings, and the drafts that never got that far."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

from django.db.models import Case, Count, Exists, OuterRef, Q, Value, When
from django.db.models.fields.json import KeyTextTransform

from agent.contract import COMMENT_TOOL
from reviews.approvals.models import Decision, DecisionType
from reviews.pulls.models import Merge
from reviews.threads.models import PostedFinding
from reviews.web.insights.scope import Scope

State = PostedFinding.State
K = TypeVar("K", bound=Hashable)

# A posted finding has exactly one of these.
OUTCOMES = {
    "fixed": "Fixed",
    "dropped": "Dropped",
    "merged_open": "Merged open",
    "closed": "Closed unmerged",
    "open": "Still open",
}
SHARES = OUTCOMES | {"disputed": "Disputed"}
COLUMNS = {"posted": "Posted"} | SHARES | {"rejected": "Rejected drafts"}


class Key(NamedTuple):
    repository_id: int
    source: str
    rule: str
    severity: str


Outcomes = dict[Key, Counter[str]]  # The counts are named as in COLUMNS.


def outcomes_for(scope: Scope) -> Outcomes:
    outcomes: Outcomes = defaultdict(Counter)
    _count_posted(scope, outcomes)
    _count_rejected(scope, outcomes)
    return dict(outcomes)


def grouped(outcomes: Outcomes, by: Callable[[Key], K]) -> dict[K, Counter[str]]:
    """Adds up the counts, with the busiest group first."""
    groups: dict[K, Counter[str]] = defaultdict(Counter)
    for key, counts in sorted(outcomes.items()):
        groups[by(key)].update(counts)
    return dict(sorted(groups.items(), key=lambda group: -group[1]["posted"] - group[1]["rejected"]))


def _count_posted(scope: Scope, outcomes: Outcomes) -> None:
    # In local git a pair of branches can be merged, and then be open again.
    merged_since = Merge.objects.filter(pull=OuterRef("pull"), merged_at__gte=OuterRef("posted_at"))
    outcome = Case(
        When(state=State.FIXED, then=Value("fixed")),
        When(state=State.DROPPED, then=Value("dropped")),
        When(Q(pull__state="merged") | Exists(merged_since), then=Value("merged_open")),
        When(pull__state="closed", then=Value("closed")),
        default=Value("open"),
    )
    posted = PostedFinding.objects.filter(pull__repository__in=scope.repositories(), posted_at__gte=scope.weeks[0])
    if scope.source:
        posted = posted.filter(source=scope.source)
    rows = posted.order_by().values_list("pull__repository", "source", "rule", "severity", "was_disputed", outcome)
    for *key, was_disputed, name, count in rows.annotate(Count("pk")):
        outcomes[Key(*key)].update({"posted": count, name: count, "disputed": count * was_disputed})


def _count_rejected(scope: Scope, outcomes: Outcomes) -> None:
    rejections = Decision.objects.filter(
        scope.proposals("proposal__"),
        type=DecisionType.REJECT,
        redraft=False,
        user__isnull=False,
        proposal__tool=COMMENT_TOOL,
        proposal__approval__agent=None,
    )
    rows = rejections.order_by().values_list(
        KeyTextTransform("repository_id", "proposal__approval__context"),
        "proposal__source",
        KeyTextTransform("category", "proposal__details"),
        KeyTextTransform("severity", "proposal__details"),
    )
    for repository_id, source, rule, severity, count in rows.annotate(Count("pk")):
        outcomes[Key(int(repository_id), source, rule or "", severity or "")]["rejected"] += count
