"""The one record of work that is due. A row goes when its work is done."""

from datetime import timedelta
from typing import Any

from django.db import connection, models
from django.db.models import F
from django.utils import timezone

from reviews.hosts.protocol import HostError, HostUnavailable
from reviews.jobs.locks import LockConnection

LONGEST_BACKOFF_SECONDS = 45
REFUSED_SECONDS = 600  # Only a person can mend a refusal, such as a permission that the token lacks.


class Job(models.Model):
    """A worker that has read one may change it only if it has not been asked for again since."""

    kind = models.CharField(max_length=20)
    subject = models.CharField(max_length=50)
    line = models.CharField(max_length=80, db_index=True, help_text="Jobs in one line run one at a time.")
    rank = models.PositiveSmallIntegerField(help_text="In a line, the lowest goes first.")
    lane = models.CharField(max_length=10)
    owner = models.TextField(help_text="Whose work it is. Owners take turns.")
    due_at = models.DateTimeField(db_index=True)
    sent_at = models.DateTimeField(null=True, help_text="When Celery was last given a message for it.")
    leased_until = models.DateTimeField(null=True, help_text="Until then a chores worker has it.")
    version = models.PositiveBigIntegerField(default=0, db_default=0, help_text="Counts each change.")
    delays = models.PositiveIntegerField(default=0, db_default=0, help_text="How often in a row it has failed.")

    lock: LockConnection  # Holds its line's lock, while a drafts or posts worker runs it.
    is_dealt_with = False

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "subject"], name="one_job_per_subject")]

    def __str__(self) -> str:
        return f"{self.kind} {self.subject}"

    @property
    def subject_id(self) -> int:
        return int(self.subject)

    def is_put_off(self) -> bool:
        """Whether it has been given a later time since it was read."""
        return Job.objects.filter(pk=self.pk, due_at__gt=timezone.now()).exists()

    def finish(self) -> bool:
        """Returns False if it has been asked for again, and so stays."""
        self.is_dealt_with = True
        with connection.cursor() as cursor:  # Django's `delete` would open a transaction around it.
            cursor.execute("DELETE FROM jobs_job WHERE id = %s AND version = %s", [self.pk, self.version])
            return bool(cursor.rowcount)

    def again(self, seconds: float, **columns: Any) -> bool:
        """Sets its next turn. Returns False if it has been asked for again, and so keeps that time."""
        return self._put_off(Job.objects.filter(pk=self.pk, version=self.version), seconds, {"delays": 0, **columns})

    def back_off(self, error: HostError | None = None) -> bool:
        """Waits twice as long after each failure, and never less than the host asked for."""
        seconds: float = min(2 ** min(self.delays, 10), LONGEST_BACKOFF_SECONDS)
        if error:
            seconds = max(seconds, error.retry_after or 0) if isinstance(error, HostUnavailable) else REFUSED_SECONDS
        return self._put_off(Job.objects.filter(pk=self.pk, due_at=self.due_at), seconds, {"delays": self.delays + 1})

    def _put_off(self, this: "models.QuerySet[Job]", seconds: float, columns: dict[str, Any]) -> bool:
        self.is_dealt_with, due_at = True, timezone.now() + timedelta(seconds=seconds)
        if is_ours := this.update(due_at=due_at, sent_at=None, version=F("version") + 1, **columns):
            self.due_at, self.version = due_at, self.version + 1
        return bool(is_ours)
