"""The mail, and the mailboxes that it lies in."""

import os
import re
import shutil
from collections import Counter
from dataclasses import dataclass, field, replace
from email.utils import format_datetime
from pathlib import Path

from django.utils import timezone

from ingestion.mailbox import address
from ingestion.mailbox.delivery import deliver
from tests.lives.model import BAD, EXTRA, GOOD, Email, File
from tests.support.mail import make_email
from tests.support.mail_account import MailAccount

WORKSPACE = "workspace"
FUNDS = ["Alpha", "Beta", "Gamma", "Delta"]
PDF = b"%PDF-1.7 " * 99
# An odd file is told by its table. The others are no table at all.
USUAL = ["one file"] * 4 + ["two files", "a file and a PDF", "a PDF", "a note"]
ODD = ["other columns", "text for a number", "a file, and text for a number"]


def _csv(name, rows, fate=GOOD):
    text = "Fund,Value\n" + "".join(f"{fund},{value}\n" for fund, value in rows)
    return File(name, fate, text.encode(), tuple(rows) if fate == GOOD else ())


def _files(kind, number, funds):
    """The same funds come again and again, so most files correct an earlier one."""
    rows = [(fund, 70_000 + 10 * number + place) for place, fund in enumerate(funds)]
    first, second, pdf = f"nav-{number}a.csv", f"nav-{number}b.csv", f"letter-{number}.pdf"
    good, unsure = _csv(first, rows[:2]), _csv(second, [rows[2], (funds[3], "TBC")], BAD)
    note = b"Dear all, the NAV is late.\nSorry, we will send it soon.\n"
    return {
        "one file": [good],
        "two files": [good, _csv(second, rows[2:])],
        "a file and a PDF": [good, File(pdf, EXTRA, PDF)],
        "a PDF": [File(pdf, BAD, PDF)],
        "a note": [File(first, BAD, note)],
        "other columns": [File(first, BAD, b"Desk,Seats,Floor\nRates,4,2\nCredit,6,3\n")],
        "text for a number": [unsure],
        "a file, and text for a number": [good, unsure],
    }[kind]


@dataclass(frozen=True)
class Message:
    email: Email
    folder: str = "INBOX"
    path: Path | None = None


@dataclass
class Box:
    name: str
    account: MailAccount | None = None
    messages: list[Message] = field(default_factory=list)
    backup: tuple[Path, list[Message]] | None = None


class Post:
    def __init__(self, dovecot, smtp, scratch):
        self._dovecot, self.smtp, self._scratch = dovecot, smtp, scratch
        self.emails = []
        self.servers = [Box(name, dovecot.new_account()) for name in ("ops", "desk")]
        self.boxes = {box.name: box for box in [*self.servers, Box(WORKSPACE)]}
        self._values = []

    def write(self, word, kind, funds):
        number = len(self.emails) + 1
        files, subject = _files(kind, number, funds), f"{word} {number}"
        raw = make_email(
            subject,
            attachments={file.name: file.content for file in files},
            message_id=f"<{number}@fabrikam.example>",
            headers={"Date": format_datetime(timezone.now())},
        )
        self.emails.append(Email(number, subject, files, raw))
        return self.emails[-1]

    def deliver(self, email, box, folder="INBOX"):
        """Each relay adds a header of its own, so no two copies have the same bytes."""
        now, path = timezone.now(), None
        raw = f"Received: by relay{len(email.arrivals)}.example\r\n".encode() + email.raw
        if box.account:
            path = box.account.deliver(raw, now, folder)
        else:
            deliver(raw, "nav@fabrikam.example", address.address_of(address.workspace_mailbox()))
        box.messages.append(Message(email, folder, path))
        email.arrivals.append((box.name, now))

    def inboxes(self):
        return [
            (message.email, box.name)
            for box in self.boxes.values()
            for message in box.messages
            if message.folder == "INBOX"
        ]

    def move(self, box, message):
        folder = "Filed" if message.folder == "INBOX" else "INBOX"
        box.account.move(message.path, folder)
        box.messages[box.messages.index(message)] = replace(message, folder=folder)
        return folder

    def empty_into_a_new_account(self, box):
        """Gives the messages that it had."""
        had, box.messages, box.backup = box.messages, [], None
        box.account = self._dovecot.new_account()
        return had

    def rename_login(self, box):
        old, box.account = box.account, self._dovecot.new_account()
        shutil.rmtree(box.account.maildir)
        old.maildir.rename(box.account.maildir)

    def back_up(self, box):
        copy = self._scratch / box.name
        shutil.rmtree(copy, ignore_errors=True)
        with box.account.client() as imap:
            imap.select_folder("INBOX", readonly=True)  # So that each message has its UID.
        # Dovecot makes its indexes anew, and may still be writing them.
        passing = shutil.ignore_patterns("*.index*", "*.lock", "*.tmp")
        shutil.copytree(box.account.maildir, copy, ignore=passing)
        box.backup = copy, list(box.messages)

    def restore(self, box):
        """Later mail is lost, and its UIDs are given out again."""
        (copy, messages), maildir = box.backup, box.account.maildir
        owner = maildir.stat().st_uid
        maildir.rename(maildir.with_name(f"Lost at {timezone.now().timestamp()}"))
        shutil.copytree(copy, maildir)
        for path in [maildir, *maildir.rglob("*")]:
            os.chown(path, owner, -1)
        box.messages = list(messages)

    def values_sent(self):
        """How often the SMTP server has had each value, for each workflow's recipient."""
        for each in self.smtp.received[len(self._values) :]:
            values = map(int, re.findall(r"\b7\d{4}\b", each.message.get_content()))
            (recipient,) = each.recipients
            self._values.append([(recipient.partition("@")[0], value) for value in values])
        return Counter(pair for message in self._values for pair in message)
