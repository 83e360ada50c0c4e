"""Looking at live messages without leaving a mark, and what became of each."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from django.db.models import F, Q
from django.db.models.functions import Coalesce

from common.deadline import Deadline
from common.errors import NotFound, SparkError
from core.accounts.actor import Actor
from ingestion.mailbox.address import workspace_mailbox
from ingestion.mailboxes import mail_connections, opened, source_of
from ingestion.models import Ledger, Outcome
from ingestion.models import OutcomeState as State
from ingestion.saving.matching import size_problem
from ingestion.sources.base import Failure, MailFolder, MailSource, RawMessage, Ref, folder_key
from records.models import DataObject, Mailbox, SavedEmail, may_use_own_mailbox
from vaults.models import Vault
from vaults.registry import Use

TIME_LIMIT = 20


class NoSuchMailbox(NotFound):
    """Also for one that is closed to this person, who is not to learn that it exists."""


def mailboxes_of(actor: Actor) -> list[Mailbox]:
    """The Mailbox once it has been on, then every connection that the user may see."""
    own = workspace_mailbox()
    has_own = bool(own.local_part) and own.vault in Vault.objects.visible_to(actor)
    connections = mail_connections(actor).select_related("mailbox").order_by("name")
    return [own] * (has_own and may_use_own_mailbox(actor)) + [
        getattr(each, "mailbox", None)
        or Mailbox.objects.get_or_create(connection=each, kind=each.kind)[0]
        for each in connections
    ]


def explorable(actor: Actor, name: str) -> Mailbox:
    if not actor.can_edit:
        raise SparkError("Only editors and admins can look into a live mailbox.")
    for mailbox in mailboxes_of(actor):
        if mailbox.name == name:
            return mailbox
    raise NoSuchMailbox("You have no mailbox of that name. Choose another.", field="mailbox")


@contextmanager
def looking_into(mailbox: Mailbox) -> Iterator[MailSource]:
    use = Use(Deadline(TIME_LIMIT), dry_run=True)
    with opened(mailbox, source_of(mailbox), use, note_state=False) as source:
        yield source


def folders_of(actor: Actor, name: str) -> list[MailFolder]:
    """The Inbox first. Empty if the mailbox has no folders."""
    mailbox = explorable(actor, name)
    if not source_of(mailbox).has_folders:
        return []
    with looking_into(mailbox) as source:
        folders = source.folders()
        # Microsoft's list does not say which it is, and its name depends on the language.
        inbox = next((each for each in folders if each.is_inbox), None) or source.pick("", False)[0]
    others = [each for each in folders if each.id != inbox.id]
    return [replace(inbox, is_inbox=True), *sorted(others, key=lambda each: each.name.casefold())]


# Within one data object, a save outweighs what other settings made of the message.
WEIGHT: list[str] = [State.LEFT_OUT, State.FAILED, State.WAITING, State.DELETED, State.SAVED]
# Across data objects, what needs a look comes first.
URGENCY: list[str] = [State.FAILED, State.WAITING, State.SAVED, State.DELETED, State.LEFT_OUT]


class FolderOutcomes:
    def __init__(
        self, actor: Actor, mailbox: Mailbox, source: MailSource, folder: MailFolder
    ) -> None:
        ledgers = Ledger.objects.filter(
            folder__mailbox=mailbox, object__in=DataObject.objects.visible_to(actor)
        )
        self._visible = SavedEmail.objects.visible_to(actor)
        saved = Outcome.objects.filter(
            ledger__folder__mailbox=mailbox, fate__in=[State.SAVED, State.DELETED]
        )
        if not source.ids_span_folders:
            saved = saved.filter(ledger__folder__key=folder_key(source, folder))
        self._saved, self._vaults = saved, Vault.objects.visible_to(actor)
        self._here = ledgers.filter(folder__key=folder_key(source, folder))
        self._relevant = Q(ledger__in=self._here)
        if source.ids_span_folders:
            account = source_of(mailbox).account(mailbox)
            self._relevant = Q(ledger__in=ledgers) & (self._relevant | Q(email__account=account))

    def of(self, ids: Collection[str]) -> dict[str, list[Outcome]]:
        """For each message, one outcome a data object. A message with none is not yet seen."""
        found = Outcome.objects.filter(self._relevant, provider_id__in=ids)
        weightiest = {
            (each.provider_id, each.ledger.object_id): each
            for each in sorted(
                found.select_related("ledger__object"),
                key=lambda each: (WEIGHT.index(each.fate), each.pk),
            )
        }
        records = {each.email_id for each in weightiest.values() if each.email_id}
        visible = set(self._visible.filter(pk__in=records).values_list("pk", flat=True))
        outcomes = defaultdict(list)
        for each in sorted(weightiest.values(), key=lambda each: URGENCY.index(each.fate)):
            if each.email_id not in visible:  # It stayed behind when its connection moved.
                each.email_id, each.is_copy = None, False
            outcomes[each.provider_id].append(each)
        return outcomes

    def closed(self, ids: Collection[str]) -> set[str]:
        """Those that were saved only in a closed vault, before their connection left that."""
        saved = self._saved.filter(provider_id__in=ids).values_list("provider_id", flat=True)
        saved = saved.alias(home=Coalesce("email__vault", "ledger__object__vault"))
        own = saved.filter(Q(email=None) | Q(email__mailbox=F("ledger__folder__mailbox")))
        left = set(own.exclude(home__in=self._vaults))
        return left and left - set(saved.filter(email__vault__in=self._vaults))

    def data_objects(self) -> list[str]:
        """Those that this folder has been saved to, the latest first."""
        names = self._here.order_by("-pk").values_list("object__name", flat=True)
        return list(dict.fromkeys(names))


class NoSuchMessage(NotFound):
    pass


@dataclass(frozen=True)
class Opened:
    content: RawMessage | Failure
    outcomes: list[Outcome]
    data_objects: list[str]  # Where its folder's mail has been saved, the latest first.

    def raw(self) -> bytes:
        if isinstance(self.content, Failure):
            raise SparkError(self.content.reason)
        return self.content.raw


def open_message(actor: Actor, mailbox_name: str, folder_name: str, id: str) -> Opened:
    mailbox = explorable(actor, mailbox_name)
    with looking_into(mailbox) as source:
        folder = source.pick(folder_name, False)[0]
        ref = source.find(folder, id)
        content = _content(source, ref) if ref else None
        folder_outcomes = FolderOutcomes(actor, mailbox, source, folder)
    if content is None or folder_outcomes.closed([id]):
        raise NoSuchMessage("That message is not in this folder. It may have been moved.")
    return Opened(content, folder_outcomes.of([id])[id], folder_outcomes.data_objects())


def _content(source: MailSource, ref: Ref) -> RawMessage | Failure | None:
    if problem := size_problem(ref):
        return Failure(ref, problem)
    return next(source.fetch([ref]), None)
