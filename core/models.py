from zoneinfo import available_timezones

from django.contrib.auth.models import AbstractUser
from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from core import prepared
from core.net.addresses import validate_allowed_addresses
from formats.programs import DEFAULT_BLOCKED_EXTENSIONS


class Role(models.TextChoices):
    ADMIN = "admin"
    EDITOR = "editor"
    VIEWER = "viewer"


class User(AbstractUser):
    role = models.CharField(max_length=10, choices=Role, default=Role.VIEWER)
    sso_identity = models.CharField(
        max_length=64, blank=True, editable=False, help_text="A hash of the issuer and subject."
    )
    link_hash = models.CharField(
        max_length=64,
        blank=True,
        db_default="",
        editable=False,
        help_text="Of the latest sign-in link.",
    )
    deleted = models.BooleanField(
        default=False, editable=False, help_text="Only a stand-in is left, for what they made."
    )

    def save(self, *args: object, **kwargs: object) -> None:
        # The role alone decides who gets into Django admin.
        if self._state.adding and self.is_superuser:
            self.role = Role.ADMIN
        self.is_staff = self.is_superuser = self.is_admin
        super().save(*args, **kwargs)  # type: ignore[arg-type]

    @property
    def is_admin(self) -> bool:
        return self.role == Role.ADMIN

    @property
    def has_password(self) -> bool:
        return bool(self.password) and self.has_usable_password()

    @property
    def can_edit(self) -> bool:
        return self.role in (Role.ADMIN, Role.EDITOR)


def validate_time_zone(name: str) -> None:
    if name not in available_timezones():
        raise ValidationError("Use a name like Europe/London.")


class Workspace(models.Model):
    """The settings of the installation. There is one row."""

    time_zone = models.CharField(max_length=64, default="UTC", validators=[validate_time_zone])
    blocked_extensions = models.TextField(
        blank=True,
        help_text="Attachments of these types are not saved. Separate them with spaces.",
    )
    allowed_addresses = models.TextField(
        blank=True,
        validators=[validate_allowed_addresses],
        help_text="Private networks (10.1.0.0/16) and hosts that SPARK may fetch from or post to.",
    )
    allowed_folders = models.TextField(
        blank=True,
        help_text="Folders on the server that workflows may read and write, one on each line.",
    )
    served_at = models.CharField(max_length=300, default="http://127.0.0.1:8000", editable=False)

    def __str__(self) -> str:
        return "Workspace"

    @classmethod
    def current(cls) -> "Workspace":
        if workspace := prepared.first(lambda: Workspace.objects.filter(pk=1)):
            return workspace
        blocked = " ".join(DEFAULT_BLOCKED_EXTENSIONS)
        return cls.objects.get_or_create(pk=1, defaults={"blocked_extensions": blocked})[0]


class Event(models.Model):
    """Something that happened, written in the transaction that made it happen."""

    kind = models.CharField(max_length=50)
    key = models.CharField(max_length=200)
    payload = models.JSONField(default=dict)
    cause = models.JSONField(default=dict, help_text="The run and the workflows that led to it.")
    quiet = models.BooleanField(default=False, help_text="Of a backfill: it triggers nothing.")
    pending = models.BooleanField(default=True, help_text="It waits to be offered to triggers.")
    offered = models.BooleanField(default=False, help_text="It has been offered at least once.")
    announced = models.BooleanField(default=False, help_text="Notifications have looked at it.")
    position = models.BigIntegerField(
        null=True, unique=True, editable=False, help_text="In the feed. See `core.events`."
    )
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "key"], name="event_happens_once")]
        indexes = [
            models.Index(fields=["id"], condition=models.Q(pending=True), name="pending_events"),
            models.Index(fields=["id"], condition=models.Q(position=None), name="unplaced_events"),
            models.Index(
                fields=["id"], condition=models.Q(announced=False, quiet=False), name="new_events"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class PeriodicTask(models.Model):
    """When Celery beat last called it."""

    name = models.CharField(max_length=100, primary_key=True)
    called_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class Heartbeat(models.Model):
    """When a process of each role last showed that it is alive."""

    role = models.CharField(max_length=50, primary_key=True)
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.role


class AuditEntry(models.Model):
    at = models.DateTimeField(default=timezone.now)
    user = models.ForeignKey(User, models.SET_NULL, null=True, blank=True)
    actor = models.CharField(max_length=400, help_text="It outlives the user.")
    action = models.CharField(max_length=100, db_index=True)
    target = models.TextField(blank=True)

    class Meta:
        verbose_name_plural = "audit entries"

    def __str__(self) -> str:
        return f"{self.actor}: {self.action}"


class Scope(models.TextChoices):
    READ = "read", "Read what is saved"
    SAVE = "save", "Read live mailboxes, save emails, upload and label files"
    RUN = "run", "Run, cancel and resume workflows"
    SEND = "send", "Run or set up workflows that send or change something outside SPARK"
    MANAGE = "manage", "Create, change and activate workflows"
    DELETE = "delete", "Delete saved emails and, as an admin, set retention"
    DECIDE = "decide", "Accept, correct, approve and reject what waits for a person"


class Token(models.Model):
    """Lets a program act as its user, within its scopes and limits."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    secret_hash = models.CharField(max_length=64, unique=True, editable=False)
    scopes = models.JSONField()
    mailboxes = models.JSONField(default=list, blank=True, help_text="By name. Empty means all.")
    data_objects = models.JSONField(default=list, blank=True, help_text="By name. Empty means all.")
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, blank=True)
    counted_minute = models.BigIntegerField(default=0, editable=False)
    requests = models.IntegerField(default=0, editable=False, help_text="In the counted minute.")

    def __str__(self) -> str:
        return self.name

    @property
    def limited(self) -> bool:
        return bool(self.mailboxes or self.data_objects)


class KeptAnswer(models.Model):
    """The answer to a POST that had an Idempotency-Key."""

    token = models.ForeignKey(Token, models.CASCADE, db_index=False)
    key = models.CharField(max_length=64, help_text="A hash of the header.")
    request = models.CharField(max_length=64, help_text="A hash of the path and the body.")
    status = models.PositiveSmallIntegerField(null=True, help_text="Empty until it is answered.")
    headers = models.JSONField(default=dict)
    body = models.BinaryField(default=b"")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["token", "key"], name="answered_once")]

    def __str__(self) -> str:
        return self.key
