"""An installation of SPARK in a home of its own, driven by the real command."""

import json
import signal
import smtplib
import sqlite3
import subprocess
import sys
from collections.abc import Container, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

import psycopg

from tests.support.environment import child_environment
from tests.support.mail_account import MailAccount
from tests.support.processes import HOST, end_process_group, free_ports, running_server, wait_for

__all__ = ["Installation", "Server", "is_healthy", "spark_command", "wait_for"]


@dataclass(frozen=True)
class Server:
    port: int
    smtp_port: int
    process: subprocess.Popen
    log: Path

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def send(self, raw: bytes, to: str, sender: str = "nav@fabrikam.example") -> None:
        """Deliver over SMTP. A refusal raises smtplib's error."""
        with smtplib.SMTP(HOST, self.smtp_port, "localhost", timeout=60) as smtp:
            smtp.sendmail(sender, [to], raw)


class Installation:
    """A context manager that ends every process it started. Change `env` to change settings."""

    wait_for = staticmethod(wait_for)
    # Under pytest it forks from a warm parent. Set it back for a new Python at each command.
    popen = subprocess.Popen

    def __init__(self, directory: Path, **settings: str) -> None:
        self.directory = directory  # Commands run here.
        self.home = directory / "home"
        self.env = child_environment(SPARK_HOME=str(self.home), **settings)
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._cleanup.close()

    def __call__(
        self, *args: object, ok: Container[int] = (0,), stdin: str = "", timeout: float = 120
    ) -> subprocess.CompletedProcess[str]:
        """Run a command to its end, and fail unless its exit status is in `ok`."""
        process = self.start(*args, stdin=subprocess.PIPE)
        stdout, stderr = process.communicate(stdin, timeout)
        if process.returncode not in ok:
            typed = " ".join(map(str, args))
            raise AssertionError(f"`spark {typed}` exited {process.returncode}:\n{stdout}{stderr}")
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, *args: object, **options: Any) -> Any:
        return json.loads(self(*args, "--json", **options).stdout)

    def start(self, *args: object, **popen_options: Any) -> subprocess.Popen[str]:
        """Start a command in a process group of its own. Read its output with `communicate()`."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = self.popen(
            spark_command(*args),
            env=self.env,
            cwd=self.directory,
            encoding="utf-8",
            start_new_session=True,
            **pipes | popen_options,
        )
        self._cleanup.enter_context(process)
        self._cleanup.callback(_end_if_unfinished, process)
        return process

    def connect(self, account: MailAccount, name: str = "ops", port: int | None = None) -> None:
        """Keep an IMAP connection: over TLS, or in plain text to `port`, such as a proxy's."""
        plain = ("--port", port, "--security", "none")
        tls = ("--port", account.imaps_port, "--ca-file", account.ca_file)
        login = ("--host", account.host, "--user", account.user, "--password-stdin")
        self("connect", "imap", name, *login, *(plain if port else tls), stdin=account.password)

    def export(self, name: str, *options: object) -> list[dict[str, Any]]:
        # Not splitlines(), which also cuts at separators that JSON leaves unescaped.
        lines = self("export", name, *options).stdout.split("\n")
        return [json.loads(line) for line in lines if line]

    def apply(self, yaml_text: str, **options: Any) -> subprocess.CompletedProcess[str]:
        path = self.directory / "workflow.yaml"
        path.write_text(yaml_text, encoding="utf-8")
        return self("workflow", "apply", path, **options)

    def sql(self, query: str) -> list[tuple]:
        """Run one statement on the installation's database, and commit it."""
        with closing(self._connect_to_database()) as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def serve(self, *options: object) -> Iterator[Server]:
        port, smtp_port = free_ports(2)
        log = self.directory / "serve.log"
        with running_server(
            spark_command("serve", "--port", port, "--smtp-port", smtp_port, *options),
            ready=lambda: is_healthy(port),
            log=log,
            stop_signal=signal.SIGTERM,
            popen=self.popen,
            env=self.env,
            cwd=self.directory,
        ) as process:
            try:
                yield Server(port, smtp_port, process, log)
            finally:
                print(log.read_text(errors="replace"))  # pytest shows it if the test fails.

    def _connect_to_database(self) -> Any:
        if url := self.env.get("DATABASE_URL"):
            return psycopg.connect(url, autocommit=True)
        (path,) = self.home.glob("*.sqlite3")
        return sqlite3.connect(path, timeout=30, isolation_level=None)


def spark_command(*args: object) -> list[str]:
    return [sys.executable, "-m", "spark", *map(str, args)]


def _end_if_unfinished(process: subprocess.Popen) -> None:
    # A command that exited by itself is long gone, and its id may be another process's by now.
    if process.returncode is None or process.returncode < 0:
        end_process_group(process, grace=5)


def is_healthy(port: int) -> bool:
    with closing(HTTPConnection(HOST, port, timeout=10)) as connection:
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
