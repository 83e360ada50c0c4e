"""What each folder holds, and what became of each message."""

from django.db import models

from records.models import DataObject, Mailbox, SavedEmail


class Folder(models.Model):
    """A folder of a mailbox, and how far its listing has come."""

    mailbox = models.ForeignKey(Mailbox, models.CASCADE, related_name="folders")
    key = models.CharField(max_length=64, help_text="A hash of the account and the folder's id.")
    name = models.TextField(blank=True)
    cursor = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["mailbox", "key"], name="folder_key")]

    def __str__(self) -> str:
        return f"{self.mailbox} {self.name}"


class Listed(models.Model):
    """A message that a folder's listing has shown."""

    folder = models.ForeignKey(Folder, models.CASCADE, related_name="listed", db_index=False)
    provider_id = models.TextField()
    received = models.DateTimeField(null=True, blank=True)
    size = models.BigIntegerField()
    gone = models.BooleanField(default=False)

    class Meta:
        verbose_name = "listed message"
        constraints = [
            models.UniqueConstraint(fields=["folder", "provider_id"], name="listed_once")
        ]

    def __str__(self) -> str:
        return self.provider_id


class Ledger(models.Model):
    """One way of reading a folder: into this data object, with these settings."""

    folder = models.ForeignKey(Folder, models.CASCADE, related_name="ledgers")
    object = models.ForeignKey(DataObject, models.CASCADE, related_name="ledgers")
    fingerprint = models.CharField(max_length=64)
    settings = models.JSONField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["folder", "object", "fingerprint"], name="one_ledger")
        ]

    def __str__(self) -> str:
        return f"{self.folder} into {self.object}"


class Fate(models.TextChoices):
    SAVED = "saved"
    LEFT_OUT = "left_out"
    FAILED = "failed"
    WAITING = "waiting"
    DELETED = "deleted"


class Outcome(models.Model):
    """What became of a listed message."""

    ledger = models.ForeignKey(Ledger, models.CASCADE, related_name="outcomes", db_index=False)
    provider_id = models.TextField()
    fate = models.CharField(max_length=10, choices=Fate)
    reason = models.TextField(blank=True, help_text="The filter that left it out, or the fault.")
    email = models.ForeignKey(
        SavedEmail, models.CASCADE, null=True, blank=True, related_name="outcomes"
    )
    is_copy = models.BooleanField(default=False, help_text="Another message made its record.")
    failures = models.PositiveIntegerField(default=0)
    retry_at = models.DateTimeField(null=True, blank=True)
    dismissed = models.BooleanField(default=False, help_text="Its failure needs no more attention.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["ledger", "provider_id"], name="one_outcome")
        ]
        # Only a message that is still owed another try has a time for it.
        indexes = [
            models.Index(
                fields=["id"], condition=models.Q(retry_at__isnull=False), name="owed_outcomes"
            )
        ]

    def __str__(self) -> str:
        return f"{self.provider_id}: {self.fate}"
