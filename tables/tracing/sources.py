"""A cell's place in the file or the email that it was read from."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from common.deadline import Deadline
from common.errors import SparkError
from common.text import as_text, header_key
from core.accounts.actor import Actor
from files.documents import SECONDS, Document
from files.models import File
from files.outlines import PAGE
from files.viewer import Outline, Place, column_letters
from formats.tables.options import ReadOptions
from formats.viewing import finding
from formats.viewing.finding import Found, Sought
from formats.viewing.likeness import Value
from records.bodies import body_document
from records.models import SavedEmail
from tables.checks.results import decisions_on
from tables.derivation import Derivation, derivation_of
from tables.models import Load
from tables.reading.body import body_of
from tables.rows import TableRow
from tables.tracing.versions import StoredRow
from tables.writer import PLAIN_NUMBER
from workflows.models import Correction


@dataclass
class Source:
    file: File | None
    email: SavedEmail | None
    document: Document | None = None
    at: Place | None = None
    outlines: list[Outline] = field(default_factory=list)
    where: str = ""
    written: str = ""  # As the document has it.
    note: str = ""


def source_of(load: Load, stored: StoredRow, column: str, actor: Actor) -> Source:
    row, made = stored.row, derivation_of(load, column)
    source = Source(
        File.objects.visible_to(actor).filter(pk=load.file_id or 0).first(),
        SavedEmail.objects.visible_to(actor).filter(pk=row.email or load.email_id or 0).first(),
        note=made.how,
    )
    if correction := _correction(load, row, made):
        was = as_text(correction.was) or "empty"
        source.note = f"{correction.user or 'Someone'} corrected it in a review. It was {was}."
    try:
        source.document = document = _document(source, load, made, actor)
        if document and (made.has_row or not made.how):
            sought = _sought(stored, column, made, bool(document.paged_as))
            if correction and sought.value:
                sought = replace(sought, value=_as_it_was(correction, sought.value))
            _locate(source, document, sought, made)
    except SparkError as error:
        source.note = f"{source.note} Its place cannot be shown. {error}".strip()
    return source


def _correction(load: Load, row: TableRow, made: Derivation) -> Correction | None:
    """The first that a person made to this cell."""
    own = Correction.objects.filter(
        review__in=decisions_on(load), sheet=row.sheet, line=row.line or 0
    )
    names = set(map(header_key, made.names))
    return next((each for each in own if header_key(each.column) in names), None)


def _as_it_was(correction: Correction, value: Value) -> Value:
    """It may have been corrected because it was not of its column's type."""
    was = as_text(correction.was)
    is_typed = value.type != "number" or PLAIN_NUMBER.fullmatch(was)
    return Value(value.type if is_typed else "text", was)


def _options(made: Derivation) -> ReadOptions:
    given = {name: made.reading[name] for name in ReadOptions.model_fields if name in made.reading}
    with suppress(ValidationError):  # One may be a tag.
        return ReadOptions.model_validate(given)
    return ReadOptions()


def _document(source: Source, load: Load, made: Derivation, actor: Actor) -> Document | None:
    options, email = _options(made), source.email
    decoding = {"encoding": options.encoding, "separator": options.separator}
    if source.file and not made.in_body:
        return Document.of_file(source.file, actor, **decoding)
    if not email or not (made.in_body or load.name.startswith("The body of ")):
        return None
    # A table is shown as it was read, without the greeting and what the email quotes.
    is_table = made.has_row and made.label is None
    if is_table and (body := body_of(email.pk, email.subject, options, Deadline(SECONDS))):
        return Document.of_bytes(body.name, body.open().read(), separator=options.separator)
    return body_document(email, actor)


def _sought(stored: StoredRow, column: str, made: Derivation, has_pages: bool) -> Sought:
    types = {each.name: each.type for each in stored.layout.values()}

    def values(row: TableRow) -> dict[str, Value]:
        return {name: Value(type, as_text(row.values[name])) for name, type in types.items()}

    row, own = stored.row, values(stored.row)
    page = PAGE.fullmatch(row.sheet) if has_pages else None
    unpivoted = [own[name] for name in own if header_key(name) == header_key(made.heading_in)]
    value = own[column]
    if made.label == "" and value.type == "text":  # Of sections within sections, the innermost.
        value = value._replace(text=value.text.rpartition(" / ")[2])
    return Sought(
        None if made.how else value,
        sheet="" if has_pages or made.in_body else row.sheet,
        page=int(page[1]) if page else 0,
        line=(row.line or 0) * (made.has_row and not made.in_body),
        rows=[list(values(each).values()) for each in stored.on_its_page],
        nth=stored.on_its_page.index(row),
        headings=unpivoted or [Value("text", each) for each in made.headings],
        label=made.label,
        is_from_above=made.is_from_above,
        needs_heading=made.may_be_added,
    )


def _locate(source: Source, document: Document, sought: Sought, made: Derivation) -> None:
    source.at = Place(sought.page, sheet=sought.sheet, line=0 if sought.page else sought.line)
    found: Found
    if document.html is not None:
        found = document.read(finding.find_in_body, document.html, sought)
    elif document.paged_as:
        found = document.read(finding.find_on_pages, sought)
    else:
        found = document.read(finding.find_in_file, document.name, document.options, sought)
    is_sure = len(found.cells) == 1
    source.outlines = [
        *(Outline(each, "Its row", "in-row" if found.cells else "mark") for each in found.rows),
        *(Outline(each, "The value", "mark" if is_sure else "mark doubt") for each in found.cells),
    ]
    if places := [*found.cells, *found.rows]:
        source.at = places[0]
        source.where = _described(places[0] if is_sure or not found.rows else found.rows[0])
    source.written = found.written if is_sure else ""
    source.note = source.note or _doubt(found, sought, made)


def _described(place: Place) -> str:
    if place.page:
        return f"page {place.page}"
    if place.text:
        return f"line {place.line}"
    cell = "row " if place.column is None else f"cell {column_letters(place.column)}"
    return f"{place.sheet}, " * bool(place.sheet) + f"{cell}{place.line}"


def _doubt(found: Found, sought: Sought, made: Derivation) -> str:
    if len(found.cells) > 1:
        return f"{len(found.cells)} cells here have this value, and it was read from one of them."
    if found.cells or not (sought.value and sought.value.text):
        return ""
    if made.fill_with and found.rows:
        return "The file has no value here, so Map Columns filled this one in."
    if found.rows:
        return "This is its row, but no cell of it reads as this value. A step may have made it."
    return "Its exact place could not be found in the document."
