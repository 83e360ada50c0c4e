"""Who takes part, and how to find what each one really saved."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from tests.support.installation import Installation


class Saved(NamedTuple):
    emails: int
    file_hashes: set[str] | None  # None for a tool that does not take attachments out.


class Contender(NamedTuple):
    label: str
    child: str
    find_saved: Callable[[Path], Saved]
    from_peers_environment: bool = False
    program: str | None = None


def _saved_by_spark(directory: Path) -> Saved:
    data_object = json.loads((directory / "output.json").read_text())["data_object"]
    exported = directory / "exported"
    with Installation(directory) as spark:
        emails = spark.export(data_object, "--files", exported)
    paths = [exported / file["path"] for email in emails for file in email["attachments"]]
    return Saved(len(emails), _hashes(paths))


def _saved_by_django_mailbox(directory: Path) -> Saved:
    with closing(sqlite3.connect(directory / "mail.sqlite3")) as database:
        (emails,) = database.execute("SELECT count(*) FROM django_mailbox_message").fetchone()
    return Saved(emails, _hashes(directory.glob("saved/**/*")))


def _saved_by_imap_tools(directory: Path) -> Saved:
    emails = list(directory.glob("saved/*/email.json"))
    return Saved(len(emails), _hashes(directory.glob("saved/*/*")))


def _saved_by_mbsync(directory: Path) -> Saved:
    return Saved(len(list(directory.glob("saved/*/*"))), None)


def _hashes(paths: Iterable[Path]) -> set[str]:
    return {hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if path.is_file()}


CONTENDERS = {
    "spark": Contender("SPARK", "spark_command", _saved_by_spark),
    "django-mailbox": Contender(
        "django-mailbox (WAL)",
        "django_mailbox_poll",
        _saved_by_django_mailbox,
        from_peers_environment=True,
    ),
    "imap-tools": Contender(
        "imap-tools (bulk=50)",
        "imap_tools_script",
        _saved_by_imap_tools,
        from_peers_environment=True,
    ),
    "mbsync": Contender("mbsync (copy only)", "mbsync_pull", _saved_by_mbsync, program="mbsync"),
}
