from collections.abc import Collection

from django.db import models

from core.accounts.actor import Actor
from core.models import Token, User
from files.models import Blob, File
from records.models import DataObject, SavedEmail
from vaults.models import Vault
from vaults.policy import limited_against

# How the slot of a load ends whose rows are in another vault's table. See `vault_moves.py`.
ONLY_SUPERSEDES = " only supersedes"
# Where a rank has the ids of its email and its file. They stay there when those are deleted.
EMAIL_IN_RANK, FILE_IN_RANK = slice(32, 44), slice(45, 56)


class LoadQuerySet(models.QuerySet["Load"]):
    def limited_to(self, actor: Actor, token: Token) -> "LoadQuerySet":
        """Several mailboxes may feed one table."""
        emails = SavedEmail.objects.limited_to(actor, token)
        return self.filter(email__in=emails.values("pk")) if token.mailboxes else self

    def in_force(self) -> "LoadQuerySet":
        return self.filter(state=Load.State.LOADED)

    def with_own_rows(self) -> "LoadQuerySet":
        return self.exclude(slot__endswith=ONLY_SUPERSEDES)

    def visible_to(self, actor: Actor) -> "LoadQuerySet":
        published = self.filter(state__in=[Load.State.LOADED, Load.State.UNDONE])
        listed = published.filter(object__in=DataObject.objects.visible_to(actor))
        return actor.within_limits(listed.outside(limited_against(actor)))

    def outside(self, vaults: Collection[int]) -> "LoadQuerySet":
        return self.exclude(vaults__in=vaults) if vaults else self


class Load(models.Model):
    """One file's rows in a table. Which rows are current follows from the loads in force."""

    class State(models.TextChoices):
        LOADED = "loaded"
        UNDONE = "undone"
        EXPIRED = "expired"

    object = models.ForeignKey(DataObject, models.CASCADE, related_name="loads")
    vaults = models.ManyToManyField(
        Vault, blank=True, related_name="loads", help_text="Those that its run had read."
    )
    state = models.CharField(max_length=10, choices=State, default=State.LOADED)
    identity = models.CharField(max_length=64, help_text="The same for one file of one email.")
    name = models.TextField()
    file = models.ForeignKey(File, models.SET_NULL, null=True, blank=True, related_name="loads")
    email = models.ForeignKey(
        SavedEmail, models.SET_NULL, null=True, blank=True, related_name="loads"
    )
    arrived = models.DateTimeField()
    rank = models.CharField(max_length=80, help_text="Sorts by arrival. No two are equal.")
    claim = models.CharField(
        max_length=80,
        help_text="It supersedes the ranks below this, which those of its own email are not.",
    )
    mode = models.CharField(max_length=10)
    replaces_all = models.BooleanField(default=False)
    matched_on = models.JSONField(default=list, help_text="Its key or scope.")
    columns = models.JSONField(default=list, help_text="One that is wholly empty has no type.")
    row_count = models.PositiveBigIntegerField(default=0)
    serial = models.PositiveBigIntegerField(default=0, help_text="Counts its table's loads.")
    first_id = models.PositiveBigIntegerField(default=0, help_text="Of its rows.")
    blob = models.ForeignKey(
        Blob,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="loads",
        help_text="Its rows as Parquet, unless they are in chunks.",
    )
    run = models.ForeignKey("workflows.Run", models.SET_NULL, null=True, related_name="loads")
    step = models.TextField(help_text="The step's path in the run.")
    slot = models.CharField(
        max_length=300,
        blank=True,
        default="",
        help_text="The workflow, step and turn. It tells apart two tables of one file.",
    )
    loaded_at = models.DateTimeField(null=True, blank=True)
    new_at = models.DateTimeField(
        null=True, blank=True, help_text="When it was loaded, or else the load that it replaces."
    )
    undone_at = models.DateTimeField(null=True, blank=True)
    reprocess = models.ForeignKey(
        "workflows.Reprocess", models.SET_NULL, null=True, blank=True, related_name="made"
    )
    replaced_in = models.ForeignKey(
        "workflows.ReprocessItem", models.SET_NULL, null=True, blank=True, related_name="replaced"
    )

    objects = LoadQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["object", "identity", "slot"],
                condition=models.Q(state="loaded"),
                name="load_once",
            )
        ]
        indexes = [
            models.Index("object", "serial", name="loads_in_order"),
            models.Index("object", "rank", name="loads_by_rank"),
            models.Index("object", "identity", name="loads_by_identity"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def read_from(self) -> int | None:
        """The id of its file, even if that has been deleted."""
        if self.file_id or self.email_id:
            return self.file_id
        return int(self.rank[FILE_IN_RANK] or 0) or None

    @property
    def vault_ids(self) -> list[int]:
        return [self.object.vault_id, *self.vaults.values_list("pk", flat=True)]


class LoadChunk(models.Model):
    """Consecutive rows of a short load, a column at a time."""

    load = models.ForeignKey(Load, models.CASCADE, related_name="chunks", db_index=False)
    start = models.PositiveBigIntegerField(help_text="The place of its first row in the load.")
    names = models.TextField()
    packed = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["load", "start"], name="load_chunk_start")]

    def __str__(self) -> str:
        return f"From row {self.start + 1} of load {self.load_id}"


class LoadChange(models.Model):
    """What a reprocess did, or would do, to one file's rows in one table. It quotes no cell."""

    class Outcome(models.TextChoices):
        ADDED = "added"
        CHANGED = "changed"
        REMOVED = "removed"
        SAME = "same"
        KEPT = "kept"

    item = models.ForeignKey("workflows.ReprocessItem", models.CASCADE, related_name="changes")
    step = models.ForeignKey(
        "workflows.StepRun", models.CASCADE, null=True, blank=True, related_name="+"
    )
    part = models.CharField(max_length=64, help_text="Tells it from the item's others.")
    table = models.TextField(help_text="Its name.")
    file = models.ForeignKey(File, models.SET_NULL, null=True, blank=True, related_name="+")
    old = models.ForeignKey(Load, models.SET_NULL, null=True, blank=True, related_name="+")
    old_write = models.ForeignKey(
        "workflows.StepRun",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        help_text="In another database: the step that had written the rows.",
    )
    in_database = models.BooleanField(default=False)
    outcome = models.CharField(max_length=10, choices=Outcome)
    note = models.TextField(blank=True)
    columns = models.JSONField(default=list, help_text="Those that today's version gives it.")
    counts = models.JSONField(default=dict, help_text="Of added, removed and changed rows.")
    rows = models.ForeignKey(
        "workflows.StepRun",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        help_text="The first that differ. Like a step's output, they go with their email.",
    )

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["item", "part"], name="changed_once")]

    def __str__(self) -> str:
        return f"Change {self.pk} to {self.table}"


class TableState(models.Model):
    """A summary of a table's loads in force."""

    table = models.OneToOneField(DataObject, models.CASCADE, primary_key=True, related_name="+")
    serial = models.PositiveBigIntegerField(default=0, help_text="That of its last load.")
    removals = models.PositiveBigIntegerField(default=0, help_text="Loads undone or expired.")
    columns = models.JSONField(default=list)
    key = models.JSONField(default=list, help_text="The key or scope, on which all loads agree.")
    floor = models.CharField(max_length=80, blank=True, help_text="Lower ranks are replaced.")
    top_claim = models.CharField(max_length=80, blank=True)
    retired = models.JSONField(default=list, help_text="The files that the last merge replaced.")

    def __str__(self) -> str:
        return f"Table {self.table_id} after load {self.serial}"


class Snapshot(models.Model):
    """The rows of some consecutive loads that none of those supersedes. It can be made again."""

    table = models.ForeignKey(DataObject, models.CASCADE, related_name="snapshots")
    first = models.PositiveBigIntegerField(help_text="The serial of a load.")
    last = models.PositiveBigIntegerField()
    blob = models.ForeignKey(Blob, models.PROTECT, related_name="snapshots")
    columns = models.JSONField()
    row_count = models.PositiveBigIntegerField()
    least_rank = models.CharField(max_length=80)
    top_claim = models.CharField(max_length=80, blank=True)

    def __str__(self) -> str:
        return f"Loads {self.first} to {self.last} of table {self.table_id}"


class RowCounter(models.Model):
    """Its one row has the last id that was given to a table's row."""

    last = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return str(self.last)


class CheckResult(models.Model):
    """What the rules of one Check Rows step made of one file. It quotes no cell."""

    class Outcome(models.TextChoices):
        PASSED = "passed"
        BROKEN = "broken"
        NOT_CHECKED = "not_checked"

    run = models.ForeignKey("workflows.Run", models.CASCADE, related_name="check_results")
    step = models.ForeignKey("workflows.StepRun", models.CASCADE, related_name="check_results")
    name = models.TextField()
    file = models.ForeignKey(File, models.CASCADE, null=True, blank=True, related_name="+")
    email = models.ForeignKey(SavedEmail, models.CASCADE, null=True, blank=True, related_name="+")
    outcomes = models.JSONField(help_text="Each has a `rule`, its `outcome` and a `detail`.")
    reviews = models.ManyToManyField(
        "workflows.Review", blank=True, related_name="check_results", help_text="Of these rows."
    )

    def __str__(self) -> str:
        return f"Checks of {self.name}"


class SavedViewQuerySet(models.QuerySet["SavedView"]):
    def visible_to(self, actor: Actor) -> "SavedViewQuerySet":
        return self.filter(table__in=DataObject.objects.visible_to(actor))


class SavedView(models.Model):
    """How to group and chart a table. Each reader gets the rows that are open to them."""

    table = models.ForeignKey(DataObject, models.CASCADE, related_name="views", db_index=False)
    name = models.CharField(max_length=100)
    settings = models.TextField(help_text="As in the address of a view that is not saved.")
    owner = models.ForeignKey(User, models.SET_NULL, null=True, blank=True, related_name="+")
    changed_at = models.DateTimeField(auto_now=True)

    objects = SavedViewQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["table", "name"], name="view_name")]

    def __str__(self) -> str:
        return self.name


class ExcelLink(models.Model):
    """A secret address that gives one table, view or query, as its user may see it."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    secret_hash = models.CharField(max_length=64, unique=True, editable=False)
    name = models.CharField(max_length=200)
    is_private = models.BooleanField(default=False, help_text="It reads a personal vault.")
    table = models.ForeignKey(DataObject, models.CASCADE, null=True, blank=True, related_name="+")
    settings = models.TextField(blank=True, help_text="The table's filters, as in its address.")
    view = models.ForeignKey(SavedView, models.CASCADE, null=True, blank=True, related_name="+")
    question = models.JSONField(default=dict, help_text="A query, with the ids of what it names.")
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True, blank=True)
    is_paused = models.BooleanField(default=False, help_text="By a restore, until it is renewed.")
    last_used_at = models.DateTimeField(null=True, blank=True)
    counted_minute = models.BigIntegerField(default=0, editable=False)
    requests = models.IntegerField(default=0, editable=False, help_text="In the counted minute.")

    def __str__(self) -> str:
        """For those who keep the workspace."""
        name = "(in a personal vault)" if self.is_private else self.name
        return f"Link {self.pk} of {self.user}: {name}"
