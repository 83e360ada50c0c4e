"""On SQLite, takes what was deleted out of the database's files.

`PRAGMA secure_delete` zeroes freed pages, but FTS5 only marks words as deleted until it merges.
"""

from django.db import connection
from django.db.models import Model

PAGES_A_TRANSACTION = 500


def scrub_words(index: type[Model]) -> None:
    """Rewrites the index, a little in each transaction."""
    table, pages = index._meta.db_table, -PAGES_A_TRANSACTION  # Below zero, it begins a full merge.
    with connection.cursor() as cursor:
        while True:
            before = connection.connection.total_changes
            cursor.execute(f"INSERT INTO {table} ({table}, rank) VALUES ('merge', %s)", [pages])
            if connection.connection.total_changes - before < 2:
                return
            pages = PAGES_A_TRANSACTION


def empty_log() -> None:
    """The write-ahead log holds old pages. Writers wait while it waits, so it soon gives up."""
    with connection.cursor() as cursor:
        (usual,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute("PRAGMA busy_timeout = 500")
        try:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual:d}")
