"""A file's content, for a program to read."""

import csv
import io
from collections.abc import Iterator

from core import audit
from core.deadline import Deadline
from core.errors import InvalidInput
from core.text import has_extension
from files.documents import document_type, text_for
from files.downloads import open_download
from files.mime.charsets import Decoder
from files.models import File, FileText

LARGEST_MB = 20


def document_of(file: File) -> FileText:
    """It reads a file that the worker has yet to come to."""
    if not document_type(file):
        raise InvalidInput("This type of file cannot be read as text. Download it instead.")
    found = text_for(file, Deadline())
    audit.record("Read a file's text", file, private=file.vault.is_personal)
    return found


def text_of(file: File) -> str:
    """A text file as it stands, or the text in a document, with a note on any that is missing."""
    if document_type(file) != "text":
        found = document_of(file)
        if not found.text:
            raise InvalidInput(f"{file.name} cannot be read as text. {found.note}")
        return f"{found.text}\n\n[{found.note}]" if found.note else found.text
    if file.blob.size > LARGEST_MB * 1024 * 1024:
        raise InvalidInput(f"This file is over {LARGEST_MB} MB. Download it instead.")
    with open_download(file) as content:
        return Decoder().decode(content.read())


def rows_of(file: File) -> Iterator[list[str]]:
    """Every row as it stands, the headings too."""
    if not (file.content_type == "text/csv" or has_extension(file.name, ["csv"])):
        raise InvalidInput("Only a CSV file can be read as rows. Read it as text, or download it.")
    reader = csv.reader(io.StringIO(text_of(file), newline=""), strict=True)
    try:
        yield from reader
    except csv.Error as error:
        raise InvalidInput(
            f"Line {reader.line_num} is not valid CSV: {error}. Read the file as text."
        ) from None
