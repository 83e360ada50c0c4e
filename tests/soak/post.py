"""The outside world: it delivers letters, retries as a mail server does, and visits the site."""

import smtplib
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Self

from tests.soak.letters import Letter
from tests.support.installation import is_healthy
from tests.support.mail_account import MailAccount
from tests.support.processes import HOST

SMTP_SENDERS = 2
SECONDS_BETWEEN_LETTERS = 0.1
SECONDS_BETWEEN_TRIES = 0.3
REFUSED, CUT_OFF = "refused", "cut off"


class Post:
    """A context manager."""

    def __init__(self, account: MailAccount, address: str, smtp_port: int, web_port: int) -> None:
        self._account, self._address = account, address
        self._smtp_port, self._web_port = smtp_port, web_port
        self._for_smtp: SimpleQueue[Letter] = SimpleQueue()
        self._for_imap: SimpleQueue[Letter] = SimpleQueue()
        self._closed = threading.Event()
        self.posted = 0
        self.acknowledged: list[Letter] = []
        self.bounced: list[Letter] = []
        self.failed_tries: list[str] = []

    def __enter__(self) -> Self:
        rounds = [(self._for_smtp, self._send)] * SMTP_SENDERS + [(self._for_imap, self._place)]
        for each in rounds:
            threading.Thread(target=self._work, args=each, daemon=True).start()
        threading.Thread(target=self._visit, daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._closed.set()

    def take(self, letters: Iterable[Letter]) -> None:
        for letter in letters:
            self.posted += 1
            (self._for_smtp if letter.by_smtp else self._for_imap).put(letter)

    @property
    def on_the_way(self) -> int:
        return self.posted - len(self.acknowledged) - len(self.bounced)

    def _work(self, queue: SimpleQueue[Letter], deliver: Callable[[Letter], None]) -> None:
        while not self._closed.wait(SECONDS_BETWEEN_LETTERS):
            with suppress(Empty):
                deliver(queue.get_nowait())

    def _place(self, letter: Letter) -> None:
        self._account.deliver(letter.raw)
        self.acknowledged.append(letter)

    def _send(self, letter: Letter) -> None:
        while True:
            try:
                self._try(letter)
                self.acknowledged.append(letter)
                return
            except OSError as error:
                code = _code_of(error)
            if code >= 500:
                self.bounced.append(letter)
                return
            self.failed_tries.append(REFUSED if code >= 400 else CUT_OFF)
            if self._closed.wait(SECONDS_BETWEEN_TRIES):
                return

    def _try(self, letter: Letter) -> None:
        # A relay stamps each try anew, so no two are the same bytes.
        stamp = b"Received: by relay.fabrikam.example id %d\r\n" % len(self.failed_tries)
        smtp = smtplib.SMTP(HOST, self._smtp_port, "localhost", timeout=60)
        try:
            smtp.sendmail("nav@fabrikam.example", [self._address], stamp + letter.raw)
        finally:
            smtp.close()

    def _visit(self) -> None:
        while not self._closed.wait(0.3):
            with suppress(Exception):  # The web server is killed in the middle of its answers.
                is_healthy(self._web_port)


def _code_of(error: OSError) -> int:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        return next(iter(error.recipients.values()))[0]
    return getattr(error, "smtp_code", 0)
