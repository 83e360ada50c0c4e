"""Reading one live message."""

from dataclasses import dataclass

from core.errors import NotFound, SparkError
from core.models import User
from files.mime import MAX_BYTES, too_large
from ingestion.exploring.access import explorable, looking_into
from ingestion.exploring.fates import Fates
from ingestion.models import Outcome
from ingestion.sources.base import Failure, MailSource, RawMessage, Ref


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


def open_message(user: User | None, mailbox_name: str, folder_name: str, id: str) -> Opened:
    mailbox = explorable(user, mailbox_name)
    with looking_into(mailbox) as source:
        folder = source.pick(folder_name, False)[0]
        ref = source.find(folder, id)
        content = _content(source, ref) if ref else None
        fates = Fates(user, mailbox, source, folder)
    if content is None:
        raise NoSuchMessage("That message is not in this folder. It may have been moved.")
    return Opened(content, fates.of([id])[id], fates.data_objects())


def _content(source: MailSource, ref: Ref) -> RawMessage | Failure | None:
    if ref.size > MAX_BYTES:
        return Failure(ref, str(too_large(ref.size)))
    return next(source.fetch([ref]), None)
