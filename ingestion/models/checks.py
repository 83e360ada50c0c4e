"""How the workflows of one mailbox share it."""

from django.db import models
from django.utils import timezone

from records.models import Mailbox
from vaults.models import Connection
from workflows.models import Run, StepRun, Workflow


class MailboxCheck(models.Model):
    """How far the check that a mailbox's Email Received workflows share has listed it."""

    mailbox = models.OneToOneField(Mailbox, models.CASCADE, related_name="+")
    cursors = models.JSONField(default=dict, help_text="By the folder's key.")
    run = models.ForeignKey(Run, models.SET_NULL, null=True, blank=True, related_name="+")

    def __str__(self) -> str:
        return f"Check of {self.mailbox}"


class Watch(models.Model):
    """An Email Received workflow's last poll, and whether it has needed another since."""

    workflow = models.OneToOneField(Workflow, models.CASCADE, related_name="watch")
    mailbox = models.ForeignKey(Mailbox, models.CASCADE, related_name="watches")
    poll = models.BigIntegerField(help_text="The run's id. It is 0 once another poll is needed.")
    up_to_date = models.BooleanField(default=False, help_text="That poll left nothing to do.")
    terms = models.CharField(max_length=64, help_text="A hash of all that the poll went by.")
    ledgers = models.JSONField(default=list, help_text="The ids of those that the poll wrote.")

    class Meta:
        verbose_name_plural = "watches"

    def __str__(self) -> str:
        return f"{self.workflow} on {self.mailbox}"


class Turn(models.Model):
    """A step's place in the line for a connection."""

    connection = models.ForeignKey(Connection, models.CASCADE, related_name="+")
    step = models.OneToOneField(StepRun, models.CASCADE, related_name="+")
    asked_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.step} on {self.connection}"


class Outage(models.Model):
    """The last attempts to read a connection's mail have all failed."""

    connection = models.OneToOneField(Connection, models.CASCADE, related_name="+")
    login = models.CharField(max_length=64, help_text="A hash of the settings that were tried.")
    failures = models.PositiveIntegerField(default=0)
    error = models.TextField()
    refused = models.BooleanField(default=False, help_text="The server refused the sign-in.")
    failed_at = models.DateTimeField(default=timezone.now)
    retry_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Outage of {self.connection}"
