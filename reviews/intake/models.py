"""The webhooks that were received."""

from django.db import models
from django.utils import timezone

from reviews.repositories.models import Repository


class Delivery(models.Model):
    """A webhook that was received. It is only a hint to ask the host, so its body is not kept."""

    repository = models.ForeignKey(Repository, models.CASCADE, related_name="deliveries", db_index=False)
    delivery_id = models.CharField(max_length=64)
    number = models.PositiveBigIntegerField()
    queue_sha = models.CharField(max_length=64, blank=True)
    is_discussion = models.BooleanField(default=False, help_text="It tells of a comment, and of no new code.")
    received_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        app_label = "pulls"
        verbose_name_plural = "deliveries"
        constraints = [models.UniqueConstraint(fields=["repository", "delivery_id"], name="one_delivery_per_id")]

    def __str__(self) -> str:
        return self.delivery_id
