"""What a reading step is to read: files, the files inside them, or an email's body."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import IO

from core.errors import InvalidInput, SparkError
from core.text import matches_wildcards
from files import blobs
from files.formats.tables import cells_as_they_stand, is_table
from files.locks import readable_bytes
from files.mime import TEXT_CUT
from files.models import File
from files.search import type_of
from records.emails import email_of, facts_of, html_of, plain_text_of
from workflows.engine.step import Step
from workflows.table import Row, Source

HEAD_BYTES = 8192
_MAY_BE_ENCRYPTED = b"\xd0\xcf\x11\xe0"  # A protected workbook is wrapped in an OLE file.


@dataclass(frozen=True)
class Input:
    title: str
    name: str  # It tells the reader the format.
    size: int
    open: Callable[[], IO[bytes]]
    file: int | None = None
    email: int | None = None
    in_place_of: str = ""  # What its email lacks, if no file had the name that the step gives.

    @property
    def as_row(self) -> Row:
        files = [self.file] if self.file else []
        return Row({}, files, self.email, Source(self.file, self.title, "", 0))


@dataclass(frozen=True)
class Arrival:
    """An email with its files, or files that were handed over by themselves."""

    at: datetime
    title: str
    email: int | None
    files: list[File]
    is_whole_email: bool = False


def innermost(files: Sequence[File]) -> list[File]:
    """Each container gives way to the files inside it."""
    found: dict[int, File] = {}
    for file in files:
        inside = list(file.contents.select_related("blob", "vault").order_by("pk"))
        found |= {each.pk: each for each in (innermost(inside) if inside else [file])}
    return list(found.values())


def arrival_of(file: File) -> Arrival:
    return Arrival(file.created_at, file.name, email_of(file.pk), innermost([file]))


def arrivals(step: Step) -> list[Arrival]:
    """Those of the step's input, once each and oldest first."""
    rows = {row.identity: (row.title, _is_email(row)) for row in step.rows()}
    facts, found = facts_of(email for email, _ in rows), []
    for (email, ids), (title, is_email) in rows.items():
        step.deadline.check()
        stored = File.objects.filter(pk__in=ids).select_related("blob", "vault")
        files = innermost(list(stored.order_by("pk")))
        if email and (known := facts.get(email)):
            found.append(Arrival(known.received, title or known.subject, email, files, is_email))
        elif files:
            found.append(Arrival(files[0].created_at, title, None, files))
    # Within one second, emails go by their order of delivery.
    delivered = {email: known.sequence for email, known in facts.items()}
    return sorted(
        found, key=lambda each: (each.at, delivered.get(each.email or 0, 0), each.email or 0)
    )


def _is_email(row: Row) -> bool:
    """A file's row names its email too, but must not stand for that email's body."""
    return not row.source and row.values.keys().isdisjoint(["Name", "File ID"])


def matching(files: Sequence[File], patterns: Sequence[str]) -> list[File]:
    return [file for file in files if any(matches_wildcards(file.name, p) for p in patterns)]


def server_file(path: Path) -> Input:
    try:
        if path.is_file():
            path.open("rb").close()
            return Input(path.name, path.name, path.stat().st_size, lambda: path.open("rb"))
    except OSError as error:
        raise SparkError(f"{path} cannot be read: {error.strerror}.", field="path") from None
    raise SparkError(f"There is no file at {path}. Check the path.", field="path")


def tables_by_email(
    step: Step, found: list[Arrival], names: list[str], stand_ins: bool
) -> Iterator[list[Input]]:
    """What to read of each email, or of each upload, that has something."""
    for _, same in groupby(found, lambda arrival: arrival.email or -arrival.files[0].pk):
        inputs = {
            each.file: each for arrival in same for each in _tables(step, arrival, names, stand_ins)
        }
        if inputs:
            yield list(inputs.values())


def _tables(step: Step, arrival: Arrival, names: list[str], stand_ins: bool) -> list[Input]:
    lack = f"{arrival.title} has no " + (f"file named {' or '.join(names)}" if names else "table")
    inputs = _named(step, arrival, names) if names else _likeliest(step, arrival)
    if not inputs and names and stand_ins and arrival.is_whole_email:
        inputs = [replace(each, in_place_of=lack) for each in _likeliest(step, arrival)]
    if not inputs:
        step.warn(f"{lack}, so nothing was read from it.")
    return inputs


def _named(step: Step, arrival: Arrival, names: list[str]) -> list[Input]:
    """The table may be in a container that did not open, so that is chosen too, and fails."""
    files = matching(arrival.files, names) or filter(_is_shut, arrival.files)
    return [_stored(step, file, arrival.email) for file in files]


def _likeliest(step: Step, arrival: Arrival) -> list[Input]:
    files = arrival.files
    tables = [file for file in files if _is_shut(file) or is_table(file.name, _head(file))]
    if not (arrival.is_whole_email and arrival.email):
        chosen = tables or (files if len(files) == 1 else [])
        return [_stored(step, file, arrival.email) for file in chosen]
    if not tables:
        return _body(step, arrival.email, arrival.title)
    largest = max(tables, key=lambda file: file.blob.size)
    if len(tables) > 1:
        step.log(f"{largest.name} is the largest of {len(tables)} files in {arrival.title}.")
    return [_stored(step, largest, arrival.email)]


def _is_shut(file: File) -> bool:
    kind = type_of(file.name)
    return kind == "archive" or (kind == "other" and bool(file.problem))


def _head(file: File) -> bytes:
    with blobs.open_blob(file.blob_id) as content:
        return content.read(HEAD_BYTES)


def _stored(step: Step, file: File, email: int | None) -> Input:
    def opened() -> IO[bytes]:
        if _is_shut(file):
            why = file.problem or "Upload the file inside it, or save its email with Unpack on."
            raise SparkError(f"It was not unpacked. {why}")
        if type_of(file.name) in ("image", "pdf"):
            raise SparkError("A picture or PDF cannot be read as a table. Choose another file.")
        if _head(file).startswith(_MAY_BE_ENCRYPTED):
            return io.BytesIO(readable_bytes(file, step.deadline))
        return blobs.open_blob(file.blob_id)

    return Input(file.name, file.name, file.blob.size, opened, file.pk, email)


def _body(step: Step, email: int, subject: str) -> list[Input]:
    html, plain = html_of(email), plain_text_of(email)
    name, text = ("body.html", html) if "<table" in html.lower() else ("body", plain)
    # With the mark, the reader ignores any other encoding that the page declares.
    data = text.encode("utf-8-sig")
    if not is_table(name, data[:HEAD_BYTES]) or (name == "body.html" and _is_layout(data, step)):
        return []
    if plain.endswith(TEXT_CUT):
        raise InvalidInput(
            f"The body of {subject} is too long to be read whole. Ask the sender to attach it."
        )
    return [Input(f"The body of {subject}", name, len(data), lambda: io.BytesIO(data), None, email)]


def _is_layout(page: bytes, step: Step) -> bool:
    """A signature or a letter is laid out as a table with one cell of text in each row."""
    if b"</th>" in page.lower():
        return False
    try:
        rows = cells_as_they_stand(io.BytesIO(page), "body.html", step.deadline)
        return all(sum(map(bool, row)) < 2 for row in rows)
    except InvalidInput:
        return False  # Reading it reports the fault.
