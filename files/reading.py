"""A file's content, for a program to read."""

from collections.abc import Iterator

from core import audit
from core.deadline import Deadline
from core.errors import InvalidInput
from files.documents import document_type, text_for
from files.downloads import open_download
from files.formats.tables import cells_as_they_stand, is_table
from files.mime.charsets import Decoder
from files.models import File, FileText

LARGEST_MB = 20
TABLE_SECONDS = 30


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
    with open_download(file) as content:
        if not is_table(file.name, content.read(4096)):
            raise InvalidInput("This file is not a table. Read it as text, or download it.")
        yield from cells_as_they_stand(content, file.name, Deadline(TABLE_SECONDS))
