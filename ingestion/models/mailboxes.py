"""Where mail is read from, and what the workspace's Mailbox has accepted."""

from django.db import models
from django.utils import timezone

from files.models import Blob
from vaults.models import Connection, Vault


class Mailbox(models.Model):
    """Somewhere to read mail from: a connection, the workspace's own Mailbox, or the disk."""

    kind = models.CharField(max_length=30)
    connection = models.OneToOneField(Connection, models.CASCADE, null=True, blank=True)
    local_part = models.CharField(
        max_length=64, blank=True, help_text="Of the address of the workspace's Mailbox."
    )
    on = models.BooleanField(default=False)

    class Meta:
        verbose_name_plural = "mailboxes"
        constraints = [
            models.UniqueConstraint(
                fields=["kind"], condition=models.Q(connection=None), name="one_built_in_mailbox"
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return self.connection.name if self.connection else self.kind

    @property
    def connected(self) -> Connection:
        assert self.connection
        return self.connection

    @property
    def vault(self) -> Vault:
        return self.connection.vault if self.connection else Vault.default()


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
