"""`/metrics`, for Prometheus. Read from PostgreSQL at each scrape, so every web process gives the same answer."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from django.contrib.auth.decorators import login_not_required
from django.core.cache import cache
from django.db.models import Count, F, Min, Q, Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from portal import health, progress
from reviews.api.authentication import BearerAuthentication
from reviews.api.scopes import for_reading_the_site
from reviews.approvals.models import Approval
from reviews.audit import alarms, witnesses
from reviews.audit.events import Event
from reviews.errors import Forbidden
from reviews.jobs.kinds import Lane
from reviews.notices.models import Channel, Subscription
from reviews.oversight.models import latest
from reviews.pulls.models import Review
from reviews.releases.enforcement import answers_for
from reviews.releases.models import open_exceptions
from reviews.repositories.models import Repository
from reviews.teams.models import Agent, SiteSettings, Team, User

Status = Review.Status
LARGE_HISTORY = 10_000  # Reviews. From here on the totals over all of them are counted once a minute.
HISTORY_SECONDS = 60


@login_not_required
@never_cache
@require_safe
@for_reading_the_site
def metrics(request: HttpRequest) -> HttpResponse:
    try:
        holder = Request(request, authenticators=[BearerAuthentication()]).user
    except AuthenticationFailed:
        holder = None
    except Forbidden as forbidden:
        return HttpResponse(f"{forbidden.detail}\n", content_type="text/plain", status=403)
    if isinstance(holder, User) and holder.reads_everything:
        return HttpResponse(generate_latest(Portal()), content_type=CONTENT_TYPE_PLAIN_0_0_4)
    status, headers = (403, {}) if isinstance(holder, User | Agent) else (401, {"WWW-Authenticate": "Bearer"})
    refusal = "Send an admin's or auditor's API token, as Authorization: Bearer TOKEN.\n"
    return HttpResponse(refusal, content_type="text/plain", status=status, headers=headers)


class Portal:
    def collect(self) -> Iterator[Metric]:
        for part in (_queues, _approvals, _reviews, _failures, _record, _verification, _witnesses):
            yield from part()


def _queues() -> Iterator[Metric]:
    urgent = {
        lane.value: progress.waiting_jobs(lane).filter(rank=0) for lane in Lane
    }  # Not gates that are due in bulk.
    ages = {lane: _age(jobs.aggregate(at=Min("due_at"))["at"]) for lane, jobs in urgent.items()}
    yield _gauges("queue_age_seconds", "How long the oldest work due in this lane has waited.", "lane", ages)
    beats = {name: health.last_beat(name) for name in health.PROCESSES}
    times = {name: at.timestamp() if at else 0 for name, at in beats.items()}
    yield _gauges("heartbeat_timestamp_seconds", "When it last showed life; 0 for never.", "process", times)
    stalls = {lane.value: progress.is_stalled(lane) for lane in Lane}
    yield _gauges("lane_stalled", "1 while work has long been due and the lane has moved none.", "lane", stalls)


def _approvals() -> Iterator[Metric]:
    pending = Approval.objects.filter(status=Approval.Status.PENDING)
    teams = list(pending.values(name=F("team__name")).annotate(count=Count("*"), since=Min("created_at")))
    zeros = dict.fromkeys(Team.objects.values_list("name", flat=True), 0)
    counts = zeros | {team["name"]: team["count"] for team in teams}
    ages = zeros | {team["name"]: _age(team["since"]) for team in teams}
    yield _gauges("approvals_waiting", "Approvals that wait for a person.", "team", counts)
    yield _gauges("approval_age_seconds", "How long the oldest of them has waited.", "team", ages)
    yield _gauge("posting_paused", "1 while an admin has paused all posting.", SiteSettings.load().posting_paused)


def _reviews() -> Iterator[Metric]:
    history = cache.get("metrics:history")
    if history is None:
        sums = {"input": Sum("input_tokens"), "output": Sum("output_tokens")}
        history = list(Review.objects.values("status", "model").annotate(count=Count("*"), **sums))
        if sum(row["count"] for row in history) >= LARGE_HISTORY:
            cache.set("metrics:history", history, HISTORY_SECONDS)
    counts = {status: sum(row["count"] for row in history if row["status"] == status) for status in Status.values}
    yield _gauges("reviews", "Reviews in each status. A failed one stays so until it is tried again.", "status", counts)

    tokens = Metric("countersign_tokens", "Tokens that the model read (input) and wrote (output).", "counter")
    for model in sorted({row["model"] for row in history} - {""}):
        for direction in ("input", "output"):
            used = sum(row[direction] for row in history if row["model"] == model)
            tokens.add_sample("countersign_tokens_total", {"model": model, "direction": direction}, used)
    yield tokens


def _failures() -> Iterator[Metric]:
    delayed = Review.objects.filter(status__in=Review.UNDER_WAY, is_delayed=True).count()
    yield _gauge("reviews_delayed", "Reviews under way that are waiting for a code host to answer.", delayed)
    unreachable = Repository.objects.filter(is_active=True).exclude(poll_error="").count()
    yield _gauge("repositories_failing", "Active repositories whose last poll failed.", unreachable)
    outages = {host: _age(since) for host, since in progress.host_outages().items()}
    yield _gauges("host_unavailable_seconds", "For how long no poll of this code host has worked.", "host", outages)
    failing = Subscription.objects.filter(user__is_active=True).exclude(error="")
    counts = failing.aggregate(**{channel: Count("pk", filter=Q(channel=channel)) for channel in Channel.values})
    yield _gauges("notices_failing", "People whose last notice could not be sent.", "channel", counts)


def _record() -> Iterator[Metric]:
    yield _gauge("exceptions_open", "Exceptions that nobody has approved or explained.", open_exceptions().count())
    gated = Repository.objects.filter(is_active=True).exclude(gate=Repository.GateMode.OFF)
    found = [each.is_enforced for answer in answers_for(gated.prefetch_related("branches")) for each in answer.branches]
    counts = {"no": found.count(False), "unknown": found.count(None)}
    about = "Gated branches on which the host does not require the status, or is not known to."
    yield _gauges("branches_not_enforced", about, "answer", counts)


def _verification() -> Iterator[Metric]:
    last = latest(Event.VERIFIED)
    at = last.time.timestamp() if last else 0
    yield _gauge("audit_verified_timestamp_seconds", "When the audit log was last verified; 0 for never.", at)
    if last:
        yield _gauge("audit_intact", "1 when that verification found the log intact.", last.outcome == "ok")


def _witnesses() -> Iterator[Metric]:
    about = "Failures against a witness or an outside checkpoint that nobody has answered."
    yield _gauge("audit_alarms", about, len(alarms.unanswered()))
    # With the key's id, since a witness that is changing its key has two under one name.
    states = {f"{one.key.name}+{one.key.id.hex()}": state for one, state in witnesses.states().items()}
    times = {name: state.cosigned_at.timestamp() if state.cosigned_at else 0 for name, state in states.items()}
    yield _gauges("witness_cosigned_timestamp_seconds", "When it last cosigned; 0 for never.", "witness", times)
    refusals = {name: bool(state.refusal) for name, state in states.items()}
    yield _gauges("witness_refusing", "1 from when it refuses a checkpoint until it cosigns one.", "witness", refusals)


def _age(since: datetime | None) -> float:
    return max((timezone.now() - since).total_seconds(), 0) if since else 0


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"countersign_{name}", about, value=value)


def _gauges(name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"countersign_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
