"""Expected deliveries, health checks and reconciliation reports."""

from typing import TYPE_CHECKING

from django.db import models
from django.utils import timezone

from core.accounts.actor import Actor
from core.models import User
from records.models import Mailbox, SavedEmail, may_use_own_mailbox
from vaults.models import Connection, HoldsSecret, Vault
from workflows.models import Run, Workflow

# Every command loads the models, so they leave the saving of mail unloaded until it is used.
if TYPE_CHECKING:
    from monitoring.expectations.settings import ExpectationSettings


class ExpectationQuerySet(models.QuerySet["Expectation"]):
    def visible_to(self, actor: Actor) -> "ExpectationQuerySet":
        from ingestion.explorer.messages import mailboxes_of

        if actor.token and actor.token.data_objects:
            return self.none()  # It tells of a whole mailbox, whatever the data object.
        return self.filter(mailbox__in=mailboxes_of(actor))


class Expectation(models.Model):
    """Mail that should arrive by a time, again and again."""

    name = models.CharField(max_length=200, unique=True)
    mailbox = models.ForeignKey(Mailbox, models.CASCADE, related_name="expectations")
    workflow = models.ForeignKey(Workflow, models.SET_NULL, null=True, blank=True, related_name="+")
    terms = models.JSONField(help_text="The rest of its settings.")
    author = models.ForeignKey(User, models.SET_NULL, null=True, blank=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now, help_text="It counts from this day.")
    changed_at = models.DateTimeField(
        null=True, blank=True, help_text="Earlier days are not judged by its present settings."
    )

    objects = ExpectationQuerySet.as_manager()

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def settings(self) -> "ExpectationSettings":
        from monitoring.expectations.settings import ExpectationSettings

        workflow = self.workflow.name if self.workflow else ""
        names = {"name": self.name, "mailbox": self.mailbox.name, "workflow": workflow}
        return ExpectationSettings.model_validate(self.terms | names)


class DeliveryState(models.TextChoices):
    WAITING = "waiting", "Waiting"
    ARRIVED = "arrived", "Arrived"
    LATE = "late", "Arrived late"
    INCOMPLETE = "incomplete", "Incomplete"
    MISSING = "missing", "Missing"
    ATTENTION = "needs_attention", "Needs attention"
    CANNOT_TELL = "cannot_tell", "Cannot tell"
    WAIVED = "waived", "Waived"
    NOT_DUE = "not_due", "Not due"


class DueDay(models.Model):
    """How one day's delivery stands."""

    expectation = models.ForeignKey(Expectation, models.CASCADE, related_name="days")
    day = models.DateField(help_text="In the expectation's time zone.")
    due_at = models.DateTimeField(null=True, blank=True)
    state = models.CharField(max_length=20, choices=DeliveryState, default=DeliveryState.WAITING)
    reason = models.TextField(blank=True)
    email = models.ForeignKey(SavedEmail, models.SET_NULL, null=True, blank=True, related_name="+")
    arrived_at = models.DateTimeField(null=True, blank=True)
    checked_at = models.DateTimeField(null=True, blank=True)
    looked_at = models.DateTimeField(null=True, blank=True, help_text="Into every live folder.")
    sighting = models.TextField(blank=True, help_text="What that look found, which is not saved.")
    look_error = models.TextField(blank=True, help_text="Why the last look failed.")
    note = models.TextField(blank=True, help_text="Why it was waived.")
    waived_by = models.ForeignKey(User, models.SET_NULL, null=True, blank=True, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["expectation", "day"], name="due_once")]

    def __str__(self) -> str:
        return f"{self.expectation} on {self.day}"


class Holiday(models.Model):
    """A day that is no business day in this workspace, whatever the calendar."""

    day = models.DateField(unique=True)
    name = models.CharField(max_length=200, blank=True)

    class Meta:
        ordering = ["day"]

    def __str__(self) -> str:
        return f"{self.day} {self.name}".strip()


class HealthCheck(HoldsSecret):
    """The turns of the check. There is one row, and its secret is the address to ping."""

    due_at = models.DateTimeField(default=timezone.now)
    checked_at = models.DateTimeField(null=True, blank=True)
    clock_put_back_at = models.DateTimeField(null=True, blank=True)
    pinged_at = models.DateTimeField(null=True, blank=True)
    ping_error = models.TextField(blank=True)
    backed_up_at = models.DateTimeField(null=True, blank=True)
    backup_tried_at = models.DateTimeField(null=True, blank=True, help_text="By the schedule.")
    backup_error = models.TextField(blank=True, db_default="")
    installation = models.CharField(
        max_length=32, blank=True, db_default="", help_text="It marks a backup folder as its own."
    )

    def __str__(self) -> str:
        return "Health check"

    @classmethod
    def current(cls) -> "HealthCheck":
        return cls.objects.get_or_create(pk=1)[0]


class Symptom(models.Model):
    """An alarm that the check has seen lately. It tells a lasting one from a blip."""

    key = models.CharField(max_length=100, unique=True)
    since = models.DateTimeField()
    seen_at = models.DateTimeField()
    announced = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.key


class ReconciledState(models.TextChoices):
    """Each message of a folder in use has exactly one, over all the saves that read it.

    They follow `OutcomeState`, except that held also covers waiting for attachments, and deleted
    covers rejected. Unaccounted means that it was neither saved nor left out.
    """

    SAVED = "saved"
    LEFT_OUT = "left_out", "Left out"
    HELD = "held"
    DELETED = "deleted"
    FAILED = "failed"
    UNACCOUNTED = "unaccounted"


def may_read_reports(actor: Actor) -> bool:
    return actor.sees_unsaved_mail


class ReconciliationQuerySet(models.QuerySet["Reconciliation"]):
    def visible_to(self, actor: Actor) -> "ReconciliationQuerySet":
        """For those who may look into the mailbox, and see every vault that the report tells of."""
        closed = Vault.objects.exclude(pk__in=Vault.objects.visible_to(actor))
        reports = self.exclude(vaults__in=closed).exclude(mailbox__connection__vault__in=closed)
        if not may_read_reports(actor):
            return reports.none()
        if not (actor.token and actor.is_limited):
            return reports
        if actor.token.data_objects:  # A report covers them all.
            return reports.none()
        allowed = models.Q(mailbox__connection__in=Connection.objects.visible_to(actor))
        if may_use_own_mailbox(actor):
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
        return f"Mailbox audit of {self.mailbox_name}"

    @property
    def in_mailbox(self) -> int:
        return sum(getattr(self, standing) for standing in ReconciledState.values)
