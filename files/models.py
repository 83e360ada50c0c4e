from collections.abc import Iterable
from typing import Any

from django.apps import apps
from django.db import models
from django.utils import timezone
from django.utils.functional import cached_property

from core import prepared
from core.accounts.actor import Actor
from core.db import Alphabetical
from core.models import Token
from vaults.models import Vault, visible_vaults
from vaults.policy import limited_against


class Blob(models.Model):
    """Bytes in the file store, kept once however many files and emails share them."""

    sha256 = models.CharField(max_length=64, primary_key=True)
    size = models.BigIntegerField()

    # From `blobs.store` to `blobs.register`: the generation whose name the bytes have.
    stored_as = 0

    def __str__(self) -> str:
        return self.sha256


class Label(models.Model):
    name = models.CharField(max_length=100, unique=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class FileQuerySet(models.QuerySet["File"]):
    def visible_to(self, actor: Actor) -> "FileQuerySet":
        files = self.filter(vault__in=visible_vaults(actor))
        if closed := limited_against(actor):
            files = files.exclude(other_vaults__in=closed)
        return actor.within_limits(files)

    def inside(self, containers: Iterable[int]) -> dict[int, int]:
        """The files at any depth in those, each with its own container. Filter first to prune."""
        found: dict[int, int] = {}
        level = list(containers)
        while level:
            below = dict(self.filter(parent__in=level).values_list("pk", "parent"))
            found, level = found | below, list(below)
        return found

    def limited_to(self, actor: Actor, token: Token) -> "FileQuerySet":
        """The attachments of the emails that it may see."""
        emails = apps.get_model("records.SavedEmail").objects.visible_to(actor)
        return self.filter(models.Exists(emails.filter(attachments__file=models.OuterRef("pk"))))


class File(models.Model):
    blob = models.ForeignKey(Blob, models.PROTECT, related_name="files")
    name = models.CharField(max_length=255)
    content_type = models.CharField(max_length=255)
    # With an index here, SQLite would fetch all of a vault's files and sort them for each page.
    vault = models.ForeignKey(Vault, models.PROTECT, related_name="files", db_index=False)
    other_vaults = models.ManyToManyField(
        Vault, blank=True, related_name="+", help_text="Those that the run which made it had read."
    )
    parent = models.ForeignKey(
        "self",
        models.PROTECT,
        null=True,
        blank=True,
        related_name="contents",
        help_text="The container that it was unpacked from.",
    )
    labels = models.ManyToManyField(Label, blank=True, related_name="files")
    event_key = models.CharField(
        max_length=64,
        db_index=True,
        help_text="The key of its File Received event. A copy that is saved anew has the same.",
    )
    identity = models.CharField(
        max_length=64,
        db_index=True,
        help_text="The same for this file in every copy of its email. Otherwise its `event_key`.",
    )
    locked = models.BooleanField(default=False, help_text="It waits for a password that fits.")
    problem = models.TextField(blank=True, help_text="Why it could not be opened or unpacked.")
    created_at = models.DateTimeField(default=timezone.now)
    text_due = models.DateTimeField(
        null=True, blank=True, default=timezone.now, help_text="Empty once its text has been read."
    )

    objects = FileQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(Alphabetical("name"), "id", "vault", name="files_by_name"),
            models.Index(
                fields=["text_due"],
                condition=models.Q(text_due__isnull=False),
                name="files_to_read",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @cached_property
    def label_list(self) -> list["Label"]:
        """A list is much cheaper to prefetch than a queryset."""
        return list(self.labels.all())

    @property
    def vault_ids(self) -> list[int]:
        return [self.vault_id, *prepared.fetch(_other_vaults, self.pk)]


def _other_vaults(file: int) -> models.QuerySet[Any, int]:
    return File.other_vaults.through.objects.filter(file=file).values_list("vault", flat=True)


class FileText(models.Model):
    """What Read Document found in a file."""

    file = models.OneToOneField(File, models.CASCADE, primary_key=True, related_name="+")
    note = models.TextField(blank=True, help_text="Why there is no text, or not all of it.")
    failed = models.BooleanField(default=False)
    text = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"Text of file {self.pk}"


class FileWords(models.Model):
    """What a search finds a file by. See `core.search`."""

    file = models.OneToOneField(
        File, models.CASCADE, primary_key=True, db_column="rowid", related_name="+"
    )

    class Meta:
        managed = False
        verbose_name_plural = "file words"

    def __str__(self) -> str:
        return f"Words of file {self.pk}"


class Removal(models.Model):
    """Bytes that were given up. If they come again, they get a new name."""

    sha256 = models.CharField(max_length=64, primary_key=True)
    generation = models.PositiveIntegerField(help_text="The names of all earlier ones are dead.")
    owed = models.BooleanField(default=True, help_text="The store may still hold a dead name.")

    class Meta:
        indexes = [
            models.Index(fields=["sha256"], condition=models.Q(owed=True), name="removals_owed")
        ]

    def __str__(self) -> str:
        return self.sha256


class RemovalPause(models.Model):
    """No bytes are given up before this time."""

    until = models.DateTimeField()

    def __str__(self) -> str:
        return f"Pause until {self.until:%Y-%m-%d %H:%M} UTC"
