"""Queues checkpoints, verifications and reconciliations. Nothing here is slow or uses the network."""

from dataclasses import asdict
from datetime import timedelta

from django.utils import timezone

from reviews.audit import checkpoints, copies, origin, witnesses
from reviews.audit.events import Event, Outcome
from reviews.audit.models import Entry
from reviews.jobs.queue import Lane, enqueue_on_commit
from reviews.oversight.models import Run

VERIFY_EVERY = timedelta(days=1)


def latest(event: Event) -> Entry | None:
    """Returns the newest entry of this type, passing over refused runs, which checked nothing."""
    return Entry.objects.filter(type=event).exclude(outcome=Outcome.REFUSED).order_by("-seq").first()


def sign_checkpoint() -> None:
    note = checkpoints.sign()
    if witnesses.due(note):
        enqueue_on_commit("oversight.ask_witnesses", lane=Lane.CHORES, expires=60)
    if copies.due(note):
        enqueue_on_commit("oversight.copy_checkpoint", lane=Lane.CHORES, expires=60)


def request(kind: str) -> None:
    source = origin.current()
    actor = source.who()
    asked = {"channel": source.channel, "address": source.address, "actor": actor and asdict(actor)}
    Run.objects.bulk_create([Run(kind=kind, origin=asked)], ignore_conflicts=True)
    enqueue_on_commit("oversight.run", str(kind), lane=Lane.CHORES, expires=60)


def enqueue_checks() -> None:
    for run in Run.objects.all():
        enqueue_on_commit("oversight.run", run.kind, lane=Lane.CHORES, expires=60)
    last = latest(Event.VERIFIED) or Entry.objects.order_by("seq").first()
    if last and last.time < timezone.now() - VERIFY_EVERY:
        request(Run.Kind.VERIFY)
