"""Reading and deleting mail over POP3."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

from common.errors import SparkError
from common.text import fingerprint
from files.store.blobs import sha256_of
from formats.mime import MAX_BYTES, Envelope, UnreadableEmail, arrival_time, parse, parse_envelope
from ingestion.models import Outcome, OutcomeState
from ingestion.sources.base import (
    SAMPLES_TRIED,
    UNKNOWN_ARRIVAL,
    Change,
    Failure,
    Head,
    Listing,
    MailChanger,
    MailFolder,
    MailSource,
    RawMessage,
    Ref,
    Result,
    Target,
)
from providers.mail_server import Login, throttling_in
from providers.pop3 import client as pop3
from providers.pop3.client import ALL_LINES, Refused, TooLong
from records.identity import fingerprint_of, fingerprint_today
from records.models import Mailbox
from vaults.errors import Dropped, Unreachable
from vaults.registry import Use

INBOX = MailFolder("", "", is_inbox=True)
# After so many refusals and no success, the server is taken to have no TOP.
TOPS_TRIED = 3


class Pop3Source(MailSource):
    """Never sends DELE, and sends QUIT only when no server could hide unsaved mail for it."""

    def __init__(self, login: Login, use: Use, session: ExitStack) -> None:
        self._login, self._use, self._session = login, use, session
        self._explained = partial(pop3.faults_explained, login.server, use.deadline)
        self.identity = f"{login.server.account} {login.server.where}"
        self._tops_refused = 0
        self._connect()

    def _connect(self) -> None:
        self._session.close()
        self._client = self._session.enter_context(pop3.signed_in(self._login, self._use))
        with self._explained():
            self._sizes = self._client.sizes()
            self._unlisted = max(0, self._client.count() - len(self._sizes))
            self._ids = self._identify()
        self._numbers = {id: number for number, id in self._ids.items()}

    def _identify(self) -> dict[int, str]:
        """By UIDL. Where that is absent or shared, by the headers too, and then by the body."""
        uidls = self._client.unique_ids()
        ids = {n: f"{uidls.get(n, '')} ({size} bytes)".strip() for n, size in self._sizes.items()}
        for number in _sharing(ids) | (ids.keys() - uidls.keys()):
            ids[number] += f" {self._mark(number, 0)}"
        for number in _sharing(ids):
            ids[number] += f" {self._mark(number, ALL_LINES)}"
        return ids

    def _mark(self, number: int, lines: int) -> str:
        with suppress(Refused):
            if not lines or self._sizes[number] <= MAX_BYTES:
                return sha256_of(self._peek_or_retrieve(number, lines))[:32]
        return f"unread, at place {number}"

    def folders(self) -> list[MailFolder]:
        return [INBOX]

    def listing(self, folder: MailFolder, cursor: str) -> Listing:
        ids, known = list(self._numbers), int(cursor.partition(" ")[0] or 0)
        new = ids[known:] if cursor == _cursor(ids[:known]) else ids
        refs = self._oldest_first([*map(self._ref, new)])
        return Listing(refs, _cursor(ids), set(ids), unlisted=self._unlisted)

    def _ref(self, id: str) -> Ref:
        return Ref(INBOX.id, id, size=self._sizes[self._numbers[id]])

    def _oldest_first(self, refs: list[Ref]) -> list[Ref]:
        """Some servers list the newest first. Within a page, the caller sorts by arrival."""
        ends = [refs[0], refs[-1]] if len(refs) > self.page else []
        times = [head.ref.arrival for head in self.heads(ends)]
        return refs[::-1] if times[1:] and times[0] > times[1] > UNKNOWN_ARRIVAL else refs

    def sample(self) -> Envelope | None:
        newest = self.listing(INBOX, "").refs[::-1][:SAMPLES_TRIED]
        head = next(self.heads(newest), None)
        return head.envelope if head else self._first_of(newest)

    def heads(self, refs: Sequence[Ref]) -> Iterator[Head]:
        for ref in refs:
            item = self._read(ref, partial(self._peek, lines=0))
            if isinstance(item, RawMessage):
                yield Head(item.ref, parse_envelope(item.raw))

    def fetch(self, refs: Sequence[Ref]) -> Iterator[RawMessage | Failure]:
        read = self._peek_or_retrieve if self._use.dry_run else self._retrieve
        return filter(None, (self._read(ref, read) for ref in refs))

    def _peek(self, number: int, lines: int) -> bytes:
        if self._lacks_top:
            raise Refused("It has no TOP command.")
        try:
            return self._client.peek(number, lines, MAX_BYTES)
        except Refused:
            self._tops_refused += 1
            raise

    @property
    def _lacks_top(self) -> bool:
        return self._tops_refused >= TOPS_TRIED and not self._client.peeked

    def _peek_or_retrieve(self, number: int, lines: int = ALL_LINES) -> bytes:
        try:
            return self._peek(number, lines)
        except Refused as refusal:
            if not self._use.dry_run:
                return self._retrieve(number)
            if self._client.peeked:
                raise
            raise SparkError(
                f"A dry run reads with TOP, which {self._login.server.where} refuses ({refusal}). "
                "Any other way could mark mail as read, so only a real run can read this mailbox."
            ) from None

    def _retrieve(self, number: int) -> bytes:
        if self._sizes[number] > MAX_BYTES:
            raise Refused("It is too large.")
        return self._client.retrieve(number, MAX_BYTES)

    def _read(self, ref: Ref, read: Callable[[int], bytes]) -> RawMessage | Failure | None:
        """Twice at most, since a server also hangs up on a session that was idle."""
        for _ in range(2):
            if ref.id not in self._numbers:
                return None
            try:
                with self._explained():
                    return self._read_once(ref, read)
            except Dropped:
                self._connect()
        return Failure(ref, "The server hangs up when asked for this message.")

    def _read_once(self, ref: Ref, read: Callable[[int], bytes]) -> RawMessage | Failure:
        try:
            raw = read(self._numbers[ref.id])
        except Refused as refusal:
            if throttled := throttling_in(str(refusal), self._login.server):
                raise throttled from None
            return Failure(ref, f"The server lists this message but withholds it: {refusal}")
        except TooLong:
            self._connect()
            return Failure(ref, f"It is over the limit of {MAX_BYTES >> 20} MB for one email.")
        if not raw.strip():
            return Failure(ref, "The server hands this message over empty.")
        return RawMessage(replace(ref, received=arrival_time(raw) or UNKNOWN_ARRIVAL), raw)

    def sign_off(self, saved: Callable[[], set[str]]) -> None:
        """Gmail hides what a session has read once it ends with QUIT; a hang-up hides nothing."""
        with suppress(Unreachable), self._explained():
            if self._client.hides_retrieved:
                self._let_hide(set() if self._use.dry_run else saved() & self._numbers.keys())
                return
            if self._client.retrieved:
                with suppress(Refused):
                    self._client.unmark()
            if not self._client.retrieved or self._all_among(self._client.retrieved, saved()):
                self._client.ask("QUIT")

    def _let_hide(self, saved: set[str]) -> None:
        """Exactly what is saved, by this run or by one that failed, so that the listing goes on."""
        if saved and not self._all_among(self._client.retrieved | self._client.peeked, saved):
            self._connect()
        for id in saved & self._numbers.keys():
            if self._numbers[id] not in self._client.retrieved:
                self._retrieve(self._numbers[id])
        if self._all_among(self._client.retrieved | self._client.peeked, saved):
            self._client.ask("QUIT")

    def _all_among(self, numbers: set[int], ids: set[str]) -> bool:
        return all(self._ids[number] in ids for number in numbers)


def _sharing(ids: dict[int, str]) -> set[int]:
    counts = Counter(ids.values())
    return {number for number, id in ids.items() if counts[id] > 1}


def _cursor(ids: list[str]) -> str:
    return f"{len(ids)} {fingerprint(ids)}"


def saved_ids(mailbox: Mailbox, identity: str) -> set[str]:
    saved = Outcome.objects.filter(
        ledger__folder__mailbox=mailbox.pk or 0,
        ledger__folder__key=fingerprint(identity, INBOX.id),
        fate=OutcomeState.SAVED,
    )
    return set(saved.values_list("provider_id", flat=True))


class Pop3Changer(Pop3Source, MailChanger):
    """A UIDL may be absent, shared or used again, so a message is read before it is deleted."""

    def apply(
        self, change: Change, folder: MailFolder, targets: Sequence[Target]
    ) -> Iterator[Result]:
        with self._explained():
            numbers = self._matching(targets)
            if doomed := set().union(*numbers):
                self._delete(doomed)
        return (Result(each, bool(found)) for each, found in zip(targets, numbers, strict=True))

    def _matching(self, targets: Sequence[Target]) -> list[set[int]]:
        stems = {_stem(each.id) for each in targets}
        by_content = defaultdict(set)
        for number, id in self._ids.items():
            if _stem(id) in stems:
                for mark in _marks(self._peek_or_retrieve(number)):
                    by_content[mark].add(number)
        return [
            by_content[each.original_id]
            | by_content[fingerprint_today(each.original_id, each.received)]
            for each in (target.email for target in targets)
        ]

    def _delete(self, numbers: set[int]) -> None:
        client = self._client
        if client.hides_retrieved and (client.retrieved | client.peeked) - numbers:
            raise SparkError(
                "Deleting would make Gmail hide other mail from POP3 too. Connect by IMAP instead."
            )
        if client.retrieved - numbers:
            with suppress(Refused):
                client.unmark()
        for number in sorted(numbers):
            client.ask(f"DELE {number}")
        client.ask("QUIT")  # Only now does the server delete.


def _stem(id: str) -> str:
    """The UIDL and size. What follows them comes and goes with the messages that share them."""
    return id.rpartition(" bytes)")[0]


def _marks(raw: bytes) -> Iterator[str]:
    """What a record of this message has as its original, and as its fingerprint."""
    yield sha256_of(raw)
    with suppress(UnreadableEmail):
        yield fingerprint_of(parse(raw), arrival_time(raw) or UNKNOWN_ARRIVAL)
