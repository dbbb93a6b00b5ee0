"""Webhooks are checked, stored and answered at once. A worker then asks the host what is true."""

import hashlib
import logging
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from reviews.errors import Forbidden, Invalid, NotFound
from reviews.hosts.protocol import HostRefused, PullRef
from reviews.hosts.registry import kinds_with
from reviews.hosts.webhooks import BadSignature, read_delivery
from reviews.hosts.webhooks import Delivery as HostDelivery
from reviews.intake.models import Delivery
from reviews.intake.status_watch import follow_bases, follow_merge_queue, note_status, resting_on_bases
from reviews.jobs.kinds import Kind
from reviews.jobs.models import Job
from reviews.jobs.queue import schedule
from reviews.pulls.rehearsals import Rehearsed
from reviews.releases import protection
from reviews.releases.following import note_push
from reviews.repositories.models import Connection, Repository
from reviews.reviewing import observing
from reviews.sealing import OtherKey, unseal
from reviews.threads.findings import mark_discussion_due

logger = logging.getLogger(__name__)


DELIVERY_LIFETIME = timedelta(days=8)  # Longer than any host allows a redelivery.
BASE_PUSHED = 0  # Stands for the pull request's number in a delivery that tells of a push to a base branch.


def receive(repository_id: int, headers: Mapping[str, str], body: bytes) -> None:
    repository = Repository.objects.filter(pk=repository_id, kind__in=kinds_with("webhooks")).first()
    if repository is None:
        raise NotFound("There is no such repository.")
    delivery = _read(repository, headers, body)
    source = delivery.source
    if source.id and repository.host_id and source.id != repository.host_id:
        raise Invalid(f"This address is for another repository than {source.name or source.id}.")
    _store(repository, delivery)


def receive_for_connection(connection_id: int, headers: Mapping[str, str], body: bytes) -> None:
    """Finds the repository by the host's id of it, among the connection's own."""
    connection = Connection.objects.filter(pk=connection_id).first()
    if connection is None:
        raise NotFound("There is no such connection.")
    delivery = _read(connection, headers, body)
    Connection.objects.filter(pk=connection_id).update(webhook_at=timezone.now())
    source = delivery.source
    repository = connection.repositories.filter(host_id=source.id).first() if source.id else None
    if repository:
        is_news = source.name not in ("", repository.path) or repository.absence == Repository.Absence.MISSING
        _store(repository, delivery)
    else:
        is_known = Repository.objects.filter(api_url=connection.api_url, host_id=source.id, absence="").exists()
        is_news = not is_known and connection.patterns().includes(source.name)
    if is_news or source.changes_listing:
        connection.schedule_discovery(hastens=True)


def _read(receiver: Repository | Connection, headers: Mapping[str, str], body: bytes) -> HostDelivery:
    if not receiver.sealed_webhook_secret:
        raise Forbidden(f"This {receiver._meta.verbose_name} has no webhook secret, so no delivery can be trusted.")
    try:
        return read_delivery(receiver.kind, headers, body, unseal(receiver.sealed_webhook_secret))
    except (BadSignature, OtherKey) as error:
        raise Forbidden(str(error)) from error
    except ValueError as error:
        raise Invalid(str(error)) from error


def _store(repository: Repository, delivery: HostDelivery) -> None:
    if delivery.status:
        note_status(repository, delivery.status)
    if delivery.pushed_branch:
        note_push(repository, delivery.pushed_branch)
    if delivery.changes_protection:
        protection.ask_again(repository)
    number = delivery.number or delivery.discussed
    if delivery.pushed_branch and resting_on_bases(repository).filter(pull__base_ref=delivery.pushed_branch).exists():
        number = BASE_PUSHED
    if number is None:
        return
    about = {"number": number, "queue_sha": delivery.queue_sha, "is_discussion": delivery.discussed is not None}
    delivery_id = hashlib.sha256(delivery.id.encode(errors="replace")).hexdigest()
    with transaction.atomic():
        stored, is_new = Delivery.objects.get_or_create(repository=repository, delivery_id=delivery_id, defaults=about)
        if is_new:
            schedule(Kind.DELIVERY, stored.pk, owner=repository.job_owner)


def handle(job: Job) -> None:
    for delivery in Delivery.objects.filter(pk=job.subject_id).select_related("repository__team"):
        repository = delivery.repository
        try:
            with suppress(Rehearsed):
                _act_on(delivery)
        except HostRefused as refusal:
            logger.warning("A webhook for %s named a pull request that cannot be read: %s", repository, refusal)
        Repository.objects.filter(pk=repository.pk).update(webhook_at=timezone.now())
        if repository.connection_id:  # It may now have a review, whose late CI only polls find.
            repository.poll_soon()


def _act_on(delivery: Delivery) -> None:
    repository, ref = delivery.repository, PullRef(delivery.number)
    if delivery.is_discussion:
        pull = repository.pulls.filter(number=ref.number).first() or observing.sync(repository, ref)
        mark_discussion_due(pull, soon=True)
    elif delivery.number == BASE_PUSHED:
        follow_bases(repository)
    elif delivery.queue_sha:
        follow_merge_queue(repository)
    else:
        observing.sync(repository, ref, active=True)


def forget_old_deliveries() -> None:
    Delivery.objects.filter(received_at__lt=timezone.now() - DELIVERY_LIFETIME).delete()
