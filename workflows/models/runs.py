"""Runs, their steps, and what those leave behind."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.utils import timezone

from core import prepared
from core.accounts.actor import Actor
from core.db import OrderedJSONField
from core.models import Event, Token
from vaults.models import Vault, visible_vaults
from workflows.models.definitions import Version, Workflow

if TYPE_CHECKING:  # Every command loads the models, and many need no pydantic.
    from workflows.definitions.schema import Definition


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    WAITING = "waiting"  # For a person. It has ended, and another run goes on from it.
    REJECTED = "rejected"  # Some of what waited.


# Ways for a run to start, besides the triggers.
DIRECT = "direct"  # One step, outside any workflow.
POLL = "poll"  # A trigger's own look for something new.
TRIGGER_PATH = "0"  # The place of the table that a run starts with.
UNFINISHED = (Status.QUEUED, Status.RUNNING)
# Nothing in such a run has failed.
THROUGH = (Status.SUCCEEDED, Status.WAITING, Status.REJECTED)


class Queue(models.TextChoices):
    RUNS = "runs"
    DRY_RUNS = "dry_runs"
    BACKFILLS = "backfills"


class Sending(models.TextChoices):
    """Unless a run has one of these, it sends what no earlier pass has."""

    AGAIN = "again"
    NOTHING = "nothing"  # In a reprocess, or if a restore has forgotten the run that sent it.


class RunQuerySet(models.QuerySet["Run"]):
    def visible_to(self, actor: Actor) -> "RunQuerySet":
        """A run shows what it read, so it is as closed as every vault that it used."""
        closed = Vault.objects.exclude(pk__in=visible_vaults(actor))
        visible = self.exclude(vaults__in=closed)
        if not actor.sees_unsaved_mail:
            own = models.Q(token=actor.token) if actor.token else models.Q(pk=None)
            visible = visible.filter(models.Q(dry_run=False) | own)
        if actor.is_limited:  # Only its own runs kept to its limits.
            return visible.filter(token=actor.token)
        return visible

    def went_through(self) -> "RunQuerySet":
        return self.filter(models.Q(status__in=THROUGH) | models.Q(partial=True))

    def worth_listing(self) -> "RunQuerySet":
        found = self.filter(~models.Q(trigger=POLL) | models.Q(status=Status.FAILED))
        return found.exclude(reprocessing__isnull=False, dry_run=True)


class Run(models.Model):
    """One execution of a workflow, or of a single step that someone asked for."""

    workflow = models.ForeignKey(
        Workflow, models.SET_NULL, null=True, blank=True, related_name="runs"
    )
    version = models.ForeignKey(Version, models.SET_NULL, null=True, blank=True)
    name = models.CharField(max_length=200)
    definition = models.JSONField(encoder=DjangoJSONEncoder)
    trigger = models.CharField(max_length=30)
    event = models.ForeignKey(Event, models.PROTECT, null=True, blank=True, related_name="runs")
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.PROTECT,
        null=True,
        blank=True,
        help_text="Whose access it has. Nobody's means that of the command line.",
    )
    token = models.ForeignKey(
        Token, models.PROTECT, null=True, blank=True, help_text="Its limits hold for every step."
    )
    vaults = models.ManyToManyField(Vault, blank=True, related_name="runs")
    variables = models.JSONField(default=dict, encoder=DjangoJSONEncoder)
    zone = models.CharField(max_length=64, blank=True, help_text="That of its schedule, if any.")
    schedules = models.JSONField(default=list, help_text="Those that started it, as written.")
    chain = models.JSONField(default=list, help_text="The workflows that led to it.")
    callers = models.JSONField(
        default=list, help_text="Who had seen the address of the webhook that gave it its input."
    )
    follows = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        help_text="The run whose emails or files it takes up.",
    )
    original = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        help_text="If it is a retry, the first pass. No effect is repeated among their passes.",
    )
    redone_by = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        help_text="The run that took over the last of what it left undone.",
    )
    reprocessing = models.ForeignKey(
        "workflows.ReprocessItem",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="runs",
        help_text="If it is part of a reprocess, the email or file whose loads it replaces.",
    )
    step_ids = models.JSONField(default=dict, help_text="For a dry run of what is not saved.")
    start_at = models.DateTimeField(
        null=True, blank=True, help_text="For a dry run: a start to try, before it is chosen."
    )
    keeps_effects = models.BooleanField(
        default=True, help_text="False if it began before SPARK kept what each effect was for."
    )
    sending = models.CharField(max_length=10, choices=Sending, blank=True)
    only_items = models.BooleanField(
        default=False, help_text="It reads no mailbox, and has just what it was given."
    )
    dry_run = models.BooleanField(default=False)
    queue = models.CharField(
        max_length=20,
        choices=Queue,
        blank=True,
        help_text="Empty when the command that started it runs it.",
    )

    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    error = models.TextField(blank=True)
    partial = models.BooleanField(default=False, help_text="Every step ran, but some items failed.")
    did_work = models.BooleanField(default=False, help_text="It saved, loaded or sent something.")
    emptied = models.BooleanField(default=False, help_text="Records that it handled were deleted.")
    attempt = models.PositiveIntegerField(default=0)
    round = models.PositiveIntegerField(default=0, help_text="How often it was resumed.")
    stalls = models.PositiveIntegerField(default=0, help_text="Workers lost with no progress made.")
    progress_mark = models.CharField(max_length=100, blank=True)
    retry_at = models.DateTimeField(null=True, blank=True)
    lease_until = models.DateTimeField(null=True, blank=True)
    woken_at = models.DateTimeField(default=timezone.now)
    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True, blank=True)
    finished_at = models.DateTimeField(null=True, blank=True)

    objects = RunQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workflow", "event"], name="one_run_for_an_event")
        ]
        indexes = [models.Index(fields=["status", "woken_at"])]

    def __str__(self) -> str:
        return f"{self.name} #{self.pk}"

    @property
    def actor(self) -> Actor:
        return Actor.of(self.user, self.token) if self.user else Actor.system()

    @property
    def parsed(self) -> "Definition":
        from workflows.definitions.schema import Definition

        return Definition.model_validate(self.definition)

    @property
    def of_workflow(self) -> bool:
        """False for a single step that a person or a command asked for."""
        return self.trigger != DIRECT

    @property
    def is_quiet(self) -> bool:
        """It notifies nobody and starts no other workflow."""
        return bool(self.reprocessing_id) and self.sending == Sending.NOTHING

    @property
    def can_resume(self) -> bool:
        stopped = self.status in (Status.FAILED, Status.CANCELLED) and not self.partial
        stopped = stopped and not (self.emptied or self.redone_by_id)
        return stopped and bool(self.queue) and not self.dry_run and self.trigger != POLL

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def went_through(self) -> bool:
        """No step stopped it. What it could not finish needs attention."""
        return self.status in THROUGH or self.partial

    @cached_property
    def decision(self) -> Any:
        """The `Review`, if it goes on from the step at which another run's rows waited."""
        return self.continues.filter(taken_over=False).first() if self.original_id else None

    def with_continuations(self) -> list["Run"]:
        """It, and those that have gone on with rows that it kept back."""
        later = Run.objects.filter(continues__run=self, continues__taken_over=False).order_by("pk")
        return [self, *(run for each in later for run in each.with_continuations())]

    def step_at(self, path: str) -> "StepRun | None":
        found = prepared.first(
            lambda pk, at: StepRun.objects.filter(run=pk, path=at), self.pk, path
        )
        if found:
            found.run = self
        return found

    def used_vaults(self) -> list[Vault]:
        return prepared.fetch(lambda pk: Vault.objects.filter(runs=pk).order_by("pk"), self.pk)

    @property
    def passes(self) -> "RunQuerySet":
        """The first pass and its retries, this run among them."""
        first = self.original_id or self.pk
        return Run.objects.filter(models.Q(pk=first) | models.Q(original=first))


class Carries(models.TextChoices):
    """What a step's table stems from. Empty if no step has started one."""

    ITEMS = "items"
    LOOKUP = "lookup"  # Such as stored records, a query or a named file.
    IDLE = "idle"  # In a retry, from a save that has no part in it.
    NOTHING = "nothing"  # All of it waits for a person, so no step runs on it.


class StepRun(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="steps")
    path = models.CharField(max_length=500, help_text="Its place in the workflow.")
    key = models.CharField(max_length=200, blank=True, help_text="Its id, after its callers'.")
    turn = models.CharField(max_length=64, blank=True, help_text="Tells a loop's rows apart.")
    carries = models.CharField(max_length=10, choices=Carries, blank=True)
    action = models.CharField(max_length=50)
    name = models.CharField(max_length=200, blank=True)
    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING)
    error = models.TextField(blank=True)
    ignored = models.BooleanField(default=False, help_text="It failed, and the run went on.")
    round = models.PositiveIntegerField(default=0)
    retries = models.PositiveIntegerField(default=0)
    passes_on = models.ForeignKey(
        "self",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="+",
        help_text="The step whose table is its output, if it makes none of its own.",
    )
    result = models.JSONField(default=dict, encoder=DjangoJSONEncoder)
    columns = models.JSONField(default=list)
    row_count = models.PositiveBigIntegerField(default=0)
    done = models.PositiveBigIntegerField(default=0)
    total = models.PositiveBigIntegerField(default=0)
    started_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["run", "path"], name="step_runs_once")]

    def __str__(self) -> str:
        return f"{self.run} step {self.path}"


class Effect(models.Model):
    """What a step sent, made or found for a part of its input. No retry repeats it."""

    step = models.ForeignKey(StepRun, models.CASCADE, related_name="effects", db_index=False)
    part = models.CharField(max_length=100, help_text="An email, a file, a row, or the whole run.")
    result = models.CharField(max_length=100, help_text="What the step knows the effect by.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["step", "part"], name="one_effect")]

    def __str__(self) -> str:
        return f"{self.step} for {self.part}"


class SetAside(models.Model):
    """An email or file that failed or waits in a step, which went on with the others."""

    step = models.ForeignKey(StepRun, models.CASCADE, related_name="set_aside")
    title = models.TextField(blank=True)
    record = models.BigIntegerField(null=True, blank=True)
    files = models.JSONField(default=list)
    reason = models.TextField()
    waits = models.BooleanField(db_default=False, help_text="For a person. It has not failed.")
    review = models.ForeignKey(
        "workflows.Review", models.CASCADE, null=True, blank=True, related_name="items"
    )

    class Meta:
        ordering = ["pk"]
        verbose_name_plural = "set aside"

    def __str__(self) -> str:
        return self.reason


class LogLine(models.Model):
    step = models.ForeignKey(StepRun, models.CASCADE, related_name="log")
    level = models.CharField(max_length=10, default="info")
    message = models.TextField()
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.message


class TableChunk(models.Model):
    """Consecutive rows of a step's output."""

    step = models.ForeignKey(StepRun, models.CASCADE, related_name="chunks")
    start = models.PositiveBigIntegerField()
    rows = OrderedJSONField(encoder=DjangoJSONEncoder)
    packed = models.BinaryField(null=True, help_text="A block's cells. `rows` then has its first.")
    one_origin = models.BooleanField(db_default=False, help_text="All its rows have the same.")
    # The ids that its rows name lie between these, so a deletion reads few chunks.
    least_record = models.BigIntegerField(null=True, blank=True)
    most_record = models.BigIntegerField(null=True, blank=True)
    least_file = models.BigIntegerField(null=True, blank=True)
    most_file = models.BigIntegerField(null=True, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["step", "start"], name="chunk_place")]
        indexes = [
            models.Index(fields=["least_record", "most_record"], name="chunks_by_record"),
            models.Index(fields=["least_file", "most_file"], name="chunks_by_file"),
        ]

    def __str__(self) -> str:
        return f"{self.step} from row {self.start + 1}"
