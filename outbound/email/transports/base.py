"""Handing a finished message to a service. A transport never repeats what may have been taken."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from vaults.connectors.base import Use
from vaults.models import Connection


@dataclass(frozen=True)
class Outgoing:
    raw: bytes  # With CRLF line ends, and no Bcc header.
    sender: str
    recipients: Sequence[str]  # All of them, each once.
    bcc: Sequence[str] = ()  # Those of them that the headers do not name.


@dataclass(frozen=True)
class Handover:
    """What became of a message for one recipient."""

    # `refused` is final. `failed` is known not to have been accepted, and can be tried again.
    state: Literal["sent", "refused", "failed", "uncertain"]
    reply: str = ""


class Transport(Protocol):
    def send(self, message: Outgoing) -> dict[str, Handover]:
        """By recipient. It raises only if nothing can have been accepted."""

    def find_folder(self, name: str) -> str:
        """The id of a folder of the sender's mailbox. It raises if there is none."""

    def file_copy(self, message: Outgoing, folder: str) -> None:
        """Put a copy of a sent message in a folder of the sender's mailbox."""


@dataclass(frozen=True)
class TransportKind:
    name: str  # That of its connector.
    open: Callable[[Connection, Use], AbstractContextManager[Transport]]
    # The address that it sends from unless told otherwise.
    own_address: Callable[[Connection], str]
    # Raises if this connection may not send, or cannot file copies (when given True).
    check: Callable[[Connection, bool], None]
    # The service's usual limits. A connection's settings replace them. 0 means no limit.
    size_limit_mb: int
    messages_a_minute: int
    # Why a message of so many bytes cannot go, whatever the settings say. Empty if it can.
    too_large: Callable[[Connection, int], str] = lambda connection, size: ""


TRANSPORTS: dict[str, TransportKind] = {}


def register_transport(kind: TransportKind) -> None:
    TRANSPORTS[kind.name] = kind
