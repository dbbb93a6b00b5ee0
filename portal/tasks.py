from celery import shared_task

from portal import health


@shared_task(name="portal.heartbeat")
def heartbeat(lane: str) -> None:
    health.beat(lane)
