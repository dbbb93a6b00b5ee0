"""Notes that a host refuses a credential, which only an admin can mend. `reviews.notices` tells them."""

from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from reviews.hosts.protocol import HostError
from reviews.hosts.remote.failures import CredentialRefused
from reviews.repositories.models import Connection, CredentialFault, Repository


def report(user: Repository | Connection, problem: str, need: str = CredentialFault.SIGN_IN) -> None:
    """Call it at each refusal. However many repositories share the credential, it has one fault for each `need`."""
    if not was_replaced(user):
        seen = {"problem": problem, "seen_at": timezone.now()}
        CredentialFault.objects.update_or_create(**_holder(user), need=need, defaults=seen)


def was_replaced(user: Repository | Connection) -> bool:
    """Whether an admin has given it another credential since this instance was read."""
    holder = user.connection or user if isinstance(user, Repository) else user
    return not type(holder).objects.filter(pk=holder.pk, sealed_token=holder.sealed_token).exists()


def report_if_at_fault(user: Repository | Connection, error: HostError) -> None:
    if isinstance(error, CredentialRefused):
        report(user, str(error))


def note_signed_in(user: Repository | Connection) -> None:
    """A host can take the same credential again, as when its account is unblocked."""
    faults_of(user).filter(need=CredentialFault.SIGN_IN).delete()


def faults_of(user: Repository | Connection) -> QuerySet[CredentialFault]:
    return CredentialFault.objects.filter(**_holder(user))


def forget_old_faults() -> None:
    CredentialFault.objects.filter(seen_at__lt=timezone.now() - CredentialFault.LASTS).delete()


def _holder(user: Repository | Connection) -> dict[str, Any]:
    if isinstance(user, Connection):
        return {"connection_id": user.pk}
    return {"connection_id": user.connection_id} if user.connection_id else {"repository_id": user.pk}
