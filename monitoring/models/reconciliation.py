from typing import Any

from django.db import models
from django.utils import timezone

from core.models import User
from ingestion.limits import may_use_own_mailbox
from records.models import Mailbox
from vaults.models import Connection, Vault
from workflows.models import Run


class Standing(models.TextChoices):
    """Each message of a folder in use has exactly one."""

    SAVED = "saved"
    LEFT_OUT = "left_out", "Left out"
    HELD = "held"
    DELETED = "deleted"
    FAILED = "failed"
    UNACCOUNTED = "unaccounted"


def may_read_reports(user: User | None) -> bool:
    return not user or user.sees_unsaved_mail


class ReconciliationQuerySet(models.QuerySet["Reconciliation"]):
    def visible_to(self, user: User | None) -> "ReconciliationQuerySet":
        """For those who may look into the mailbox, and see every vault that the report tells of."""
        closed = Vault.objects.exclude(pk__in=Vault.objects.visible_to(user))
        reports = self.exclude(vaults__in=closed).exclude(mailbox__connection__vault__in=closed)
        if not may_read_reports(user):
            return reports.none()
        if not (user and user.token and user.token.limited):
            return reports
        if user.token.data_objects:  # A report covers them all.
            return reports.none()
        allowed = models.Q(mailbox__connection__in=Connection.objects.visible_to(user))
        if may_use_own_mailbox(user):
            allowed |= models.Q(mailbox__isnull=False, mailbox__connection=None)
        return reports.filter(allowed)


class Reconciliation(models.Model):
    """A report of how a mailbox compared with SPARK, before any repair."""

    mailbox = models.ForeignKey(Mailbox, models.SET_NULL, null=True, related_name="+")
    mailbox_name = models.TextField()
    vaults = models.ManyToManyField(Vault, related_name="+")
    run = models.OneToOneField(Run, models.SET_NULL, null=True, blank=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    saved = models.PositiveIntegerField(default=0)
    left_out = models.PositiveIntegerField(default=0)
    held = models.PositiveIntegerField(default=0)
    deleted = models.PositiveIntegerField(default=0)
    failed = models.PositiveIntegerField(default=0)
    unaccounted = models.PositiveIntegerField(default=0)
    moved = models.PositiveIntegerField(default=0, help_text="Found outside the folders in use.")
    folders = models.JSONField(default=list, help_text="The counts of each folder in use.")
    reasons = models.JSONField(default=list, help_text="How many were not saved for each reason.")
    messages = models.JSONField(default=list, help_text="Those that were not saved, or were moved.")
    problems = models.JSONField(default=list, help_text="What could not be checked.")

    objects = ReconciliationQuerySet.as_manager()

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"Reconciliation of {self.mailbox_name}"

    @property
    def in_mailbox(self) -> int:
        return sum(getattr(self, standing) for standing in Standing.values)

    def as_dict(self) -> dict[str, Any]:
        """Fit for JSON."""
        fields = ["in_mailbox", *Standing.values, "moved", "folders", "reasons", "messages"]
        return {
            "id": self.pk,
            "mailbox": self.mailbox_name,
            "created_at": self.created_at.isoformat(),
            **{name: getattr(self, name) for name in [*fields, "problems"]},
        }
