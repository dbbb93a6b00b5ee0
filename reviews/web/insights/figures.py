"""Counts the figures in PostgreSQL, in one pass over each table."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from django.db import connection, transaction
from django.db.models import Case, Count, F, FloatField, Func, IntegerField, Q, Sum, Value, When
from django.db.models.expressions import Combinable
from django.db.models.fields.json import KeyTextTransform

from agent.contract import MODEL_SOURCE
from reviews.approvals.models import LEAD_SOURCE, Approval, Decision, DecisionType, Kind, Proposal
from reviews.pulls.rounds import PORTAL_SOURCE
from reviews.web.insights.scope import Scope

# The planner expects nearly as many groups as rows. It would sort them all on one core, and spill to disk.
PLANNER = ("enable_sort = off", "parallel_tuple_cost = 0", "work_mem = '64MB'", "jit = off")
# The waits are gathered in arrays, so that only the few groups are sorted by their key.
DECISIONS = """
WITH kinds AS (
    SELECT key, kind, reason, user_id IS NULL AS by_rule, count(*) AS count, array_agg(waited::integer) AS waits
    FROM ({facts}) facts GROUP BY 1, 2, 3, 4
), spreads AS (
    SELECT key, {spread} AS spread
    FROM (SELECT key, waits FROM kinds WHERE {has_waited} ORDER BY key OFFSET 0) sorted, unnest(waits) waited
    GROUP BY key
)
SELECT
    (SELECT json_agg(json_build_array(key, kind, reason, by_rule, count)) FROM kinds),
    (SELECT json_agg(json_build_array(key, spread)) FROM spreads),
    (SELECT {spread} FROM kinds, unnest(waits) waited WHERE {has_waited})
"""
HAS_WAITED = "NOT by_rule AND kind <> 'own'"  # A lead's own words are signed as they are written.
# The median lies between the two middle waits. The 90th percentile is a real wait, so that 9 in 10 are within it.
SPREAD = """ARRAY[
    percentile_cont(0.5) WITHIN GROUP (ORDER BY waited::float8),
    percentile_disc(0.9) WITHIN GROUP (ORDER BY waited::float8)
]"""


@dataclass
class Tally:
    """One group's figures.

    `counts` has each kind from `_kind_of_decision`, rule_TYPE, each reason, opened, expired and the tokens.
    """

    counts: Counter[str] = field(default_factory=Counter)
    median: float | None = None  # Seconds from an approval's opening to a person's decision in it.
    slow: float | None = None  # The same, at the 90th percentile.

    @property
    def judged(self) -> int:
        """Counts people's decisions, without their answers to questions or the drafts that they sent back."""
        return self.counts["approve"] + self.counts["edit"] + self.counts["reject"]


@dataclass
class Figures:
    """A group's key is its week's place, from 1; its repository's id as text, or None; or its source."""

    total: Tally = field(default_factory=Tally)
    groups: defaultdict[Any, Tally] = field(default_factory=lambda: defaultdict(Tally))

    def add(self, key: Any, **counts: int) -> None:
        self.groups[key].counts.update(counts)
        self.total.counts.update(counts)


@transaction.atomic
def figures_for(scope: Scope) -> Figures:
    with connection.cursor() as cursor:
        cursor.execute("; ".join(f"SET LOCAL {setting}" for setting in PLANNER))
    figures = Figures()
    _count_decisions(scope, figures)
    _count_approvals(scope, figures)
    _count_tokens(scope, figures)
    return figures


def _kind_of_decision() -> Case:
    """Sets apart the decisions that are no judgement of a draft."""
    # A proposal's tool is not in the index that this query reads, so its source has to tell them apart.
    return Case(
        When(proposal__source=LEAD_SOURCE, proposal__approval__agent=None, then=Value("own")),
        When(proposal__source=PORTAL_SOURCE, proposal__approval__kind=Kind.VERDICT, then=Value("sign_off")),
        When(redraft=True, then=Value("sent_back")),
        default=F("type"),
    )


def _count_decisions(scope: Scope, figures: Figures) -> None:
    waited = F("created_at") - F("proposal__approval__created_at")
    facts = Decision.objects.filter(scope.proposals("proposal__")).values(
        "user_id",
        "reason",
        kind=_kind_of_decision(),
        key=F("proposal__source") if scope.by == "source" else _key(scope, "proposal__approval__"),
        waited=Func(Value("epoch"), waited, function="date_part", output_field=FloatField()),
    )
    sql, parameters = facts.query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(DECISIONS.format(facts=sql, spread=SPREAD, has_waited=HAS_WAITED), parameters)
        kinds, spreads, overall = cursor.fetchone()
    for key, kind, reason, by_rule, count in kinds or ():
        figures.add(key, **{f"rule_{kind}" if by_rule else kind: count})
        if kind == DecisionType.REJECT and reason:
            figures.add(key, **{reason: count})
    for key, spread in spreads or ():
        figures.groups[key].median, figures.groups[key].slow = spread
    figures.total.median, figures.total.slow = overall or (None, None)


def _count_approvals(scope: Scope, figures: Figures) -> None:
    counts = {"opened": Count("*"), "expired": Count("status", filter=Q(status=Approval.Status.EXPIRED))}
    if scope.by != "source":
        for key, opened, lapsed in scope.approvals().values_list(_key(scope)).annotate(**counts):
            figures.add(key, opened=opened, expired=lapsed)
        return
    # An approval may hold several sources, so here the groups do not add up to the total.
    figures.total.counts.update(scope.approvals().aggregate(**counts))
    expired = Proposal.objects.filter(scope.proposals(), approval__status=Approval.Status.EXPIRED)
    for source, count in expired.values_list("source").annotate(Count("approval", distinct=True)):
        figures.groups[source].counts["expired"] = count


def _count_tokens(scope: Scope, figures: Figures) -> None:
    key = {"week": _week(scope), "repository": F("pull__repository"), "source": Value(MODEL_SOURCE)}[scope.by]
    rows = scope.model_reviews().values(key=key).annotate(read=Sum("input_tokens"), written=Sum("output_tokens"))
    for row in rows:
        group = str(row["key"]) if scope.by == "repository" else row["key"]
        if row["read"] is not None:
            figures.add(group, input_tokens=row["read"], output_tokens=row["written"])


def _key(scope: Scope, through: str = "") -> Combinable:
    return _week(scope, through) if scope.by == "week" else KeyTextTransform("repository_id", f"{through}context")


def _week(scope: Scope, through: str = "") -> Func:
    """Finds a row's week by a search among the Mondays, which costs far less than converting its time zone."""
    return Func(F(f"{through}created_at"), Value(scope.weeks), function="width_bucket", output_field=IntegerField())
