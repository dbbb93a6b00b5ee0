"""The audit log's background work: checkpoints, verifications and reconciliations."""

import logging
from dataclasses import asdict
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from reviews.audit import checkpoints, copies, origin, witnesses
from reviews.audit.events import Event
from reviews.audit.formats import Unproven
from reviews.audit.models import Entry
from reviews.jobs.kinds import Kind
from reviews.jobs.models import Job
from reviews.jobs.queue import SITE, schedule
from reviews.oversight.models import Run, latest
from reviews.oversight.reconciling import reconcile
from reviews.oversight.verifying import verify_live, verify_new_entries

logger = logging.getLogger(__name__)


VERIFY_EVERY = timedelta(days=1)


def sign_checkpoint() -> None:
    note = checkpoints.sign()
    if witnesses.due(note):
        schedule(Kind.WITNESSES, SITE, hastens=True)
    if copies.due(note):
        schedule(Kind.CHECKPOINT_COPIES, SITE, hastens=True)


def copy_checkpoint() -> None:
    if note := checkpoints.stored():
        copies.send(note)


def ask_witnesses() -> None:
    if note := checkpoints.stored():
        witnesses.cosigned(note, retry_down=True)


@transaction.atomic
def request(kind: str) -> None:
    source = origin.current()
    actor = source.who()
    asked = {"channel": source.channel, "address": source.address, "actor": actor and asdict(actor)}
    Run.objects.bulk_create([Run(kind=kind, origin=asked)], ignore_conflicts=True)
    schedule(Kind.AUDIT_RUN, kind, owner=kind, hastens=True)


def request_daily_check() -> None:
    last = latest(Event.VERIFIED) or Entry.objects.order_by("seq").first()
    if last and last.time < timezone.now() - VERIFY_EVERY:
        request(Run.Kind.VERIFY)


def perform_run(job: Job) -> None:
    for due in Run.objects.filter(kind=job.subject):
        _perform(due)
        due.delete()


def _perform(due: Run) -> None:
    asked = due.origin
    with origin.acting(asked["channel"], asked["address"], asked["actor"] and origin.Actor(**asked["actor"])):
        if due.kind == Run.Kind.RECONCILE:
            reconcile()
            return
        try:
            if asked["channel"] == "system":  # The daily one. A person who asks gets a full one.
                verify_new_entries()
            else:
                verify_live()
        except Unproven as error:
            logger.error("The audit log is not intact. %s", error)
