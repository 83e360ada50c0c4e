"""The tables of words, for migrations.

On SQLite the table is itself the FTS5 index. No trigger feeds it, so there is none for a rebuild
of another table to drop.
"""

from typing import Any

from django.db import migrations

_CREATE = {
    "sqlite": [
        "CREATE VIRTUAL TABLE {table} USING fts5(words, tokenize=ascii, detail=none, columnsize=0)"
    ],
    "postgresql": [
        "CREATE TABLE {table} (rowid bigint PRIMARY KEY, words tsvector NOT NULL)",
        # Every search reads all of the pending list, which is 4 MB by default.
        "CREATE INDEX {table}_gin ON {table} USING gin (words) WITH (gin_pending_list_limit=512)",
    ],
}


def create_word_table(table: str) -> migrations.RunPython:
    def create(apps: Any, editor: Any) -> None:
        for statement in _CREATE[editor.connection.vendor]:
            editor.execute(statement.format(table=table))

    def drop(apps: Any, editor: Any) -> None:
        editor.execute(f"DROP TABLE {table}")

    return migrations.RunPython(create, drop)
