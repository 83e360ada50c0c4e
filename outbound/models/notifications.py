import uuid

from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.db.models import Q
from django.utils import timezone

from core.models import User
from vaults.models import Vault
from workflows.models import Workflow


def _closed_to(user: User | None) -> models.QuerySet[Vault]:
    return Vault.objects.exclude(pk__in=Vault.objects.visible_to(user))


class SubscriptionQuerySet(models.QuerySet["Subscription"]):
    def visible_to(self, user: User | None) -> "SubscriptionQuerySet":
        return self if user is None or user.is_admin else self.filter(user=user)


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
    def visible_to(self, user: User | None) -> "FaultQuerySet":
        return self.exclude(vaults__in=_closed_to(user))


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
    def visible_to(self, user: User | None) -> "NotificationQuerySet":
        visible = self.exclude(vaults__in=_closed_to(user))
        if user and user.token and user.token.limited:
            return self.none()
        if user is None or user.is_admin:
            return visible
        return visible.filter(Q(user=user) | Q(user=None) if user.can_edit else Q(user=user))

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
