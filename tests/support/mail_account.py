"""One account on a test Dovecot: what the post and the mailbox's owner can do to it."""

import hashlib
import itertools
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from imapclient import IMAPClient, imap_utf7

if TYPE_CHECKING:
    from tests.support.dovecot import Dovecot


class StoredMessage(NamedTuple):
    uid: int
    flags: frozenset[str]
    received: datetime
    sha256: str


class MailAccount:
    """A message is named by the path that `deliver` returned, wherever it has moved since."""

    def __init__(self, server: "Dovecot", user: str) -> None:
        self.host, self.ca_file = server.host, server.ca_file
        self.imap_port, self.imaps_port = server.imap_port, server.imaps_port
        self.pop3_port, self.pop3s_port = server.pop3_port, server.pop3s_port
        self.user = user
        self.password = secrets.token_hex(12)
        self.token = secrets.token_hex(24)  # For XOAUTH2. Reassign it to expire the old one.
        self.maildir = server.directory / "homes" / user / "Maildir"
        self._owner = server.owner
        self._sequence = itertools.count()
        self.create_folder("INBOX")

    def deliver(self, raw: bytes, received: datetime | None = None, folder: str = "INBOX") -> Path:
        """Add an unread message that arrived at `received` (default now; naive means UTC)."""
        box = self.create_folder(folder)
        when = received or datetime.now(UTC)
        stamp = (when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp()
        # Dovecot numbers new files in name order, so UIDs follow the order of delivery.
        seconds, micros = divmod(time.time_ns() // 1000, 1_000_000)
        staged = box / "tmp" / f"{seconds}.M{micros:06d}Q{next(self._sequence):06d}.test"
        staged.write_bytes(raw)
        self._hand_over(staged)
        os.utime(staged, (stamp, stamp))
        return staged.rename(box / "new" / staged.name)

    def create_folder(self, folder: str) -> Path:
        """Make a folder such as `NAV/Daily` if it is missing, and return its Maildir."""
        box = self.maildir
        if folder.upper() != "INBOX":
            if "." in folder or not all(folder.split("/")):
                raise ValueError(f"Maildir++ cannot hold a folder named {folder!r}.")
            box /= "." + imap_utf7.encode(folder).decode().replace("/", ".")
        for path in (self.maildir.parent, self.maildir, box, box / "cur", box / "new", box / "tmp"):
            if not path.is_dir():
                path.mkdir()
                self._hand_over(path)
        return box

    def mark_read(self, message: Path) -> None:
        with self._selecting(message) as (imap, uid):
            imap.add_flags([uid], [rb"\Seen"])

    def expunge(self, message: Path) -> None:
        with self._selecting(message) as (imap, uid):
            imap.delete_messages([uid])
            imap.uid_expunge([uid])

    def move(self, message: Path, folder: str) -> None:
        self.create_folder(folder)
        with self._selecting(message) as (imap, uid):
            imap.move([uid], folder)

    def reset_uidvalidity(self, folder: str = "INBOX") -> None:
        """Renumber from 1, last message first, so that an old UID names another message."""
        with self.client() as imap:
            validity = imap.select_folder(folder, readonly=True)[b"UIDVALIDITY"]
        box = self.create_folder(folder)
        uid_list = box / "dovecot-uidlist"
        names = [line.partition(":")[2] for line in uid_list.read_text().splitlines()[1:]]
        present = {path.name.partition(":")[0] for path in box.glob("*/*.test*")}
        names = [name for name in names if name.partition(":")[0] in present]
        lines = [f"{uid} :{name}\n" for uid, name in enumerate(names[-1:] + names[:-1], 1)]
        uid_list.write_text(f"3 V{validity + 1} N{len(names) + 1}\n" + "".join(lines))
        _drop_indexes(box)

    def restore_to_first(self, count: int) -> None:
        """Like a backup of the Inbox from when it held so many: later UIDs are given out again."""
        with self.client() as imap:
            validity = imap.select_folder("INBOX", readonly=True)[b"UIDVALIDITY"]
        messages = sorted(self.maildir.glob("*/*.test*"), key=lambda path: path.name)
        for path in messages[count:]:
            path.unlink()
        lines = [f"{uid} :{path.name}\n" for uid, path in enumerate(messages[:count], 1)]
        uid_list = self.maildir / "dovecot-uidlist"
        uid_list.write_text(f"3 V{validity} N{count + 1}\n" + "".join(lines))
        _drop_indexes(self.maildir)

    def snapshot(self) -> dict[str, list[StoredMessage]]:
        """Every folder's messages and flags, read without changing them."""
        with self.client() as imap:
            return {folder: _stored_messages(imap) for folder in _examine_each_folder(imap)}

    @contextmanager
    def client(self) -> Iterator[IMAPClient]:
        with IMAPClient(self.host, self.imap_port, ssl=False, timeout=30) as imap:
            imap.normalise_times = False
            imap.login(self.user, self.password)
            yield imap

    @contextmanager
    def _selecting(self, message: Path) -> Iterator[tuple[IMAPClient, int]]:
        with self.client() as imap:
            for folder in _examine_each_folder(imap):
                # Dovecot's lasting id for a message is the name that its file first had.
                if uids := imap.search(["X-GUID", message.name]):
                    imap.select_folder(folder)
                    yield imap, uids[0]
                    return
        raise LookupError(f"{self.user} has no message {message.name}.")

    def _hand_over(self, path: Path) -> None:
        os.chown(path, self._owner.pw_uid, -1)


def _drop_indexes(box: Path) -> None:
    for index in box.glob("dovecot.index*"):
        index.unlink()


def _examine_each_folder(imap: IMAPClient) -> Iterator[str]:
    for flags, _, folder in imap.list_folders():
        if rb"\Noselect" not in flags:
            imap.select_folder(folder, readonly=True)
            yield folder


def _stored_messages(imap: IMAPClient) -> list[StoredMessage]:
    fetched = imap.fetch(imap.search(), ["FLAGS", "INTERNALDATE", "BODY.PEEK[]"])
    return [
        StoredMessage(
            uid,
            # \Recent belongs to a session, not to the message.
            frozenset(flag.decode() for flag in data[b"FLAGS"]) - {r"\Recent"},
            data[b"INTERNALDATE"].astimezone(UTC),
            hashlib.sha256(data[b"BODY[]"]).hexdigest(),
        )
        for uid, data in sorted(fetched.items())
    ]
