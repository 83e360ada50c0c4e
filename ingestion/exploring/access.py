"""Which mailboxes a person may look into, and opening one so that it leaves no mark."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from core.deadline import Deadline
from core.errors import NotFound, SparkError
from core.models import User
from ingestion.limits import may_use_own_mailbox
from ingestion.mailbox.address import workspace_mailbox
from ingestion.mailboxes import mail_connections, opened
from ingestion.sources.base import SOURCES, MailFolder, MailSource
from records.models import Mailbox
from vaults.connectors.base import Use
from vaults.models import Vault

TIME_LIMIT = 20


class NoSuchMailbox(NotFound):
    """Also for one that is closed to this person, who is not to learn that it exists."""


def mailboxes_of(user: User | None) -> list[Mailbox]:
    """The Mailbox once it has been on, then every connection that the user may see."""
    own = workspace_mailbox()
    has_own = bool(own.local_part) and own.vault in Vault.objects.visible_to(user)
    connections = mail_connections(user).select_related("mailbox").order_by("name")
    return [own] * (has_own and may_use_own_mailbox(user)) + [
        getattr(each, "mailbox", None)
        or Mailbox.objects.get_or_create(connection=each, kind=each.kind)[0]
        for each in connections
    ]


def explorable(user: User | None, name: str) -> Mailbox:
    if user and not user.can_edit:
        raise SparkError("Only editors and admins can look into a live mailbox.")
    for mailbox in mailboxes_of(user):
        if mailbox.name == name:
            return mailbox
    raise NoSuchMailbox("You have no mailbox of that name. Choose another.", field="mailbox")


@contextmanager
def looking_into(mailbox: Mailbox) -> Iterator[MailSource]:
    use = Use(Deadline(TIME_LIMIT), dry_run=True)
    with opened(mailbox, SOURCES[mailbox.kind], use, note_state=False) as source:
        yield source


def folders_of(user: User | None, name: str) -> list[MailFolder]:
    """The Inbox first. Empty if the mailbox has no folders."""
    mailbox = explorable(user, name)
    if not SOURCES[mailbox.kind].has_folders:
        return []
    with looking_into(mailbox) as source:
        folders = source.folders()
        # Microsoft's list does not say which it is, and its name depends on the language.
        inbox = next((each for each in folders if each.is_inbox), None) or source.pick("", False)[0]
    others = [each for each in folders if each.id != inbox.id]
    return [replace(inbox, is_inbox=True), *sorted(others, key=lambda each: each.name.casefold())]
