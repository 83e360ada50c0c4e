"""One contender's turn: a fresh mailbox and folder, a measured run, and a check of its work."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.measuring import BenchmarkFailed, Measurement, run_child
from benchmarks.sample_mail import sample_emails
from benchmarks.save_emails.contenders import Contender
from tests.support.dovecot import Dovecot
from tests.support.environment import child_environment
from tests.support.mail_account import MailAccount
from tests.support.processes import wait_for
from tests.support.proxy import Proxy

FULL, SHORT = 1000, 200
DELAY = 0.020


class Round(NamedTuple):
    """One contender's figures for one round. Rates are in messages a second."""

    rate: float
    cpu_seconds: float
    peak_megabytes: float
    rerun_seconds: float
    rerun_fetched: float
    short_rate: float
    delayed_rate: float


class Trial(NamedTuple):
    account: MailAccount
    port: int
    directory: Path
    emails: int


class Bench:
    def __init__(self, server: Dovecot, peers: Path, scratch: Path) -> None:
        self._server, self._peers, self._scratch = server, peers, scratch
        self._messages: list[Path] = []
        self._attachment_hashes: list[list[str]] = []
        originals = server.new_account()
        for email in sample_emails(FULL):
            self._messages.append(originals.deliver(email.raw, email.received))
            hashes = [hashlib.sha256(each.data).hexdigest() for each in email.attachments]
            self._attachment_hashes.append(hashes)

    def describe_mailbox(self) -> str:
        megabytes = sum(path.stat().st_size for path in self._messages) / 1e6
        attachments = sum(map(len, self._attachment_hashes))
        return f"{FULL:,} messages, {megabytes:.0f} MB, {attachments:,} attachments"

    def run_round(self, contender: Contender) -> Round:
        with self._trial(contender, FULL) as trial:
            full, _ = self._run(contender, trial)
            rerun, rerun_fetched = self._run(contender, trial, rerun=True)
        with self._trial(contender, SHORT) as trial:
            short, _ = self._run(contender, trial)
        with self._trial(contender, SHORT, DELAY) as trial:
            delayed, _ = self._run(contender, trial)
        return Round(
            rate=FULL / full.seconds,
            cpu_seconds=full.cpu_seconds,
            peak_megabytes=full.peak_megabytes,
            rerun_seconds=rerun.seconds,
            rerun_fetched=rerun_fetched,
            short_rate=SHORT / short.seconds,
            delayed_rate=SHORT / delayed.seconds,
        )

    @contextmanager
    def _trial(self, contender: Contender, count: int, delay: float = 0) -> Iterator[Trial]:
        with ExitStack() as stack:
            account = self._copy_of_mailbox(count)
            stack.callback(shutil.rmtree, account.maildir, ignore_errors=True)
            port = account.imap_port
            if delay:
                port = stack.enter_context(Proxy(port, delay=delay)).port
            directory = stack.enter_context(TemporaryDirectory("-bench", dir=self._scratch))
            trial = Trial(account, port, Path(directory), count)
            yield trial
            self._check_saved(contender, trial)

    def _copy_of_mailbox(self, count: int) -> MailAccount:
        account = self._server.new_account()
        for path in self._messages[:count]:
            (account.maildir / "new" / path.name).hardlink_to(path)
        with account.client() as imap:  # Have Dovecot index it now, not on a contender's time.
            imap.select_folder("INBOX")
            imap.fetch(imap.search(), ["RFC822.SIZE", "INTERNALDATE"])
        return account

    def _run(
        self, contender: Contender, trial: Trial, *, rerun: bool = False
    ) -> tuple[Measurement, int]:
        """Give the measurement, and how many bodies and headers Dovecot handed over."""
        account = trial.account
        python = self._peers / "bin/python" if contender.from_peers_environment else sys.executable
        module = f"benchmarks.save_emails.children.{contender.child}"
        login = {"host": account.host, "user": account.user, "password": account.password}
        job = login | {"port": trial.port, "rerun": rerun}
        env = child_environment(SPARK_HOME=str(trial.directory / "home"))
        before = self._fetched_so_far(account)
        os.sync()  # Nobody waits for the writes of the contender before.
        measurement = run_child(python, module, job, trial.directory, env)
        fetched = self._fetched_so_far(account) - before
        if not rerun and fetched < trial.emails:
            raise BenchmarkFailed(f"Dovecot counted only {fetched} fetches by {contender.label}.")
        return measurement, fetched

    def _fetched_so_far(self, account: MailAccount) -> int:
        """Dovecot logs what each session fetched, once the session has ended."""
        session_end = rf"imap\({re.escape(account.user)}\).* hdr_count=(\d+) .* body_count=(\d+)"

        def ended_sessions() -> list[tuple[str, str]]:
            log = (self._server.directory / "dovecot.log").read_text()
            ended = re.findall(session_end, log)
            return ended if len(ended) == log.count(f"Login: user=<{account.user}>") else []

        return sum(int(headers) + int(bodies) for headers, bodies in wait_for(ended_sessions))

    def _check_saved(self, contender: Contender, trial: Trial) -> None:
        emails, file_hashes = contender.find_saved(trial.directory)
        if emails != trial.emails:
            raise BenchmarkFailed(f"{contender.label} saved {emails} emails, not {trial.emails}.")
        wanted = set().union(*self._attachment_hashes[: trial.emails])
        if file_hashes is not None and (missing := wanted - file_hashes):
            raise BenchmarkFailed(f"{contender.label} lost or altered {len(missing)} attachments.")
