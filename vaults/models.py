from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone

from common.registry import Registry
from core import prepared
from core.accounts.actor import Actor
from core.models import Token
from vaults import encryption


class VaultQuerySet(models.QuerySet["Vault"]):
    def shared(self) -> "VaultQuerySet":
        return self.filter(owner=None)

    def open(self) -> "VaultQuerySet":
        return self.filter(owner=None, limited=False)

    def visible_to(self, actor: Actor) -> "VaultQuerySet":
        return self.filter(pk__in=visible_vaults(actor))


def _seen_by(user: int | None, is_admin: bool) -> models.QuerySet["Vault", int]:
    shared = models.Q(owner=None)
    if not is_admin:
        joined = Vault.members.through.objects.filter(user=user).values("vault")
        shared &= models.Q(limited=False) | models.Q(pk__in=joined)
    seen = shared | models.Q(owner=user) if user else shared
    return Vault.objects.filter(seen).values_list("pk", flat=True)


def _who(actor: Actor) -> tuple[int | None, bool]:
    return actor.user.pk if actor.user else None, actor.is_admin


def visible_vaults(actor: Actor) -> Any:
    """A subquery of their ids, which nearly every query has."""
    return prepared.subquery(_seen_by, *_who(actor))


def visible_vault_ids(actor: Actor) -> list[int]:
    return prepared.fetch(_seen_by, *_who(actor))


class Vault(models.Model):
    """Holds connections, and decides who sees what is saved from them."""

    name = models.CharField(max_length=200)
    owner = models.OneToOneField(
        settings.AUTH_USER_MODEL,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="personal_vault",
        help_text="Set on a personal vault, which is its owner's alone.",
    )
    limited = models.BooleanField(default=False, help_text="Only its members and admins see it.")
    members = models.ManyToManyField(settings.AUTH_USER_MODEL, blank=True, related_name="vaults")

    objects = VaultQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["name"], condition=models.Q(owner=None), name="shared_vault_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def is_personal(self) -> bool:
        return self.owner_id is not None

    @property
    def is_open(self) -> bool:
        return not (self.is_personal or self.limited)

    @classmethod
    def default(cls) -> "Vault":
        """The first shared vault, which also holds what comes through no connection."""
        first = prepared.first(lambda: Vault.objects.shared())
        return first or cls.objects.get_or_create(name="Shared", owner=None)[0]


class ConnectionState(models.TextChoices):
    WORKING = "working"
    NEEDS_SIGN_IN = "needs_sign_in", "Needs sign-in"
    FAILING = "failing"


class HoldsSecret(models.Model):
    sealed_secret = models.TextField(editable=False)

    class Meta:
        abstract = True

    @property
    def secret(self) -> dict[str, Any]:
        return encryption.unseal(self.sealed_secret) if self.sealed_secret else {}

    @secret.setter
    def secret(self, value: dict[str, Any]) -> None:
        self.sealed_secret = encryption.seal(value)

    @property
    def secret_is_locked(self) -> bool:
        """As after a restore without the vault key."""
        return bool(self.sealed_secret) and not encryption.opens(self.sealed_secret)

    @property
    def secret_to_replace(self) -> dict[str, Any]:
        """Empty if it is locked, which must not keep anyone from giving a new one."""
        return {} if self.secret_is_locked else self.secret


RESERVED_NAME = "workspace"  # The Mailbox's, which no connection may take.
# The kinds of connection that mail is read from, as the installed providers declare them.
MAIL_KINDS: Registry[None] = Registry()


class ConnectionQuerySet(models.QuerySet["Connection"]):
    def visible_to(self, actor: Actor) -> "ConnectionQuerySet":
        return actor.within_limits(self.filter(vault__in=visible_vaults(actor)))

    def limited_to(self, actor: Actor, token: Token) -> "ConnectionQuerySet":
        allowed = models.Q(name__in=token.mailboxes) | ~models.Q(kind__in=MAIL_KINDS)
        return self.filter(allowed) if token.mailboxes else self


class Connection(HoldsSecret):
    """An account on an outside service. Workflows refer to it by name."""

    vault = models.ForeignKey(Vault, models.PROTECT, related_name="connections")
    name = models.CharField(max_length=100, unique=True)
    kind = models.CharField(max_length=30)
    config = models.JSONField(default=dict)
    filters = models.JSONField(default=dict, blank=True, help_text="Steps can only narrow them.")
    sending = models.JSONField(default=dict, blank=True, help_text="Its limits and defaults.")
    # Whoever says where data goes can read it. Empty is the command line.
    set_up_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, editable=False, related_name="+"
    )
    addressed_by = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.PROTECT,
        null=True,
        editable=False,
        related_name="+",
        help_text="Who saved its default addresses, if it has any.",
    )
    serves = models.ManyToManyField(
        Vault, editable=False, related_name="+", help_text="Those of the workflows that use it."
    )
    is_default_sender = models.BooleanField(default=False)
    debug = models.BooleanField(default=False, help_text="Log the exchange with the server.")
    state = models.CharField(
        max_length=20, choices=ConnectionState, default=ConnectionState.WORKING
    )
    last_success_at = models.DateTimeField(null=True, blank=True)
    last_error = models.TextField(blank=True)
    last_error_at = models.DateTimeField(null=True, blank=True)

    # True while new settings are tested, before they replace the stored ones.
    on_trial = False

    objects = ConnectionQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["is_default_sender"],
                condition=models.Q(is_default_sender=True),
                name="one_default_sender",
            )
        ]

    def __str__(self) -> str:
        return self.name


def visible_connection(name: str, actor: Actor) -> Connection | None:
    if actor.is_limited:
        return Connection.objects.visible_to(actor).filter(name=name).first()
    return prepared.first(
        lambda name, *who: Connection.objects.filter(
            name=name, vault__in=_seen_by(*who)
        ).select_related("vault"),
        name,
        *_who(actor),
    )


class ConnectorApp(HoldsSecret):
    """The settings with which an admin has activated a connector."""

    name = models.CharField(max_length=30, primary_key=True)
    config = models.JSONField(default=dict)

    def __str__(self) -> str:
        return self.name


class PendingSignIn(HoldsSecret):
    """A sign-in that is under way in a browser."""

    state_hash = models.CharField(max_length=64, primary_key=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Sign-in begun at {self.created_at:%H:%M}"


class Pace(models.Model):
    """One share of a provider's allowance, which all workers draw on."""

    key = models.CharField(max_length=400, primary_key=True)
    until = models.DateTimeField(help_text="It is taken until then.")
    holder = models.CharField(max_length=32, blank=True)

    def __str__(self) -> str:
        return self.key
