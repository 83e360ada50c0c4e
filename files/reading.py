"""A file's content, for a program to read."""

import csv
import io
from collections.abc import Iterator

from core.errors import InvalidInput
from core.text import has_extension
from files.downloads import open_download
from files.mime.charsets import Decoder
from files.models import File
from files.previews import is_text

LARGEST_MB = 20


def text_of(file: File) -> str:
    if not is_text(file):
        raise InvalidInput("This type of file cannot be read as text. Download it instead.")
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
