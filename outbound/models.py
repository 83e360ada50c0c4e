"""The delivery log, copies of files, and notifications."""

import uuid

from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.db.models import Q
from django.utils import timezone

from core.accounts.actor import Actor
from core.models import User
from vaults.models import Connection, Vault, visible_vaults
from workflows.models import Run, StepRun, Workflow

TEST_KEY = "test "
NOTIFICATION_KEY = "notification "


class SentState(models.TextChoices):
    WAITING = "waiting"
    SENDING = "sending"  # Claimed: the service may have it by now.
    SENT = "sent"
    REFUSED = "refused"
    FAILED = "failed"
    UNCERTAIN = "uncertain"


def _closed_to(actor: Actor) -> models.QuerySet[Vault]:
    return Vault.objects.exclude(pk__in=visible_vaults(actor))


class SentEmailQuerySet(models.QuerySet["SentEmail"]):
    def visible_to(self, actor: Actor) -> "SentEmailQuerySet":
        # Asked for the open vaults instead, SQLite would fetch the whole log and sort it.
        runs, own = Run.objects.visible_to(actor), self.exclude(vault__in=_closed_to(actor))
        if actor.is_limited:  # An index finds its few runs.
            return own.filter(run__in=runs)
        return own.filter(Q(run=None) | models.Exists(runs.filter(pk=models.OuterRef("run"))))


class KeptMessage(models.Model):
    """An uncertain message as it was handed over, kept until a person decides about it."""

    raw = models.BinaryField()
    sender = models.TextField()
    bcc = models.JSONField(default=list)
    folder = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"Kept message {self.pk}"


class SentEmail(models.Model):
    """The delivery log: what became of one message for one recipient."""

    run = models.ForeignKey(Run, models.CASCADE, null=True, blank=True, related_name="sent")
    step = models.ForeignKey(
        StepRun, models.CASCADE, null=True, blank=True, related_name="sent", db_index=False
    )
    vault = models.ForeignKey(Vault, models.CASCADE, related_name="+")
    connection = models.ForeignKey(
        Connection, models.SET_NULL, null=True, blank=True, related_name="+"
    )
    key = models.TextField(help_text="The same for each recipient of a message.")
    subject = models.TextField()
    recipient = models.TextField()
    state = models.CharField(max_length=10, choices=SentState, default=SentState.WAITING)
    reply = models.TextField(blank=True)
    kept = models.ForeignKey(
        KeptMessage, models.SET_NULL, null=True, blank=True, related_name="entries", db_index=False
    )
    updated_at = models.DateTimeField(default=timezone.now)

    objects = SentEmailQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["step", "key", "recipient"], name="sent_once"),
            models.UniqueConstraint(
                fields=["key", "recipient"], condition=models.Q(step=None), name="sent_alone_once"
            ),
        ]
        indexes = [
            models.Index(
                fields=["id"], condition=models.Q(state="uncertain"), name="sent_uncertain"
            ),
            models.Index(
                fields=["kept"], condition=models.Q(kept__isnull=False), name="sent_with_kept"
            ),
        ]

    def __str__(self) -> str:
        return f"Sent email {self.pk}"

    @property
    def is_test(self) -> bool:
        return not self.run_id and self.key.startswith(TEST_KEY)


class Copy(models.Model):
    """A file that Copy Files has delivered."""

    DELETED_PATH = "(deleted)"  # A path can quote an email, and goes with it.

    key = models.CharField(
        max_length=64, db_index=True, help_text="A hash of the file, destination and path."
    )
    run = models.ForeignKey(Run, models.SET_NULL, null=True, blank=True, related_name="copies")
    destination = models.TextField()
    path = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    # So that a file never replaces one that arrived after it.
    place = models.CharField(max_length=64, db_default="", help_text="A hash of where it went.")
    rank = models.CharField(max_length=64, db_default="", help_text="It sorts in order of arrival.")
    attachment = models.CharField(
        max_length=64, db_default="", help_text="Its identity, if it came with an email."
    )

    class Meta:
        verbose_name_plural = "copies"
        indexes = [models.Index(fields=["place", "rank"], name="copies_by_place")]

    def __str__(self) -> str:
        return f"Copy {self.pk}"


class SubscriptionQuerySet(models.QuerySet["Subscription"]):
    def visible_to(self, actor: Actor) -> "SubscriptionQuerySet":
        return self if actor.is_admin else self.filter(user=actor.user)


class Subscription(models.Model):
    """A person's wish to hear of every event of one kind that they may see."""

    user = models.ForeignKey(User, models.CASCADE, related_name="subscriptions")
    kind = models.CharField(max_length=50)
    webhook = models.CharField(
        max_length=100, blank=True, help_text="A connection's name. Empty means by email."
    )
    created_at = models.DateTimeField(default=timezone.now)

    objects = SubscriptionQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["user", "kind", "webhook"], name="subscribed_once")
        ]

    def __str__(self) -> str:
        return f"{self.kind} to {self.webhook or self.user}"


class FaultQuerySet(models.QuerySet["Fault"]):
    def visible_to(self, actor: Actor) -> "FaultQuerySet":
        return self.exclude(vaults__in=_closed_to(actor))


class Fault(models.Model):
    """Something that is wrong now. The row goes when it recovers."""

    key = models.CharField(max_length=200, unique=True)
    title = models.TextField()
    detail = models.TextField(blank=True)
    url = models.TextField(blank=True)
    vaults = models.ManyToManyField(Vault, blank=True, related_name="+")
    workflow = models.ForeignKey(Workflow, models.CASCADE, null=True, blank=True, related_name="+")
    since = models.DateTimeField(default=timezone.now)

    objects = FaultQuerySet.as_manager()

    def __str__(self) -> str:
        return self.key

    @property
    def uid(self) -> str:
        """Of this spell of it. SQLite may give an id out again after a migration."""
        return f"{self.pk} {self.since.timestamp()}"


class NotificationQuerySet(models.QuerySet["Notification"]):
    def visible_to(self, actor: Actor) -> "NotificationQuerySet":
        visible = self.exclude(vaults__in=_closed_to(actor))
        if actor.is_limited:
            return self.none()
        if actor.is_admin:
            return visible
        return visible.filter(
            Q(user=actor.user) | Q(user=None) if actor.can_edit else Q(user=actor.user)
        )

    def in_trouble(self) -> "NotificationQuerySet":
        state = Notification.State
        return self.filter(state__in=[state.RETRYING, state.UNDELIVERED, state.UNCERTAIN])


class Notification(models.Model):
    """One alert for one person or webhook, and what became of it."""

    class State(models.TextChoices):
        WAITING = "waiting"
        SENDING = "sending"
        RETRYING = "retrying"
        SENT = "sent"
        UNDELIVERED = "undelivered"
        UNCERTAIN = "uncertain"
        DISMISSED = "dismissed"

    class Channel(models.TextChoices):
        EMAIL = "email"
        WEBHOOK = "webhook"

    uid = models.UUIDField(default=uuid.uuid4, editable=False)
    occasion = models.CharField(max_length=100, help_text="The event, fault or recovery.")
    fault = models.ForeignKey(
        Fault, models.SET_NULL, null=True, blank=True, related_name="notifications"
    )
    follows = models.ForeignKey(
        "self", models.SET_NULL, null=True, blank=True, related_name="+", help_text="It goes first."
    )
    subscription = models.ForeignKey(
        Subscription, models.SET_NULL, null=True, blank=True, related_name="notifications"
    )
    channel = models.CharField(max_length=10, choices=Channel)
    recipient = models.CharField(max_length=320, help_text="An address, or a connection's name.")
    user = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="+")
    kind = models.CharField(max_length=50)
    title = models.TextField()
    detail = models.TextField(blank=True)
    url = models.TextField(blank=True)
    data = models.JSONField(default=dict, encoder=DjangoJSONEncoder)
    vaults = models.ManyToManyField(Vault, blank=True, related_name="+")
    state = models.CharField(max_length=12, choices=State, default=State.WAITING)
    error = models.TextField(blank=True)
    attempts = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(
        default=timezone.now, help_text="Of the next try, or when the present one counts as lost."
    )
    created_at = models.DateTimeField(default=timezone.now)

    objects = NotificationQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["occasion", "channel", "recipient"], name="told_once")
        ]
        indexes = [models.Index(fields=["state", "due_at"])]

    def __str__(self) -> str:
        return f"Notification {self.pk}"

    @property
    def in_trouble(self) -> bool:
        return self.state in (self.State.RETRYING, self.State.UNDELIVERED, self.State.UNCERTAIN)
