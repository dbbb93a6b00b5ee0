"""Whether work is moving: what has waited long in each lane, and which code hosts are unavailable."""

from collections import defaultdict
from datetime import datetime, timedelta
from urllib.parse import urlsplit

from django.core.cache import cache
from django.db.models import CharField, QuerySet
from django.db.models.functions import Cast
from django.utils import timezone

from reviews.intake.polling import polled_repositories
from reviews.jobs.kinds import Kind, Lane
from reviews.jobs.models import Job
from reviews.jobs.queue import last_progress
from reviews.pulls.models import Review

Status = Review.Status
LONGEST_STALL = timedelta(minutes=4)  # Longer than any one request to a host may take.
LONGEST_DRAFT = timedelta(hours=1)


def report(lane: str) -> None:
    """Stores when this worker last moved work on, unless another worker of the lane has done so since."""
    ours = last_progress()
    if ours and ours > (cache.get(f"progress:{lane}") or ours - LONGEST_STALL):
        cache.set(f"progress:{lane}", ours, timeout=None)


def is_stalled(lane: Lane) -> bool:
    """Whether work has long been due while the lane's workers moved nothing. A long queue that moves is no stall."""
    since = timezone.now() - LONGEST_STALL
    moved_at = cache.get(f"progress:{lane}")
    return (moved_at is None or moved_at < since) and _has_work_due(lane, since)


def _has_work_due(lane: Lane, since: datetime) -> bool:
    is_drafting_for_ever = Job.objects.filter(lane=lane, due_at__lt=timezone.now() - LONGEST_DRAFT)
    return waiting_jobs(lane).filter(due_at__lt=since).exists() or is_drafting_for_ever.exists()


def waiting_jobs(lane: Lane) -> QuerySet[Job]:
    """Leaves out the reviews that are being drafted, since a model may take long."""
    drafting = Review.objects.filter(status=Status.DRAFTING).values(subject=Cast("pk", CharField()))
    return Job.objects.filter(lane=lane).exclude(kind=Kind.REVIEW, subject__in=drafting)


def host_outages() -> dict[str, datetime | None]:
    """For each host that is polled, since when every one of its repositories has been unavailable."""
    times: dict[str, list[datetime | None]] = defaultdict(list)
    for api_url, since in polled_repositories().exclude(api_url="").values_list("api_url", "unavailable_since"):
        times[urlsplit(api_url).netloc].append(since)
    return {host: max(filter(None, each)) if all(each) else None for host, each in times.items()}


def hosts_answer() -> bool:
    return not any(since and timezone.now() - since > LONGEST_STALL for since in host_outages().values())
