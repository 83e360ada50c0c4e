"""What the workspace's Mailbox has accepted."""

from django.db import models
from django.utils import timezone

from files.models import Blob
from records.models import Mailbox


class Delivery(models.Model):
    """A message that the workspace's Mailbox has accepted."""

    mailbox = models.ForeignKey(Mailbox, models.PROTECT, related_name="deliveries")
    blob = models.ForeignKey(
        Blob, models.PROTECT, null=True, related_name="deliveries", help_text="Empty once deleted."
    )
    deleted_key = models.CharField(
        max_length=64, blank=True, default="", help_text="Its email's, once that was deleted."
    )
    digest = models.CharField(max_length=64, help_text="The same for a redelivery.")
    mail_from = models.TextField(blank=True)
    recipient = models.TextField(blank=True)
    received = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "deliveries"
        constraints = [models.UniqueConstraint(fields=["mailbox", "digest"], name="delivered_once")]
        indexes = [
            models.Index(
                fields=["deleted_key"],
                condition=models.Q(blob__isnull=False) & ~models.Q(deleted_key=""),
                name="deliveries_to_remove",
            )
        ]

    def __str__(self) -> str:
        return f"Delivery {self.pk}"
