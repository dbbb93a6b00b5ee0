"""What each tab of the inbox holds for one person, and in which order."""

from collections.abc import Mapping
from functools import cached_property, partial

from django.db.models import BooleanField, Count, Exists, ExpressionWrapper, F, OuterRef, Q, QuerySet
from django.db.models.expressions import RawSQL
from django.utils import timezone

from reviews.approvals.models import Approval
from reviews.approvals.rights import decidable_by
from reviews.gate.models import Gate
from reviews.gate.reasons import LEADS_TURN, Reason
from reviews.pulls.contributors import not_barred, why_barred
from reviews.pulls.models import Review
from reviews.releases.models import Landing, open_exceptions
from reviews.repositories.models import Repository
from reviews.teams.models import OWNER_ROLES, User
from reviews.threads.models import Answer, PostedFinding
from reviews.web.inbox import paging
from reviews.web.inbox.activity import NO_LEADS_TURN, WITH_WORKERS, Present, present_in
from reviews.web.inbox.filters import Filters
from reviews.web.inbox.paging import Page, Source
from reviews.web.inbox.rows import (
    APPROVAL_COLUMNS,
    REVIEW_COLUMNS,
    SOON,
    Row,
    answer_row,
    approval_row,
    exception_row,
    failed_answer_row,
    fixes_row,
    gate_row,
    lapsed_row,
    repository_row,
    review_row,
    with_absences,
    with_gates,
)

Status = Review.Status
LABELS = {
    "mine": "Mine",
    "waiting": "Waiting",
    "under-way": "Under way",
    "attention": "Needs attention",
    "done": "Done",
}
OPEN = ("mine", "waiting", "under-way", "attention")
BLOCKED = [code for code in LEADS_TURN if Reason.of(code).state == "failure"]
# As SQL, because compiling it as a Case takes longer than the query does. A question or an outside agent's request has
# no severity. Something is waiting for it, so it counts as major. So does an exception, which holds up a release. Any
# other change in which nothing was found counts as minor.
_URGENCY = """ARRAY[
    CASE WHEN approvals_approval.escalated_at IS NOT NULL THEN 0
         WHEN approvals_approval.expires_at < %s THEN 1 ELSE 2 END,
    CASE WHEN approvals_approval.severities ? 'critical' THEN 0
         WHEN approvals_approval.kind = 'verdict' AND approvals_approval.severities = '{}'
              AND NOT approvals_approval.context ? 'after_the_fact' THEN 2
         WHEN approvals_approval.severities ? 'major' OR approvals_approval.severities = '{}' THEN 1
         WHEN approvals_approval.severities ? 'minor' THEN 2 ELSE 3 END
]"""


def review_source(reviews: QuerySet[Review]) -> Source:
    return Source(reviews.select_related("pull__repository", "approval__assignee").only(*REVIEW_COLUMNS), review_row)


def _approval_source(approvals: QuerySet[Approval]) -> Source:
    return Source(approvals.select_related("assignee").only(*APPROVAL_COLUMNS), approval_row)


def _whether(condition: Q) -> ExpressionWrapper:
    return ExpressionWrapper(condition, BooleanField())


class Tabs:
    def __init__(self, user: User, roles: Mapping[int, str], filters: Filters) -> None:
        self._visible = Q() if user.reads_everything else Q(team__in=list(roles))
        known = list(Repository.objects.filter(self._visible).values_list("pk", "name", "gate", "absence"))
        self.repositories = {pk: name for pk, name, _, _ in known}
        self._absences = {name: absence for _, name, _, absence in known if absence}
        self.has_gates = any(gate != Repository.GateMode.OFF for _, _, gate, _ in known)
        self._user, self._owned = user, [team for team, role in roles.items() if role in OWNER_ROLES]
        self._filters, self._decidable = filters, decidable_by(user, roles)
        self._addressed = Q(assignee=user) | Q(routed_to__contains=[user.pk])
        self.approvals = Approval.objects.filter(self._visible, filters.on_approvals(self.repositories))
        self._pending = self.approvals.filter(status=Approval.Status.PENDING)

    @cached_property
    def reviews(self) -> QuerySet[Review]:
        """An author's review is no lead's business, unless a merge went past its serious drafts."""
        for_leads = Q(is_for_author=False) | Q(has_lapsed=True)
        return Review.objects.filter(self._filters.on_reviews(self.repositories), for_leads)

    @cached_property
    def _present(self) -> Present:
        return present_in(self.repositories)

    def sources(self, tab: str) -> list[Source]:
        before, after = self._others[tab]
        if tab == "attention":
            return before
        if tab == "under-way":
            approvals = self._pending.exclude(self._decidable)
        else:
            approvals = self._pending.filter(self._decidable, self._addressed if tab == "mine" else Q())
        return [*before, _approval_source(most_urgent_first(approvals)), *after]

    @cached_property
    def _approval_counts(self) -> dict[str, int]:
        counts = {"mine": 0, "waiting": 0, "under-way": 0}
        sorted_out = self._pending.values_list(_whether(self._decidable), _whether(self._addressed))
        for is_decidable, is_addressed, count in sorted_out.annotate(Count("pk")).order_by():
            counts["waiting" if is_decidable else "under-way"] += count
            counts["mine"] += count if is_decidable and is_addressed else 0
        return counts

    @cached_property
    def _others(self) -> dict[str, tuple[list[Source], list[Source]]]:
        """For each open tab, the rows that come before its pending approvals, and those that come after."""
        present = self._present
        with_workers: list[Source] = []
        waiting: list[Source] = []
        under_way: list[Source] = []
        attention: list[Source] = []
        if present.lapsed:
            lapsed = self._lapsed().select_related("pull__repository", "approval__assignee")
            attention.append(Source(lapsed.order_by("ended_at", "pk"), self._lapsed_row))
        if present.exceptions:
            attention.append(Source(self._unattended_exceptions(), self._exception_row))
        if present.poll_errors:
            repositories = Repository.objects.filter(self._filters.on_repositories(self.repositories), is_active=True)
            attention.append(Source(repositories.exclude(poll_error=""), repository_row))
        if present.with_workers:
            reviews = self.reviews.filter(status__in=WITH_WORKERS).order_by("created_at", "pk")
            with_workers.append(review_source(reviews))
            attention.append(review_source(reviews.filter(is_delayed=True)))
        if present.failed:
            attention.append(review_source(self._failed_at_the_head().order_by("-created_at", "pk")))
        if present.failed_answers:
            attention.append(Source(failed_answers(self.approvals), self._failed_answer_row))
        if present.fixes:
            mine = self.reviews.filter(self._on_my_pulls()).exclude(pull__gate__reason__in=LEADS_TURN)
            waiting.append(Source(review_source(with_fixes_to_confirm(mine)).objects, fixes_row))
        if present.held_gates and self.has_gates:
            for sources, gates in zip((waiting, under_way, attention), self._held_gates(), strict=True):
                sources.append(gates)
        return {
            "mine": ([], []),
            "waiting": ([], waiting),
            "under-way": (with_workers, under_way),
            "attention": (attention, []),
        }

    def _on_my_pulls(self) -> Q:
        """Matches the rows whose `pull` this person may decide on."""
        return Q(pull__repository__team__in=self._owned) & not_barred(self._user, "pull__")

    def _lapsed(self) -> QuerySet[Review]:
        """Where the gate has gone on to a later review and needs a lead, the gate's row stands for these too."""
        moved_on = Gate.objects.filter(pull=OuterRef("pull"), reason__in=LEADS_TURN).exclude(review=OuterRef("pk"))
        return self.reviews.filter(~Exists(moved_on), has_lapsed=True)

    def _unattended_exceptions(self) -> QuerySet[Landing]:
        """A repository with no gate that reviews only some changes has asked for no more, so it is left out."""
        found = open_exceptions().filter(self._filters.on_exceptions(self.repositories))
        found = found.filter(~Q(repository__gate=Repository.GateMode.OFF) | Q(repository__mode=Repository.Mode.EVERY))
        under_way = Review.objects.filter(pull=OuterRef("pull"), status__in=Review.UNDER_WAY)
        return found.filter(~Exists(under_way)).select_related("repository", "pull").order_by("recorded_at", "pk")

    def _exception_row(self, landing: Landing) -> Row:
        return exception_row(landing, landing.repository.team_id in self._owned)

    def _held_gates(self) -> tuple[Source, Source, Source]:
        """The shut gates that no other row stands for: this person's turn, someone else's, and blocked."""
        gates = Gate.objects.filter(self._filters.on_gates(self.repositories), pull__state="open")
        gates = gates.select_related("pull__repository").order_by("changed_at", "pk")
        reviews = Review.objects.filter(pull=OuterRef("pull"))
        gates = gates.filter(
            ~Exists(reviews.filter(status=Status.WAITING, approval__status=Approval.Status.PENDING)),
            ~Exists(reviews.filter(pk=OuterRef("review"), has_lapsed=True)),
            ~Exists(self._failed_at_the_head().filter(pull=OuterRef("pull"))),
        )
        held = Q(reason__in=LEADS_TURN) & ~Q(reason__in=BLOCKED)
        has_approved = Q(approved_by__contains=[self._user.username]) & ~Q(reason=Reason.FINDINGS_OWED.code)
        mine = self._on_my_pulls() & ~has_approved
        others = gates.filter(held & ~mine | Q(reason__in=NO_LEADS_TURN))
        return (
            Source(gates.filter(held & mine), partial(gate_row, may_act=True)),
            Source(others.filter(~Exists(reviews.filter(status__in=WITH_WORKERS))), partial(gate_row, may_act=False)),
            Source(gates.filter(reason__in=BLOCKED), partial(gate_row, may_act=False)),
        )

    def _lapsed_row(self, review: Review) -> Row:
        return lapsed_row(
            review, review.repository.team_id in self._owned and not bool(why_barred(review.pull, self._user))
        )

    def _failed_answer_row(self, approval: Approval) -> Row:
        return failed_answer_row(approval, approval.team_id in self._owned)

    def next_after(self, url: str, tab: str = "") -> str | None:
        """The page that waits for this person after this one. After the last, or one not listed, it is the first."""
        first, is_past = None, False
        for row in paging.rows_of(self.sources("mine" if tab == "mine" else "waiting")):
            if row.url == url:
                is_past = True
            elif not row.action:
                if is_past:
                    return row.url
                first = first or row.url
        return first

    def count(self, tab: str) -> int:
        others = [source for sources in self._others.get(tab, ()) for source in sources]
        return self._approval_counts.get(tab, 0) + paging.count_of(others)

    def page(self, tab: str, start: str) -> Page:
        page = self._page(tab, start)
        rows = with_absences(page.rows, self._absences)
        return Page(with_gates(rows) if self.has_gates else rows, page.next)

    def _page(self, tab: str, start: str) -> Page:
        if tab in OPEN:
            return paging.in_turn(self.sources(tab), start)
        reviews = review_source(self.reviews.filter(ended_at__isnull=False))
        settled = self.approvals.filter(settled_at__isnull=False)
        replies = settled.filter(answer__isnull=False).select_related("answer")
        replies = replies.only(
            "status", "kind", "severities", "thread", "title", "context", "settled_at", "answer__status"
        )
        sources = [(reviews, "ended_at"), (Source(replies, answer_row), "settled_at")]
        if self._present.agents:
            sources.append((_approval_source(settled.filter(agent__isnull=False)), "settled_at"))
        return paging.newest_first(sources, start)

    def _failed_at_the_head(self) -> QuerySet[Review]:
        later = Review.objects.filter(pull=OuterRef("pull"), created_at__gt=OuterRef("created_at"), is_follow_up=False)
        return self.reviews.filter(
            ~Exists(later), status=Status.FAILED, has_lapsed=False, pull__state="open", head_sha=F("pull__head_sha")
        )


def most_urgent_first(approvals: QuerySet[Approval]) -> QuerySet[Approval]:
    """Orders escalated approvals first, then those about to expire, and each group by severity and time left."""
    return approvals.order_by(RawSQL(_URGENCY, [timezone.now() + SOON]), "expires_at", "pk")


def with_fixes_to_confirm(reviews: QuerySet[Review]) -> QuerySet[Review]:
    """The newest review of each pull request where a finding looks fixed. One that is under way has a row already."""
    pulls = PostedFinding.objects.filter(state=PostedFinding.State.LOOKS_FIXED).values("pull")
    later = Review.objects.filter(pull=OuterRef("pull"), created_at__gt=OuterRef("created_at"))
    newest = reviews.filter(~Exists(later), pull__in=pulls).exclude(status__in=Review.UNDER_WAY)
    return newest.exclude(pull__state="closed").order_by("created_at", "pk")


def failed_answers(approvals: QuerySet[Approval]) -> QuerySet[Approval]:
    """The answers that the host refused, until their thread has a later one or their pull request is over."""
    later = Answer.objects.filter(finding=OuterRef("answer__finding"), created_at__gt=OuterRef("answer__created_at"))
    failed = approvals.filter(~Exists(later), answer__status=Answer.Status.FAILED, answer__finding__pull__state="open")
    return failed.select_related("answer").order_by("settled_at", "pk")
