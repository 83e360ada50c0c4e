"""The record of what each workflow has handled."""

from typing import Any

from django.db import models
from django.utils import timezone

from core.accounts.actor import Actor
from files.models import File
from records.models import Mailbox, SavedEmail
from workflows.models.definitions import Workflow
from workflows.models.runs import Run


def moved_to(state: str, **fields: Any) -> dict[str, Any]:
    """What a move sets."""
    return {"state": state, "updated_at": timezone.now(), **fields}


class HandlingQuerySet(models.QuerySet["Handling"]):
    def left_undone(self) -> "HandlingQuerySet":
        """What a run did not finish, unlike what it only found waiting for a decision."""
        undone = models.Q(started=True) | models.Q(cause=Handling.Cause.FAILED)
        return self.needing_attention().filter(undone).exclude(cause__in=IN_REVIEW)

    def in_review(self) -> "HandlingQuerySet":
        return self.needing_attention().filter(cause__in=IN_REVIEW)

    def visible_to(self, actor: Actor) -> "HandlingQuerySet":
        seen = {
            "run": Run.objects.visible_to(actor),
            "email": SavedEmail.objects.visible_to(actor),
            "file": File.objects.visible_to(actor),
        }
        found = self
        for name, rows in seen.items():
            visible = models.Exists(rows.filter(pk=models.OuterRef(name)))
            found = found.filter(models.Q(**{name: None}) | visible)
        return found

    def needing_attention(self) -> "HandlingQuerySet":
        return self.filter(state=Handling.State.ATTENTION)

    def move(self, state: str, **fields: object) -> int:
        return self.update(**moved_to(state, **fields))


class Handling(models.Model):
    """What one workflow has done with one email or file, which is called an item.

    waiting ─► running ─► done
                  └─────► attention ─► running again, or dismissed

    An item can also begin at attention, if a person must first decide. The row outlives its run
    and its email, so that no copy is handed over again.
    """

    class State(models.TextChoices):
        WAITING = "waiting"  # For a run to be started, as during a pause.
        RUNNING = "running"
        DONE = "done"
        ATTENTION = "attention", "Needs attention"
        DISMISSED = "dismissed"

    class Cause(models.TextChoices):
        FAILED = "failed"
        HELD = "held"  # For its sender.
        EDIT = "edit"  # It is older than the edit that made it match.
        RESTORE = "restore"  # It may have been handled after the backup was made.
        UNDONE = "undone"  # Its load.
        CHECK = "check"  # This and the next have a `Review`.
        APPROVAL = "approval"

    workflow = models.ForeignKey(
        Workflow, models.SET_NULL, null=True, related_name="handlings", db_index=False
    )
    step = models.CharField(
        max_length=200, blank=True, help_text="The key of the step that claims it, or `trigger`."
    )
    item = models.CharField(max_length=64, help_text="An email's fingerprint or a file's identity.")
    state = models.CharField(max_length=10, choices=State)
    cause = models.CharField(max_length=10, choices=Cause, blank=True)
    reason = models.TextField(blank=True)
    run = models.ForeignKey(Run, models.SET_NULL, null=True, blank=True, related_name="handlings")
    turn = models.CharField(max_length=64, blank=True, help_text="Of the loop around that step.")
    variant = models.CharField(
        max_length=64, blank=True, help_text="Of a save whose loop chooses its files or its target."
    )
    started = models.BooleanField(default=False, help_text="That run has handed it to its steps.")
    email = models.ForeignKey(
        SavedEmail, models.SET_NULL, null=True, blank=True, related_name="handlings"
    )
    fingerprint = models.CharField(
        max_length=64, blank=True, help_text="Its email's, if a save or a trigger claimed it."
    )
    mailbox = models.ForeignKey(
        Mailbox, models.SET_NULL, null=True, blank=True, related_name="+", db_index=False
    )
    file = models.ForeignKey(File, models.SET_NULL, null=True, blank=True, related_name="handlings")
    files = models.JSONField(default=list, help_text="Those that are handed over with it.")
    failed_files = models.JSONField(default=list, help_text="If the others are done.")
    name = models.TextField(blank=True, help_text="Of what has no record, such as a server file.")
    updated_at = models.DateTimeField(default=timezone.now)

    objects = HandlingQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workflow", "step", "item"], name="handled_once")
        ]
        indexes = [
            models.Index(fields=["workflow", "fingerprint"], name="handled_emails"),
            models.Index(fields=["id"], condition=models.Q(state="waiting"), name="items_waiting"),
            models.Index(fields=["id"], condition=models.Q(state="attention"), name="items_stuck"),
        ]

    def __str__(self) -> str:
        return f"Item {self.pk}"

    @property
    def files_left(self) -> list[int]:
        return self.failed_files or self.files


IN_REVIEW = (Handling.Cause.CHECK, Handling.Cause.APPROVAL)
