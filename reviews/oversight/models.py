from django.db import models
from django.utils import timezone

from reviews.audit.events import Event, Outcome
from reviews.audit.models import Entry, Text


class Run(models.Model):
    """A request for a verification or a reconciliation. The row is deleted once its result is in the log."""

    class Kind(models.TextChoices):
        VERIFY = "verify"
        RECONCILE = "reconcile"

    kind = models.CharField(primary_key=True, max_length=10, choices=Kind)
    origin = models.JSONField(help_text="Who asked, and by which route.")
    requested_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.kind


class PostedSecret(models.Model):
    """Lets reconciliation recognise, on the host, a secret that was erased here from a posted text."""

    text = models.OneToOneField(Text, models.PROTECT, primary_key=True, related_name="+")
    fingerprints = models.JSONField(help_text="Lengths and keyed hashes. Emptied once the host no longer shows it.")

    def __str__(self) -> str:
        return f"Secret erased from {self.text_id[:12]}"


def latest(event: Event) -> Entry | None:
    """Returns the newest entry of this type, passing over refused runs, which checked nothing."""
    return Entry.objects.filter(type=event).exclude(outcome=Outcome.REFUSED).order_by("-seq").first()
