"""Who takes part, and how to find what each one really saved."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks.served_mail import Saved, hashes_of, saved_by_spark
from tests.support.installation import Installation


class Contender(NamedTuple):
    label: str
    child: str
    find_saved: Callable[[Path], Saved]
    from_peers_environment: bool = False
    program: str | None = None


def _saved_by_spark(directory: Path) -> Saved:
    data_object = json.loads((directory / "output.json").read_text())["data_object"]
    with Installation(directory) as spark:
        return saved_by_spark(spark, data_object)


def _saved_by_django_mailbox(directory: Path) -> Saved:
    with closing(sqlite3.connect(directory / "mail.sqlite3")) as database:
        (emails,) = database.execute("SELECT count(*) FROM django_mailbox_message").fetchone()
    return Saved(emails, hashes_of(directory.glob("saved/**/*")))


def _saved_by_imap_tools(directory: Path) -> Saved:
    emails = list(directory.glob("saved/*/email.json"))
    return Saved(len(emails), hashes_of(directory.glob("saved/*/*")))


def _saved_by_mbsync(directory: Path) -> Saved:
    return Saved(len(list(directory.glob("saved/*/*"))), None)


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
