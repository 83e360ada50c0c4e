"""What tables need to know of emails. The package that keeps emails fills it in at start-up."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from core.iterables import batched


@dataclass(frozen=True)
class EmailFacts:
    received: datetime
    sender: str
    from_address: str
    subject: str
    sequence: int = 0  # Orders the emails that were received in one second.


@dataclass(frozen=True)
class EmailStore:
    facts: Callable[[Collection[int]], dict[int, EmailFacts]]
    html: Callable[[int], str]
    text: Callable[[int], str]
    of_file: Callable[[int], int | None]


_STORES: list[EmailStore] = []


def register_emails(store: EmailStore) -> None:
    _STORES[:] = [store]


def facts_of(ids: Iterable[int | None]) -> dict[int, EmailFacts]:
    """By id. An email that no longer exists is left out."""
    batches = batched({pk for pk in ids if pk is not None}, 500)
    return {pk: facts for batch in batches for pk, facts in _STORES[0].facts(batch).items()}


def html_of(email: int) -> str:
    """Its body as it was sent, or nothing if that is plain text."""
    return _STORES[0].html(email)


def plain_text_of(email: int) -> str:
    return _STORES[0].text(email)


def email_of(file: int) -> int | None:
    return _STORES[0].of_file(file)
