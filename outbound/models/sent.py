from django.db import models
from django.utils import timezone

from core.models import User
from vaults.models import Connection, Vault
from workflows.models import Run, StepRun


class SentState(models.TextChoices):
    WAITING = "waiting"
    SENDING = "sending"  # Claimed: the service may have it by now.
    SENT = "sent"
    REFUSED = "refused"
    FAILED = "failed"
    UNCERTAIN = "uncertain"


class SentEmailQuerySet(models.QuerySet["SentEmail"]):
    def visible_to(self, user: User | None) -> "SentEmailQuerySet":
        of_open_run = models.Q(run__in=Run.objects.visible_to(user))
        if not (user and user.token and user.token.limited):
            of_open_run |= models.Q(run=None)
        return self.filter(of_open_run, vault__in=Vault.objects.visible_to(user))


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
