"""Workflows, their versions, and what starts them."""

import secrets
from datetime import date, datetime, time
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.utils import timezone

from core import prepared
from core.accounts.actor import Actor
from core.db import OrderedJSONField
from core.models import Event, Workspace

if TYPE_CHECKING:  # Every command loads the models, and many need no pydantic.
    from workflows.definitions.schema import Definition

RESTORED = "workspace.restored"  # The kind of the event that a restore leaves.


class WorkflowState(models.TextChoices):
    DRAFT = "draft"
    ACTIVE = "active"
    PAUSED = "paused"


def new_token() -> str:
    return secrets.token_urlsafe(32)


def midnight(day: date | datetime | None = None) -> datetime:
    """When that day, or today, began in the workspace's time zone."""
    zone = ZoneInfo(Workspace.current().time_zone)
    if day is None or isinstance(day, datetime):
        day = timezone.localdate(day, zone)
    return datetime.combine(day, time.min, zone)


class Workflow(models.Model):
    name = models.CharField(max_length=200, unique=True)
    state = models.CharField(max_length=10, choices=WorkflowState, default=WorkflowState.DRAFT)
    trigger_type = models.CharField(
        max_length=30, default="manual", help_text="Its latest version's, for queries."
    )
    activated_at = models.DateTimeField(
        null=True, blank=True, help_text="Its trigger ignores what came before this."
    )
    start_at = models.DateTimeField(
        default=timezone.now, help_text="Earlier mail does not reach the steps after a save."
    )
    start_fixed = models.BooleanField(default=False, help_text="It has been activated once.")
    saves_older = models.BooleanField(default=True, help_text="Nobody chose its start.")
    used_from = models.PositiveIntegerField(
        null=True, blank=True, help_text="The first version that was activated or run."
    )
    handled_up_to = models.BigIntegerField(
        default=0, help_text="The last email saved by a release that kept no record of handling."
    )
    look_back_after = models.BigIntegerField(
        null=True, blank=True, help_text="After an edit: the last event offered to it anew."
    )
    backed_up_at = models.DateTimeField(null=True, blank=True)
    restored_at = models.DateTimeField(
        null=True, blank=True, help_text="It may have sent for mail between these two times."
    )
    last_success_at = models.DateTimeField(null=True, blank=True)
    polled_at = models.DateTimeField(null=True, blank=True)
    check_failing = models.BooleanField(default=False, help_text="Its trigger's last poll failed.")
    hook_token = models.CharField(max_length=64, unique=True, default=new_token, editable=False)
    hook_holders = models.ManyToManyField(
        settings.AUTH_USER_MODEL, related_name="+", editable=False, help_text="Who has seen it."
    )

    def __str__(self) -> str:
        return self.name

    @property
    def version(self) -> "Version":
        if not (latest := self.latest_version()):
            raise Version.DoesNotExist
        return latest

    def latest_version(self) -> "Version | None":
        """None until it is first saved."""
        latest = prepared.first(
            lambda pk: (
                Version.objects.filter(workflow=pk).select_related("author").order_by("-number")
            ),
            self.pk,
        )
        if latest:
            latest.workflow = self
        return latest


class Version(models.Model):
    """A workflow as it was saved once. It never changes."""

    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    definition = OrderedJSONField(encoder=DjangoJSONEncoder)
    step_ids = models.JSONField(
        default=dict, help_text="By path. See `workflows.definitions.step_ids`."
    )
    # With no author it has every shared vault, so a deleted author leaves a stand-in.
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workflow", "number"], name="version_number")
        ]

    def __str__(self) -> str:
        return f"{self.workflow} v{self.number}"

    @property
    def actor(self) -> Actor:
        """Whose access it has when it starts by itself."""
        return Actor.of(self.author) if self.author else Actor.system()

    @property
    def parsed(self) -> "Definition":
        from workflows.definitions.schema import Definition

        return Definition.model_validate(self.definition).identified(self.step_ids)


class Schedule(models.Model):
    """When an active workflow is next due."""

    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="schedules")
    timing = models.JSONField()
    topic = models.CharField(max_length=200, blank=True, help_text="News of this makes it due.")
    due_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"{self.workflow} at {self.due_at:%Y-%m-%d %H:%M} UTC"


class Firing(models.Model):
    """An event has matched a workflow. It outlives the run, so the event never fires again."""

    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="firings")
    event = models.ForeignKey(Event, models.CASCADE, related_name="firings")
    waiting = models.BooleanField(default=False, help_text="Until the workflow is active again.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workflow", "event"], name="fires_once")]
        indexes = [
            models.Index(fields=["id"], condition=models.Q(waiting=True), name="waiting_firings")
        ]

    def __str__(self) -> str:
        return f"{self.event} for {self.workflow}"
