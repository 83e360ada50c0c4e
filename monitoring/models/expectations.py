from django.db import models
from django.utils import timezone

from core.models import User
from ingestion.exploring.access import mailboxes_of
from monitoring.expectations.settings import ExpectationSettings
from records.models import Mailbox, SavedEmail
from workflows.models import Workflow


class ExpectationQuerySet(models.QuerySet["Expectation"]):
    def visible_to(self, user: User | None) -> "ExpectationQuerySet":
        if user and user.token and user.token.data_objects:
            return self.none()  # It tells of a whole mailbox, whatever the data object.
        return self.filter(mailbox__in=mailboxes_of(user))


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
    def settings(self) -> ExpectationSettings:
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
