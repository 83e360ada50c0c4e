"""Mailboxes, data objects and saved emails."""

from django.db import models
from django.db.models.functions import Coalesce
from django.utils import timezone
from django.utils.functional import cached_property

from common.text import fingerprint
from core.accounts.actor import Actor
from core.db import Alphabetical
from core.models import Token
from files.models import Blob, File
from vaults.models import RESERVED_NAME, Connection, Vault, visible_vaults
from vaults.policy import limited_against


class Mailbox(models.Model):
    """Somewhere to read mail from: a connection, the workspace's own Mailbox, or the disk."""

    kind = models.CharField(max_length=30)
    connection = models.OneToOneField(Connection, models.CASCADE, null=True, blank=True)
    local_part = models.CharField(
        max_length=64, blank=True, help_text="Of the address of the workspace's Mailbox."
    )
    on = models.BooleanField(default=False)
    filter_history = models.JSONField(
        default=list, help_text="Each of its connection's filters, after when it was first seen."
    )
    own_object = models.ForeignKey(
        "DataObject",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        help_text="Where its mail goes unless a step names another data object.",
    )

    class Meta:
        verbose_name_plural = "mailboxes"
        constraints = [
            models.UniqueConstraint(
                fields=["kind"], condition=models.Q(connection=None), name="one_built_in_mailbox"
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return self.connection.name if self.connection else self.kind

    @property
    def connected(self) -> Connection:
        assert self.connection
        return self.connection

    @property
    def vault(self) -> Vault:
        return self.connection.vault if self.connection else Vault.default()


def may_use_own_mailbox(actor: Actor) -> bool:
    names = actor.token.mailboxes if actor.token else []
    return not names or RESERVED_NAME in map(str.casefold, names)


def _mailboxes_of(actor: Actor, token: Token) -> list[int]:
    named = models.Q(connection__name__in=token.mailboxes)
    if may_use_own_mailbox(actor):
        named |= models.Q(connection=None, kind=RESERVED_NAME)
    return list(Mailbox.objects.filter(named).values_list("pk", flat=True))


class DataObjectQuerySet(models.QuerySet["DataObject"]):
    def visible_to(self, actor: Actor) -> "DataObjectQuerySet":
        return actor.within_limits(self.filter(vault__in=visible_vaults(actor)))

    def limited_to(self, actor: Actor, token: Token) -> "DataObjectQuerySet":
        if token.data_objects:
            return self.filter(name__in=token.data_objects)
        filled = models.Q(ledgers__folder__mailbox__in=_mailboxes_of(actor, token))
        return self.filter(pk__in=DataObject.objects.filter(filled))


class DataObject(models.Model):
    """A named set of records. The package that registers its kind keeps the records."""

    vault = models.ForeignKey(Vault, models.PROTECT, related_name="data_objects")
    name = models.CharField(max_length=500)
    group = models.CharField(max_length=200, blank=True)
    kind = models.CharField(max_length=20)
    columns = models.JSONField(default=list)
    cell_order = models.JSONField(
        default=list, blank=True, help_text="For a table: which column each cell of a row is in."
    )
    created_at = models.DateTimeField(default=timezone.now)
    keep_days = models.PositiveIntegerField(null=True, blank=True, help_text="Empty is for ever.")
    legal_hold = models.BooleanField(default=False, help_text="Nothing in it can be deleted.")
    deletions = models.PositiveBigIntegerField(
        default=0, help_text="It grows with each, which tells a save when to look for them."
    )

    objects = DataObjectQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["vault", "name"], name="data_object_name")]

    def __str__(self) -> str:
        return self.name


class Automation(models.TextChoices):
    AUTOMATIC = "automatic"
    AUTO_REPLY = "auto_reply"
    BOUNCE = "bounce"
    OWN = "own"


class SenderVerdict(models.TextChoices):
    VERIFIED = "verified"
    FAILED = "failed"
    UNKNOWN = "unknown"


class Demand(models.TextChoices):
    """What a step asks of a sender."""

    NOT_FAILED = "not_failed"
    VERIFIED = "verified"


_EVER_HELD = ~models.Q(demand="")


def first_arrival_of(path: str = "") -> Coalesce:
    """What decides which of two reports is the later. `path` leads to the email."""
    return Coalesce(f"{path}first_received", f"{path}received")


OLDEST_FIRST = (first_arrival_of(), "sequence", "pk")


class SavedEmailQuerySet(models.QuerySet["SavedEmail"]):
    def visible_to(self, actor: Actor) -> "SavedEmailQuerySet":
        return self.filter(object__in=DataObject.objects.visible_to(actor)).open_to(actor)

    def open_to(self, actor: Actor) -> "SavedEmailQuerySet":
        """Among those of data objects that they may see."""
        return actor.within_limits(self.exclude(vault__in=limited_against(actor)))

    def limited_to(self, actor: Actor, token: Token) -> "SavedEmailQuerySet":
        """Several mailboxes may save into one data object, and share the record of an email."""
        if not token.mailboxes:
            return self
        mailboxes = _mailboxes_of(actor, token)
        copies = SavedEmail.objects.filter(
            pk=models.OuterRef("pk"), outcomes__ledger__folder__mailbox__in=mailboxes
        )
        return self.filter(models.Q(mailbox__in=mailboxes) | models.Exists(copies))

    def current(self) -> "SavedEmailQuerySet":
        return self.filter(archived_at=None)

    def ever_held(self) -> "SavedEmailQuerySet":
        return self.filter(_EVER_HELD)

    def held_or_rejected(self) -> "SavedEmailQuerySet":
        """Those that no workflow may have."""
        return self.ever_held().filter(models.Q(held=True) | models.Q(rejected=True))


def _of_current(name: str, *keys: str | models.Func) -> models.Index:
    current = models.Q(archived_at=None)
    return models.Index(*keys, "received", "id", "vault", condition=current, name=name)


class SavedEmail(models.Model):
    """An email in a data object, however many copies of it came. See `records.identity`."""

    object = models.ForeignKey(DataObject, models.PROTECT, related_name="emails", db_index=False)
    vault = models.ForeignKey(
        Vault,
        models.PROTECT,
        related_name="emails",
        db_index=False,
        help_text="Its mailbox's when it was saved. Open vaults share data objects.",
    )
    key = models.CharField(max_length=64, help_text="A hash of Message-ID, sender and arrival.")
    digest = models.CharField(max_length=64, help_text="A hash of the content.")
    fingerprint = models.CharField(
        max_length=64, db_index=True, help_text="The same for every copy. It never changes."
    )
    header_key = models.CharField(
        max_length=64,
        blank=True,
        default="",
        help_text="Finds the records that may be copies of a message.",
    )
    is_double = models.BooleanField(
        default=False, help_text="Release 0.1 saved it beside another record of its email."
    )
    original = models.ForeignKey(Blob, models.PROTECT, related_name="emails")
    archived_at = models.DateTimeField(null=True, blank=True)
    provisional = models.BooleanField(default=False, help_text="Its digest may yet change.")
    waiting = models.BooleanField(default=False, help_text="Attachments are still to come.")

    subject = models.TextField(blank=True)
    sender = models.TextField("from", blank=True)
    from_address = models.TextField(blank=True)
    to = models.TextField(blank=True)
    cc = models.TextField(blank=True)
    received = models.DateTimeField()
    # Also if `received` lay in the future: then it is when the email was saved.
    first_received = models.DateTimeField(
        null=True, blank=True, help_text="If a migration of its mailbox made it arrive anew."
    )
    dated = models.DateTimeField(null=True, blank=True, help_text="By its Date header.")
    message_id = models.TextField("message ID", blank=True)
    connector = models.CharField(max_length=30)
    account = models.TextField(blank=True)
    folder = models.TextField(blank=True)
    link = models.TextField(blank=True)
    automation = models.CharField(
        max_length=10, choices=Automation, blank=True, help_text="Empty if a person wrote it."
    )
    verdict = models.CharField(
        max_length=10,
        choices=SenderVerdict,
        blank=True,
        default="",
        help_text="On its From domain. Empty until it is checked.",
    )
    held = models.BooleanField(default=False, help_text="It waits for its verdict, or a person.")
    rejected = models.BooleanField(default=False, help_text="A person ended its hold for good.")
    released = models.BooleanField(default=False, help_text="A person vouched for it.")
    demand = models.CharField(
        max_length=10, choices=Demand, blank=True, default="", help_text="Why it was held."
    )
    verdict_reason = models.TextField(blank=True, default="")
    stamp = models.TextField(blank=True, default="", help_text="A trusted receiver's results.")
    check_at = models.DateTimeField(null=True, blank=True, help_text="When its check is due.")
    check_failures = models.PositiveSmallIntegerField(default=0)

    mailbox = models.ForeignKey(Mailbox, models.SET_NULL, null=True, blank=True)
    run_id = models.BigIntegerField(
        null=True, blank=True, db_index=True, help_text="The number of the run that saved it."
    )
    saved_at = models.DateTimeField(default=timezone.now)
    sequence = models.BigIntegerField(
        db_default=0, help_text="Orders those received in one second, if the mailbox numbers them."
    )
    body = models.TextField(blank=True)

    objects = SavedEmailQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["object", "fingerprint"],
                condition=models.Q(archived_at=None, is_double=False),
                name="saved_once",
            )
        ]
        # A list walks one of these in order, and reads only the rows that it shows.
        indexes = [
            _of_current("emails_by_arrival", "object"),
            _of_current("emails_by_subject", "object", Alphabetical("subject")),
            _of_current("emails_by_sender", "object", Alphabetical("sender")),
            models.Index(
                "received", "id", "object", "archived_at", "vault", name="all_emails_by_arrival"
            ),
            models.Index("object", "saved_at", "vault", name="emails_by_saving"),
            models.Index(fields=["key"], name="emails_by_key"),
            models.Index(fields=["header_key"], name="emails_by_header_key"),
            models.Index(fields=["fingerprint"], condition=_EVER_HELD, name="emails_ever_held"),
            models.Index(
                fields=["check_at"], condition=models.Q(check_at__isnull=False), name="checks_due"
            ),
            models.Index(
                fields=["object", "received", "id"],
                condition=models.Q(archived_at__isnull=False),
                name="archived_emails",
            ),
        ]

    def __str__(self) -> str:
        return self.subject or "(no subject)"

    @property
    def shown_key(self) -> str:
        """With the digest, so that emails that share a Message-ID, or have none, stay apart."""
        return fingerprint(self.key, self.digest)

    @cached_property
    def parts(self) -> list["Attachment"]:
        """Its attachments, saved or not. A list is much cheaper to prefetch than a queryset."""
        return list(self.attachments.all())

    @property
    def is_held_or_rejected(self) -> bool:
        return self.held or self.rejected

    def other_copies(self) -> SavedEmailQuerySet:
        """Its other records, in any vault. Oldest first."""
        copies = SavedEmail.objects.filter(fingerprint=self.fingerprint).exclude(pk=self.pk)
        return copies.defer("body").order_by("pk")


class DeletedEmail(models.Model):
    """The hashes that keep a deleted email from being saved into its data object again."""

    object = models.ForeignKey(DataObject, models.PROTECT, related_name="+", db_index=False)
    key = models.CharField(max_length=64)
    digest = models.CharField(max_length=64)
    original = models.CharField(max_length=64, help_text="A hash of its bytes, which are gone.")
    fingerprint = models.CharField(max_length=64, blank=True, default="")
    provisional = models.BooleanField(default=False)
    withheld = models.BooleanField(default=False, help_text="It may have been forged.")
    scrubbed = models.BooleanField(default=False, help_text="No index has a trace of its words.")

    class Meta:
        indexes = [
            models.Index(fields=["object", "key"], name="deleted_by_key"),
            models.Index(fields=["object", "original"], name="deleted_by_bytes"),
            models.Index(fields=["object", "fingerprint"], name="deleted_by_fingerprint"),
            models.Index(fields=["id"], condition=models.Q(scrubbed=False), name="to_scrub"),
        ]

    def __str__(self) -> str:
        return self.key


class EmailWords(models.Model):
    """What a search finds an email by. See `core.search`."""

    email = models.OneToOneField(
        SavedEmail, models.CASCADE, primary_key=True, db_column="rowid", related_name="+"
    )

    class Meta:
        managed = False
        verbose_name_plural = "email words"

    def __str__(self) -> str:
        return f"Words of email {self.pk}"


class Attachment(models.Model):
    """One part of an email: saved as a file, or not saved for a reason."""

    email = models.ForeignKey(
        SavedEmail, models.CASCADE, related_name="attachments", db_index=False
    )
    name = models.CharField(max_length=255)
    sha256 = models.CharField(max_length=64, blank=True)
    file = models.OneToOneField(File, models.PROTECT, null=True, blank=True)
    reason = models.TextField(blank=True)
    inside = models.ForeignKey(
        File, models.PROTECT, null=True, blank=True, related_name="+", db_index=False
    )

    class Meta:
        ordering = ["pk"]
        indexes = [
            models.Index(fields=["email", "file"], name="attachments_of_email"),
            # Deleting a file asks what lies inside it.
            models.Index(
                fields=["inside"], condition=models.Q(inside__isnull=False), name="unpacked_from"
            ),
        ]

    def __str__(self) -> str:
        return self.name
