"""Reading a mailbox over IMAP."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, date
from functools import partial
from itertools import groupby
from typing import Any

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from common.errors import RetryableError
from common.iterables import batched
from core.net.addresses import hang_up
from formats.mime import Envelope, parse_envelope
from ingestion.sources.base import (
    SAMPLES_TRIED,
    UNKNOWN_ARRIVAL,
    Failure,
    Head,
    Listing,
    MailFolder,
    MailSource,
    Period,
    RawMessage,
    Ref,
)
from providers.imap import client as imap
from providers.imap.uids import Uids, by_place, stated_limit, within
from providers.mail_server import Login
from vaults.errors import Dropped, Unreachable
from vaults.registry import Use

Batch = list[RawMessage | Failure]


class ReadAhead:
    """`read` must not use the database. After `start`, the connection is its until `wait`."""

    def __init__(self, read: Callable[[list[Ref]], Batch]) -> None:
        self._read = read
        self._thread = ThreadPoolExecutor(1, "read-ahead")
        self._refs: list[Ref] = []
        self._reading: Future[Batch] | None = None

    def start(self, refs: list[Ref]) -> None:
        self._refs, self._reading = refs, self._thread.submit(self._read_and_hash, refs)

    def _read_and_hash(self, refs: list[Ref]) -> Batch:
        batch = self._read(refs)
        for item in batch:
            if isinstance(item, RawMessage):
                _ = item.sha256  # It is kept, and hashing lets the other thread run.
        return batch

    def wait(self) -> None:
        if self._reading:
            wait([self._reading])

    def take(self, refs: list[Ref]) -> Batch | None:
        """What reading them gave, or raised. None unless these were the ones."""
        reading, self._reading = self._reading, None
        return reading.result() if reading and refs == self._refs else None

    def close(self, interrupt: Callable[[], None]) -> None:
        if self._reading and not self._reading.done():
            interrupt()
        self._thread.shutdown()


UIDS_A_COMMAND = 600  # A command must stay under 8,192 bytes.
MOST_UNDESCRIBED = 20  # With more in one batch, the fault is the server's and not the messages'.
HEADERS, WHOLE = "BODY.PEEK[HEADER]", "BODY.PEEK[]"
DESCRIPTION = ["INTERNALDATE", "RFC822.SIZE"]
NOT_HANDED_OVER = "The server lists this message but does not hand it over"


def folders_of(client: IMAPClient) -> list[MailFolder]:
    return [
        MailFolder(name, name.replace((mark or b"/").decode(), "/"), name.upper() == "INBOX")
        for flags, mark, name in client.list_folders()
        if not {flag.lower() for flag in flags} & {rb"\noselect", rb"\nonexistent"}
    ]


class ImapSource(MailSource):
    """Opens folders with EXAMINE and reads with BODY.PEEK, so nothing is marked."""

    may_reuse_ids = True

    def __init__(self, login: Login, use: Use, session: ExitStack) -> None:
        self._login, self._server = login, login.server
        self._use, self._deadline = use, use.deadline
        self._session = session
        self._client = self._connect()
        self._examined: tuple[str, int] | None = None
        self.identity = f"{self._server.user} {self._server.where}"

    def _connect(self) -> IMAPClient:
        self._session.close()
        self._examined = None
        client = self._session.enter_context(imap.signed_in(self._login, self._use))
        self._ahead = ReadAhead(partial(self._read_together, section=WHOLE))
        self._session.callback(self._ahead.close, lambda: hang_up(client.socket()))
        return client

    def folders(self) -> list[MailFolder]:
        with imap.faults_explained(self._server, self._deadline):
            return folders_of(self._client)

    def listing(self, folder: MailFolder, cursor: str) -> Listing:
        with imap.faults_explained(self._server, self._deadline):
            counted = self._count_beyond_limit(folder)
            state = self._examine(folder.id)
            validity, exists = state[b"UIDVALIDITY"], state[b"EXISTS"]
            known_validity, last, count = map(int, (cursor or "-1 0 0").split())
            uid_next = state.get(b"UIDNEXT")
            # As when the server is restored from a backup.
            rewound = uid_next and uid_next <= last
            if known_validity != validity or rewound:
                last = count = 0
            uids, everything = Uids(self._client, exists), None
            is_idle = last and (uid_next, exists) == (last + 1, count)
            if (new := [] if is_idle else uids.after(last, count)) is None:
                everything = uids.all()
                new = [uid for uid in everything if uid > last]
                count = len(everything) - len(new)
            refs = list(self._refs(folder, validity, new))
            witness = self._witness(folder, validity, last, count)
            unlisted = self._unlisted(folder, count + len(new), exists, counted)
        # A short count must not come to add up, as it would once as many others have left.
        cursor = f"{validity} {max(new, default=last)} {0 if unlisted else count + len(new)}"
        present = None
        if everything is not None:
            present = {f"{validity}:{uid}" for uid in everything if uid <= last}
            present.update(ref.id for ref in refs)
        return Listing(refs, cursor, present, witness=witness, unlisted=unlisted)

    def _count_beyond_limit(self, folder: MailFolder) -> int:
        """Yahoo opens only the latest part of a large folder. STATUS counts all of it."""
        if not stated_limit(self._client):
            return 0
        return self._client.folder_status(folder.id, ["MESSAGES"]).get(b"MESSAGES", 0)

    def _unlisted(self, folder: MailFolder, listed: int, exists: int, counted: int) -> int:
        if listed >= (before := max(exists, counted)):
            return 0
        # Mail may have left meanwhile.
        after = max(self._count_beyond_limit(folder), self._examine(folder.id)[b"EXISTS"])
        return max(0, min(before, after) - listed)

    def _witness(self, folder: MailFolder, validity: int, last: int, place: int) -> Ref | None:
        """A restore gives out the highest UIDs again, so the last of the old messages shows it."""
        uids = (by_place(self._client, str(place)) or [last]) if last and place else []
        refs = self._refs(folder, validity, [uid for uid in uids if uid <= last])
        return next((ref for ref in refs if ref.received), None)

    def _refs(self, folder: MailFolder, validity: int, uids: list[int]) -> Iterator[Ref]:
        """One that the server will not describe has no date. It fails when it is fetched."""
        for batch in batched(uids, UIDS_A_COMMAND):
            replies = self._described(batch, [])
            dated = {uid: data for uid, data in replies.items() if b"INTERNALDATE" in data}
            undescribed = self._still_there([uid for uid in batch if uid not in dated])
            if len(undescribed) > MOST_UNDESCRIBED:
                raise Unreachable(f"{self._server.where} gave an incomplete listing. Try again.")
            for uid in (uid for uid in batch if uid in dated or uid in undescribed):
                ref = Ref(folder.id, f"{validity}:{uid}")
                yield _dated(ref, dated[uid]) if uid in dated else ref

    def _described(self, uids: list[int], refused: list[int]) -> dict[int, Any]:
        """A server may refuse a whole command over one message, or for its length."""
        try:
            return self._client.fetch(uids, DESCRIPTION) if len(refused) <= MOST_UNDESCRIBED else {}
        except IMAPClientAbortError:
            raise
        except IMAPClientError:
            if not (half := len(uids) // 2):
                refused += uids
                return {}
        return self._described(uids[:half], refused) | self._described(uids[half:], refused)

    def unread(self, folder: MailFolder) -> set[str]:
        with imap.faults_explained(self._server, self._deadline):
            state = self._examine(folder.id)
            spans = Uids(self._client, state[b"EXISTS"]).spans()
            uids = [uid for span in spans for uid in self._client.search([*within(span), "UNSEEN"])]
        return {f"{state[b'UIDVALIDITY']}:{uid}" for uid in uids}

    def newest(self, folder: MailFolder, period: Period | None = None) -> Iterator[Ref]:
        with imap.faults_explained(self._server, self._deadline):
            state = self._examine(folder.id)
            for span in Uids(self._client, state[b"EXISTS"]).spans():
                criteria = [*within(span), *_days_around(period)]
                for uids in batched(self._latest_first(criteria), UIDS_A_COMMAND):
                    refs = self._refs(folder, state[b"UIDVALIDITY"], uids)
                    yield from sorted(
                        refs, key=lambda r: (r.received or UNKNOWN_ARRIVAL, _uid(r)), reverse=True
                    )

    def _latest_first(self, criteria: list[Any]) -> list[int]:
        """Without SORT, by when each was put in the folder, which is usually the same."""
        if self._client.has_capability("SORT"):
            return self._client.sort(["ARRIVAL"], criteria)[::-1]
        return sorted(self._client.search(criteria), reverse=True)

    def find(self, folder: MailFolder, id: str) -> Ref | None:
        with imap.faults_explained(self._server, self._deadline):
            validity = self._examine(folder.id)[b"UIDVALIDITY"]
            named = re.fullmatch(rf"{validity}:([1-9][0-9]{{0,9}})", id)
            if not named or int(named[1]) >= 2**32:
                return None
            return next(self._refs(folder, validity, [int(named[1])]), None)

    def sample(self) -> Envelope | None:
        with imap.faults_explained(self._server, self._deadline):
            state = self._examine("INBOX")
            uids = next(Uids(self._client, state[b"EXISTS"]).spans(), [])[-SAMPLES_TRIED:]
            refs = list(self._refs(MailFolder("INBOX", ""), state[b"UIDVALIDITY"], uids[::-1]))
        return self._first_of(refs)

    def heads(self, refs: Sequence[Ref]) -> Iterator[Head | Failure]:
        for item in self._read(refs, HEADERS):
            if isinstance(item, RawMessage):
                yield Head(item.ref, parse_envelope(item.raw))

    def fetch(self, refs: Sequence[Ref]) -> Iterator[RawMessage | Failure]:
        return self._read(refs, WHOLE)

    def expect(self, refs: Sequence[Ref]) -> None:
        if len(refs) <= UIDS_A_COMMAND and len({ref.folder for ref in refs}) == 1:
            self._ahead.start(list(refs))

    def _read(self, refs: Sequence[Ref], section: str) -> Iterator[RawMessage | Failure]:
        """All at once: the caller knows the sizes, and has bounded the batch."""
        self._ahead.wait()
        items = {
            item.ref: item
            for _, in_folder in groupby(sorted(refs, key=_folder_of), _folder_of)
            for batch in batched(in_folder, UIDS_A_COMMAND)
            for item in self._read_apart_on_fault(batch, section)
        }
        return (items[ref] for ref in refs if ref in items)

    def _read_apart_on_fault(
        self, refs: list[Ref], section: str, again: bool = True
    ) -> list[RawMessage | Failure]:
        """A server refuses a whole batch, or hangs up, over one damaged message."""
        try:
            with imap.faults_explained(self._server, self._deadline):
                early = self._ahead.take(refs) if section == WHOLE else None
                return self._read_together(refs, section) if early is None else early
        except Dropped:
            self._client = self._connect()
            if again:  # Exchange also hangs up when a token expires.
                return self._read_apart_on_fault(refs, section, again=False)
            reason = "The server hangs up when asked for this message."
        except _Refused as refusal:
            reason = f"{NOT_HANDED_OVER}: {refusal}"
        if len(refs) > 1:
            halves = refs[: len(refs) // 2], refs[len(refs) // 2 :]
            return [
                item
                for half in halves
                for item in self._read_apart_on_fault(half, section, again=False)
            ]
        with imap.faults_explained(self._server, self._deadline):
            self._enter_folder_of(refs[0])
            return [Failure(refs[0], reason)] if self._still_there([_uid(refs[0])]) else []

    def _read_together(self, refs: list[Ref], section: str) -> list[RawMessage | Failure]:
        self._enter_folder_of(refs[0])
        by_uid = {_uid(ref): ref for ref in refs}
        try:
            undated = not all(ref.received for ref in refs)
            replies = self._client.fetch(list(by_uid), [section, *DESCRIPTION * undated])
        except IMAPClientAbortError:
            raise
        except IMAPClientError as error:
            raise _Refused(error) from None
        item = section.replace(".PEEK", "").encode()
        raws = {uid: data[item] for uid, data in replies.items() if data.get(item)}
        by_uid |= {uid: _dated(by_uid[uid], replies[uid]) for uid in raws if undated}
        withheld = self._still_there([uid for uid in by_uid if uid not in raws])
        return [
            *(RawMessage(by_uid[uid], raw) for uid, raw in raws.items()),
            *(Failure(by_uid[uid], f"{NOT_HANDED_OVER}, or it is empty.") for uid in withheld),
        ]

    def _still_there(self, uids: list[int]) -> set[int]:
        if not uids:
            return set()
        self._client.noop()  # Lets the server tell of what was expunged.
        return set(self._client.search(["UID", ",".join(map(str, uids))])) & set(uids)

    def _examine(self, folder: str) -> dict[bytes, Any]:
        state = self._client.select_folder(folder, readonly=True)
        self._examined = folder, state[b"UIDVALIDITY"]
        return state

    def _enter_folder_of(self, ref: Ref) -> None:
        wanted = ref.folder, int(ref.id.partition(":")[0])
        if self._examined != wanted:
            self._examine(ref.folder)
        if self._examined != wanted:
            raise RetryableError(f"The folder {ref.folder!r} was rebuilt meanwhile. Run again.")


class _Refused(Exception):
    pass


def _dated(ref: Ref, data: dict[bytes, Any]) -> Ref:
    received = (data.get(b"INTERNALDATE") or UNKNOWN_ARRIVAL).astimezone(UTC)
    return replace(ref, received=received, size=data.get(b"RFC822.SIZE") or 0)


def _days_around(period: Period | None) -> list[str | date]:
    """With a day to spare at each end, since a server counts days in its own time zone."""
    if period is None:
        return []
    ends = {"SINCE": period[0].toordinal() - 1, "BEFORE": period[1].toordinal() + 2}
    return [
        term
        for name, day in ends.items()
        if date(1971, 1, 1).toordinal() < day < date(2038, 1, 1).toordinal()
        for term in (name, date.fromordinal(day))
    ]


def _uid(ref: Ref) -> int:
    return int(ref.id.partition(":")[2])


def _folder_of(ref: Ref) -> str:
    return ref.folder
