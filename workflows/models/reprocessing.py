"""Putting stored mail through today's version of a workflow. `upkeep.reprocessing` does it."""

from django.db import models

from core.accounts.actor import Actor
from files.models import File
from records.models import SavedEmail
from workflows.models.definitions import Version, Workflow
from workflows.models.handling import Handling
from workflows.models.runs import Run


class ReprocessQuerySet(models.QuerySet["Reprocess"]):
    def visible_to(self, actor: Actor) -> "ReprocessQuerySet":
        return self.filter(
            models.Exists(Run.objects.visible_to(actor).filter(pk=models.OuterRef("run")))
        )

    def in_effect(self) -> "ReprocessQuerySet":
        return self.filter(run__dry_run=False, undo=None)


class Reprocess(models.Model):
    """It has the number of the run that leads it. If that is a dry run, it is a preview."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="reprocess")
    workflow = models.ForeignKey(Workflow, models.SET_NULL, null=True, related_name="reprocesses")
    version = models.ForeignKey(Version, models.SET_NULL, null=True, related_name="+")
    choice = models.JSONField(help_text="The days, senders or items, as they were asked for.")
    send = models.BooleanField(default=False)
    undo = models.ForeignKey(
        Run, models.PROTECT, null=True, blank=True, related_name="undoes", help_text="Its run."
    )

    objects = ReprocessQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "reprocesses"

    def __str__(self) -> str:
        return f"Reprocess {self.pk}"


class ReprocessItem(models.Model):
    """An email or a file. It gets a run of its own, as it did or would have on its day."""

    reprocess = models.ForeignKey(Reprocess, models.CASCADE, related_name="items")
    email = models.ForeignKey(SavedEmail, models.SET_NULL, null=True, blank=True, related_name="+")
    file = models.ForeignKey(File, models.SET_NULL, null=True, blank=True, related_name="+")
    arrived = models.DateTimeField()
    is_new = models.BooleanField(default=False, help_text="The workflow had never handled it.")
    claims = models.JSONField(
        default=list, help_text="For each trigger or step that takes it, fields of a `Handling`."
    )
    left_out = models.BooleanField(default=False)
    note = models.TextField(blank=True, help_text="Such as why it is left out.")
    run = models.ForeignKey(
        Run, models.SET_NULL, null=True, blank=True, related_name="+", help_text="Its first."
    )
    earlier = models.ForeignKey(
        Run, models.SET_NULL, null=True, blank=True, related_name="+", help_text="That had it last."
    )
    as_of = models.DateTimeField(null=True, blank=True, help_text="For tags such as $date.")
    takes_over = models.BooleanField(default=False, help_text="Its run has its `Handling` rows.")
    before = models.JSONField(
        default=dict, help_text="By id, those rows as they were, for an undo."
    )

    def __str__(self) -> str:
        return f"Item {self.pk} of {self.reprocess}"

    @property
    def handlings(self) -> list[Handling]:
        """Not saved. One with no `step` is for Read Records."""
        about = {"email": self.email, "file": self.file, "workflow_id": self.reprocess.workflow_id}
        return [Handling(**about, **each) for each in self.claims]

    @property
    def leaves_handlings(self) -> bool:
        """As in a preview, or if a send is still owed for it."""
        return not self.takes_over and any(each["step"] for each in self.claims)
