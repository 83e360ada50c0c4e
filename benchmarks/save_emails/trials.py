"""One contender's turn: a fresh mailbox and folder, a measured run, and a check of its work."""

import os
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
from benchmarks.served_mail import ServedMail
from tests.support.dovecot import Dovecot
from tests.support.environment import child_environment
from tests.support.mail_account import MailAccount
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
        self._peers, self._scratch = peers, scratch
        self.mail = ServedMail(server, sample_emails(FULL))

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
            account = self.mail.account_with(count)
            stack.callback(shutil.rmtree, account.maildir, ignore_errors=True)
            port = account.imap_port
            if delay:
                port = stack.enter_context(Proxy(port, delay=delay)).port
            directory = stack.enter_context(TemporaryDirectory("-bench", dir=self._scratch))
            trial = Trial(account, port, Path(directory), count)
            yield trial
            self._check_saved(contender, trial)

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
        before = self.mail.fetched_from(account)
        os.sync()  # Nobody waits for the writes of the contender before.
        measurement = run_child(python, module, job, trial.directory, env)
        fetched = self.mail.fetched_from(account) - before
        if not rerun and fetched < trial.emails:
            raise BenchmarkFailed(f"Dovecot counted only {fetched} fetches by {contender.label}.")
        return measurement, fetched

    def _check_saved(self, contender: Contender, trial: Trial) -> None:
        self.mail.check(contender.label, contender.find_saved(trial.directory), trial.emails)
