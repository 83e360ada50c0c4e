"""Generated mail in Dovecot, and the check that it was saved."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.measuring import BenchmarkFailed
from benchmarks.sample_mail import SampleEmail
from tests.support.dovecot import Dovecot
from tests.support.installation import Installation
from tests.support.mail_account import MailAccount
from tests.support.processes import wait_for


class Saved(NamedTuple):
    emails: int
    file_hashes: set[str] | None  # None for a tool that does not take attachments out.


class ServedMail:
    def __init__(self, server: Dovecot, emails: Iterable[SampleEmail]) -> None:
        self._server = server
        self.messages: list[Path] = []
        self._attachment_hashes: list[list[str]] = []
        originals = server.new_account()
        for email in emails:
            self.messages.append(originals.deliver(email.raw, email.received))
            hashes = [hashlib.sha256(each.data).hexdigest() for each in email.attachments]
            self._attachment_hashes.append(hashes)

    def describe(self) -> str:
        megabytes = sum(path.stat().st_size for path in self.messages) / 1e6
        attachments = sum(map(len, self._attachment_hashes))
        return f"{len(self.messages):,} messages, {megabytes:.0f} MB, {attachments:,} attachments"

    def account_with(self, count: int | None = None) -> MailAccount:
        """A new account that holds the first of them."""
        account = self._server.new_account()
        for path in self.messages[:count]:
            (account.maildir / "new" / path.name).hardlink_to(path)
        with account.client() as imap:  # Have Dovecot index it now, not on a contender's time.
            imap.socket().settimeout(None)
            imap.select_folder("INBOX")
            imap.use_uid = False
            total = len(self.messages[:count])
            for first in range(1, total + 1, 500):
                numbers = range(first, min(first + 500, total + 1))
                imap.fetch(list(numbers), ["RFC822.SIZE", "INTERNALDATE"])
        return account

    def fetched_from(self, account: MailAccount) -> int:
        """Bodies and headers so far. Dovecot logs what each session fetched, once it has ended."""
        session_end = rf"imap\({re.escape(account.user)}\).* hdr_count=(\d+) .* body_count=(\d+)"

        def ended_sessions() -> list[tuple[str, str]]:
            log = (self._server.directory / "dovecot.log").read_text()
            ended = re.findall(session_end, log)
            return ended if len(ended) == log.count(f"Login: user=<{account.user}>") else []

        return sum(int(headers) + int(bodies) for headers, bodies in wait_for(ended_sessions))

    def check(self, who: str, saved: Saved, count: int) -> None:
        if saved.emails != count:
            raise BenchmarkFailed(f"{who} saved {saved.emails} emails, not {count}.")
        wanted = set().union(*self._attachment_hashes[:count])
        if saved.file_hashes is not None and (missing := wanted - saved.file_hashes):
            raise BenchmarkFailed(f"{who} lost or altered {len(missing)} attachments.")


def saved_by_spark(spark: Installation, data_object: str) -> Saved:
    with TemporaryDirectory(dir=spark.directory) as folder:
        exported = Path(folder, "exported")
        lines = spark("export", data_object, "--files", exported, timeout=3600).stdout.split("\n")
        files = [json.loads(line)["attachments"] for line in lines if line]
        return Saved(len(files), hashes_of(exported / f["path"] for some in files for f in some))


def hashes_of(paths: Iterable[Path]) -> set[str]:
    return {hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if path.is_file()}
