"""A table's rows as JSON lines that are the same whichever database they come from."""

import base64
import gzip
import json
import re
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from datetime import datetime, time
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.db import connection
from django.db.models import Field, JSONField, Model, TextField
from django.db.models.functions import Cast

from core.search.index import write_words

BATCH_BYTES = 1 << 20
ROWS_AT_ONCE = 50
WORD_COLUMNS = ["rowid", "words"]
_WORDS = {"sqlite": "words", "postgresql": "array_to_string(tsvector_to_array(words), ' ')"}
# Each escape of JSON text. The group is those that jsonb refuses: NUL, and half a surrogate pair.
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(u0000|ud[89a-f]..)|.)", re.IGNORECASE)


def holds_words(model: type[Model]) -> bool:
    """Whether it is one of the tables of `core.search`."""
    return not model._meta.managed and model._meta.db_table.endswith("words")


def _fields(model: type[Model]) -> dict[str, Field]:
    fields = model._meta.local_concrete_fields
    return {str(field.column): field for field in fields if not field.generated}


def columns_of(model: type[Model]) -> list[str]:
    return WORD_COLUMNS if holds_words(model) else list(_fields(model))


class _Encoder(DjangoJSONEncoder):
    def default(self, value: Any) -> Any:
        if isinstance(value, datetime | time):
            return value.isoformat()  # Django's own drops the microseconds.
        if isinstance(value, bytes | memoryview):
            return base64.b64encode(value).decode()
        return super().default(value)


def lines_of(model: type[Model]) -> Iterator[bytes]:
    encode = _Encoder(separators=(",", ":")).encode
    for row in _words(model) if holds_words(model) else _rows(model):
        yield encode(row).encode() + b"\n"


def batches_of(model: type[Model], usual_bytes: int = BATCH_BYTES) -> Generator[bytes, None, None]:
    """A row's content decides whether a batch ends after it. So a row that is added, changed or
    deleted leaves the other batches as they were, and a backup folder has those already.
    """
    batch = bytearray()
    for line in lines_of(model):
        batch += line
        if zlib.crc32(line) % usual_bytes < len(line) or len(batch) >= 4 * usual_bytes:
            yield bytes(batch)
            batch.clear()
    if batch:
        yield bytes(batch)


def packed(batch: bytes) -> bytes:
    return gzip.compress(batch, 3)


def _rows(model: type[Model]) -> Iterable[tuple[Any, ...]]:
    # JSON travels as its text, which keeps its order, its digits, and null apart from NULL.
    values = [
        Cast(field.attname, TextField()) if isinstance(field, JSONField) else field.attname
        for field in _fields(model).values()
    ]
    return model._base_manager.order_by("pk").values_list(*values).iterator(ROWS_AT_ONCE)


def _words(model: type[Model]) -> Iterator[tuple[Any, ...]]:
    with connection.chunked_cursor() as cursor:
        words, table = _WORDS[connection.vendor], model._meta.db_table
        cursor.execute(f"SELECT rowid, {words} FROM {table} ORDER BY rowid")
        while rows := cursor.fetchmany(ROWS_AT_ONCE):
            yield from rows


class RowLoader:
    def __init__(self) -> None:
        self.values_changed = 0

    def load(self, model: type[Model], columns: list[str], packed: bytes) -> None:
        rows = map(json.loads, gzip.decompress(packed).splitlines())
        if holds_words(model):
            write_words(model, {pk: words.split(" ") for pk, words in rows})
            return
        fields, quote = _fields(model), connection.ops.quote_name
        readers = [self._reader(fields[column]) for column in columns]
        values = [
            [None if v is None else read(v) for read, v in zip(readers, row, strict=True)]
            for row in rows
        ]
        with connection.cursor() as cursor:
            cursor.executemany(
                f"INSERT INTO {quote(model._meta.db_table)} ({', '.join(map(quote, columns))}) "
                f"VALUES ({', '.join(['%s'] * len(columns))})",
                values,
            )

    def _reader(self, field: Field) -> Callable[[Any], Any]:
        if isinstance(field, JSONField):
            return self._for_jsonb if field.db_type(connection) == "jsonb" else str
        refuses_nul = connection.vendor == "postgresql"

        def read(value: Any) -> Any:
            if refuses_nul and isinstance(value, str) and "\0" in value:
                self.values_changed += 1
                value = value.replace("\0", "\ufffd")
            return field.get_db_prep_save(field.to_python(value), connection)

        return read

    def _for_jsonb(self, text: str) -> str:
        fit = _ESCAPE.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], text)
        self.values_changed += fit != text
        return fit
