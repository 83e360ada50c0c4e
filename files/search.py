"""Finding files, and what a search finds them by."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Exists, F, OuterRef, QuerySet

from common.errors import InvalidInput, SparkError, listed
from common.text import folded, has_extension
from core.accounts.actor import Actor
from core.db import Alphabetical, Orders, in_order
from core.search.index import having_words, write_words
from core.search.words import entry_of, terms_of, words_of
from files.models import File, FileWords, Label

ORDERS: Orders = {"added": [F("pk")], "name": [Alphabetical("name"), F("pk")]}
TYPES = {
    "pdf": ("PDFs", "pdf"),
    "spreadsheet": ("Spreadsheets", "csv tsv xls xlsx xlsm xlsb ods"),
    "document": ("Documents", "doc docx odt rtf txt md ppt pptx"),
    "image": ("Images", "png jpg jpeg gif webp bmp tif tiff svg heic"),
    "archive": ("Archives", "zip 7z gz tgz tar rar bz2 xz"),
    "other": ("Other types", ""),
}


@dataclass(frozen=True)
class FileQuery:
    search: str = ""
    label: str = ""
    type: str = ""
    sort: str = "-added"


def find_files(actor: Actor, query: FileQuery) -> QuerySet[File]:
    if query.type and query.type not in TYPES:
        raise InvalidInput(f"There is no type {query.type!r}. Use: {listed(TYPES)}.", field="type")
    files: QuerySet[File] = File.objects.visible_to(actor)
    if query.label:
        (label,) = labels_named([query.label])
        links = File.labels.through.objects.filter(file=OuterRef("pk"), label=label)
        files = files.filter(Exists(links))
    files = having_words(files, FileWords, terms_of(query.search) + terms_of(query.type, "type"))
    return in_order(files, ORDERS, query.sort)


def for_listing(files: QuerySet[File]) -> QuerySet[File]:
    return files.select_related("blob", "parent").prefetch_related("labels")


def type_of(name: str) -> str:
    fitting = (kind for kind, (_, known) in TYPES.items() if has_extension(name, known.split()))
    return next(fitting, "other")


def index_files(files: Iterable[File]) -> None:
    """Call it in the transaction that makes them."""
    write_words(FileWords, {file.pk: _words_of_name(file) for file in files})


def entry_for(file: File, text: str) -> str:
    """With it, a search finds the file by this text, as well as by its name."""
    return entry_of(_words_of_name(file) + words_of(text))


def _words_of_name(file: File) -> list[str]:
    return words_of(type_of(file.name), "type") + words_of(file.name)


def find_labels(names: Iterable[str]) -> tuple[list[Label], list[str]]:
    """The labels with these names, in any case, and the names that are no label."""
    wanted = {folded(name): name for name in names}
    known = {folded(label.name): label for label in Label.objects.all()} if wanted else {}
    found = [known[key] for key in wanted if key in known]
    return found, [name for key, name in wanted.items() if key not in known]


def labels_named(names: Iterable[str]) -> list[Label]:
    found, unknown = find_labels(names)
    if unknown:
        known = listed(Label.objects.values_list("name", flat=True))
        raise SparkError(f"There is no label {unknown[0]!r}. Labels: {known}.", field="labels")
    return found
