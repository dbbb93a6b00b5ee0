"""The numbers, counted by PostgreSQL in one pass over each table."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from django.db import connection, transaction
from django.db.models import Count, F, FloatField, Func, IntegerField, Q, Sum, Value
from django.db.models.expressions import Combinable
from django.db.models.fields.json import KeyTextTransform

from agent.contract import MODEL_SOURCE
from reviews.approvals.models import Approval, Decision, DecisionType, Proposal, Reason
from reviews.web.insights.scope import Scope

# The names come from our own enums, never from a request.
COUNTS = {
    **{kind: f"user_id IS NOT NULL AND type = '{kind}'" for kind in DecisionType.values},
    **{f"rule_{kind}": f"user_id IS NULL AND type = '{kind}'" for kind in ("approve", "reject")},
    **{reason: f"user_id IS NOT NULL AND type = 'reject' AND reason = '{reason}'" for reason in Reason.values},
}
# Arrays are gathered first because that much can be done without sorting the rows by group.
DECISIONS = f"""
WITH groups AS (
    SELECT key, array_agg(waited) FILTER (WHERE user_id IS NOT NULL) AS waits,
           ARRAY[{", ".join(f"count(*) FILTER (WHERE {test})" for test in COUNTS.values())}] AS counts
    FROM ({{facts}}) facts GROUP BY key
)
SELECT key, counts, (SELECT percentile_cont(ARRAY[0.5, 0.9]) WITHIN GROUP (ORDER BY w) FROM unnest(waits) w) FROM groups
UNION ALL
SELECT NULL, NULL, percentile_cont(ARRAY[0.5, 0.9]) WITHIN GROUP (ORDER BY w)
FROM (SELECT unnest(waits) w FROM groups) waits
"""


@dataclass
class Tally:
    """`counts` has the keys of COUNTS, and opened, expired, input_tokens and output_tokens."""

    counts: Counter[str] = field(default_factory=Counter)
    median: float | None = None  # Seconds from an approval's opening to a person's decision in it.
    slow: float | None = None  # The same, at the 90th percentile.

    @property
    def judged(self) -> int:
        """People's decisions, without their answers to questions."""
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
        # With the defaults the joins spill to disk, and compiling a query takes longer than running it.
        cursor.execute("SET LOCAL work_mem = '64MB'; SET LOCAL jit = off")
    figures = Figures()
    _count_decisions(scope, figures)
    _count_approvals(scope, figures)
    _count_tokens(scope, figures)
    return figures


def _count_decisions(scope: Scope, figures: Figures) -> None:
    waited = F("created_at") - F("proposal__approval__created_at")
    facts = Decision.objects.filter(scope.proposals("proposal__")).values(
        "user_id",
        "type",
        "reason",
        key=F("proposal__source") if scope.by == "source" else _key(scope, "proposal__approval__"),
        waited=Func(Value("epoch"), waited, function="date_part", output_field=FloatField()),
    )
    sql, parameters = facts.query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(DECISIONS.format(facts=sql), parameters)
        for key, counts, waits in cursor.fetchall():
            tally = figures.groups[key] if counts else figures.total
            tally.median, tally.slow = waits or (None, None)
            if counts:
                figures.add(key, **dict(zip(COUNTS, counts, strict=True)))


def _count_approvals(scope: Scope, figures: Figures) -> None:
    counts = {"opened": Count("*"), "expired": Count("status", filter=Q(status=Approval.Status.EXPIRED))}
    if scope.by != "source":
        for row in scope.approvals().values(group=_key(scope)).annotate(**counts):
            figures.add(row["group"], opened=row["opened"], expired=row["expired"])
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
    """A search among the Mondays, which costs far less than converting each row to the person's time zone."""
    return Func(F(f"{through}created_at"), Value(scope.weeks), function="width_bucket", output_field=IntegerField())
