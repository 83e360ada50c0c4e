"""What waits on a saved email: for its release, or for a password."""

from django.db import models

from core.models import Event
from files.models import File
from records.models import SavedEmail
from workflows.models import Workflow


class Deferred(models.Model):
    """What waits for a held email: an event to raise, or a workflow's firing."""

    email = models.ForeignKey(SavedEmail, models.CASCADE, related_name="deferred")
    event = models.ForeignKey(Event, models.CASCADE, null=True, blank=True, related_name="+")
    workflow = models.ForeignKey(Workflow, models.CASCADE, null=True, blank=True, related_name="+")
    details = models.JSONField(default=dict, help_text="The event to raise.")

    class Meta:
        verbose_name_plural = "deferred work"

    def __str__(self) -> str:
        return f"Work that waits for email {self.email_id}"


class Lock(models.Model):
    """A file that waits for a password, and how to go on saving once one fits."""

    file = models.ForeignKey(File, models.CASCADE, related_name="+", db_index=False)
    email = models.ForeignKey(SavedEmail, models.CASCADE, related_name="locks")
    level = models.PositiveSmallIntegerField(help_text="How many containers the file lies in.")
    terms = models.JSONField()
    key = models.CharField(max_length=64, help_text="A hash of the filters among the terms.")
    tried = models.CharField(max_length=64, blank=True, help_text="Which passwords did not fit.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["file", "key"], name="one_lock")]

    def __str__(self) -> str:
        return f"Lock on file {self.file_id}"
