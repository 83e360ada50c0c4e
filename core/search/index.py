"""Makes, writes and searches a table of words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from django.db import connection, migrations
from django.db.models import BooleanField, Model, QuerySet
from django.db.models.expressions import RawSQL

from common.iterables import batched
from core.search.words import Term, entry_of

# The tables of words, for migrations.
#
# On SQLite the table is itself the FTS5 index. No trigger feeds it, so there is none for a rebuild
# of another table to drop.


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


# Writes and searches a table of words.
#
# Each table has an unmanaged model whose key points to the rows that it describes, so deleting a
# row through Django deletes its words.


Rows = TypeVar("Rows", bound=QuerySet)

# Up to this many matches are fetched by their ids. With more, it is quicker to walk the list in
# its order until a page is full.
FEW = 900


@dataclass(frozen=True)
class _Dialect:
    write: str
    row: str
    matching: str
    first_matching: str
    is_among: str
    word: str
    prefix: str
    both: str
    # Where a common word is quicker found row by row: whether it is one, and that test.
    is_common: str = ""
    row_by_row: str = ""

    def search_for(self, terms: Iterable[Term]) -> str:
        return self.both.join(
            (self.prefix if term.is_prefix else self.word).format(term.word) for term in terms
        )

    def goes_row_by_row(self, index: type[Model], search: str) -> bool:
        if not self.is_common:
            return False
        with connection.cursor() as cursor:
            cursor.execute(self.is_common.format(table=index._meta.db_table), [search])
            return cursor.fetchone()[0]


_DIALECTS = {
    "sqlite": _Dialect(
        write="INSERT OR REPLACE INTO {table} (rowid, words) VALUES {rows}",
        row="(%s, %s)",
        matching="SELECT rowid FROM {table} WHERE {table} MATCH %s",
        first_matching="{matching} LIMIT %s",
        # The plus keeps SQLite from fetching and sorting every match.
        is_among="+{key} IN ({matching})",
        word='"{}"',
        prefix='"{}"*',
        both=" AND ",
    ),
    "postgresql": _Dialect(
        write="INSERT INTO {table} (rowid, words) VALUES {rows} "
        "ON CONFLICT (rowid) DO UPDATE SET words = excluded.words",
        row="(%s, array_to_tsvector(string_to_array(%s, ' ')))",
        matching="SELECT rowid FROM {table} WHERE words @@ %s::tsquery",
        # Planned without the limit, which would tempt it to read the table for a rare word.
        first_matching="WITH found AS MATERIALIZED ({matching}) SELECT * FROM found LIMIT %s",
        is_among="{key} IN ({matching})",
        word="'{}'",
        prefix="'{}':*",
        both=" & ",
        # Whether a third of the rows match, by a hundred that are spread over the table.
        is_common="SELECT 3 * count(*) FILTER (WHERE words @@ %s::tsquery) > count(*) FROM {table} "
        "WHERE rowid = ANY (ARRAY(SELECT low + (high - low) * nth / 99 FROM "
        "(SELECT min(rowid) AS low, max(rowid) AS high FROM {table}) AS ids, "
        "generate_series(0, 99) AS nth))",
        # It would gather every match of a union first, and of these too without OFFSET.
        row_by_row="(EXISTS (SELECT FROM {table} WHERE rowid = {key} AND words @@ %s::tsquery "
        "OFFSET 0) OR EXISTS (SELECT FROM {parts.links._meta.db_table} AS link "
        "JOIN {parts.index._meta.db_table} ON rowid = link.{parts.part} "
        "WHERE link.{parts.owner} = {key} AND words @@ %s::tsquery OFFSET 0))",
    ),
}


def write_words(index: type[Model], words: Mapping[int, Iterable[str]]) -> None:
    """Replace the words of the rows with these ids."""
    write_entries(index, {pk: entry_of(each) for pk, each in words.items()})


def write_entries(index: type[Model], entries: Mapping[int, str]) -> None:
    dialect = _DIALECTS[connection.vendor]
    with connection.cursor() as cursor:
        for batch in batched(sorted(entries), 400):
            rows = ", ".join([dialect.row] * len(batch))
            cursor.execute(
                dialect.write.format(table=index._meta.db_table, rows=rows),
                [value for pk in batch for value in (pk, entries[pk])],
            )


@dataclass(frozen=True)
class Parts:
    """Other rows whose words count for the row that they belong to, as an email's files do."""

    index: type[Model]
    links: type[Model]
    owner: str  # The columns of `links` that name the row and its part.
    part: str


def having_words(
    rows: Rows, index: type[Model], terms: Sequence[Term], parts: Parts | None = None
) -> Rows:
    """With `parts`, each word may be in the row or in any of them."""
    dialect = _DIALECTS[connection.vendor]
    matching = dialect.matching.format(table=index._meta.db_table)
    searches = [terms] if terms else []
    if parts:
        in_part = dialect.matching.format(table=parts.index._meta.db_table)
        links = parts.links._meta.db_table
        matching += (
            f" UNION ALL SELECT {parts.owner} FROM {links} WHERE {parts.part} IN ({in_part})"
        )
        searches = [[term] for term in terms]
    first_matching = dialect.first_matching.format(matching=matching)
    key = f"{rows.model._meta.db_table}.id"
    among = dialect.is_among.format(key=key, matching=matching)
    few = []
    for each in searches:
        search = [dialect.search_for(each)] * (2 if parts else 1)
        # Whole words are much quicker to look up, and often show that there are many matches.
        whole = [dialect.search_for(Term(term.word) for term in each)] * len(search)
        ids = _first_ids(first_matching, whole)
        if len(ids) <= FEW and search != whole:
            ids = _first_ids(first_matching, search)
        if len(ids) <= FEW:
            few.append(set(ids))
        elif parts and dialect.goes_row_by_row(index, search[0]):
            test = dialect.row_by_row.format(key=key, table=index._meta.db_table, parts=parts)
            rows = rows.filter(RawSQL(test, search, BooleanField()))
        else:
            rows = rows.filter(RawSQL(among, search, BooleanField()))
    return rows.filter(pk__in=set.intersection(*few)) if few else rows


def _first_ids(statement: str, search: list[str]) -> list[int]:
    with connection.cursor() as cursor:
        cursor.execute(statement, [*search, FEW + 1])
        return [pk for (pk,) in cursor.fetchall()]


# On SQLite, takes what was deleted out of the database's files.
#
# `PRAGMA secure_delete` zeroes freed pages, but FTS5 only marks words as deleted until it merges.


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
