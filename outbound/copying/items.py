"""What a step's input stands for, and the path of each copy."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from pathlib import PurePosixPath

from common.iterables import batched
from files.models import File
from files.store import blobs
from formats.mime import safe_name
from ingestion.actions.save_emails import rows_saved_earlier
from outbound.copying.settings import CopyFilesSettings
from records.lookups import first_arrival
from records.models import SavedEmail
from workflows.engine.step import Step
from workflows.table import Row
from workflows.tags import Tags


@dataclass(frozen=True)
class Item:
    row: Row
    number: int  # Of its row.
    email: SavedEmail | None
    name: str
    content_type: str
    sha256: str
    file: File | None = None
    text: bytes | None = None  # A body, which is not in the file store.

    @property
    def arrived(self) -> datetime:
        known = self.email.received if self.email else self.file and self.file.created_at
        assert known
        return known

    @property
    def rank(self) -> str:
        """It sorts in order of arrival. Release 0.1 stored future dates as they came."""
        if email := self.email:
            at, order = min(first_arrival(email), email.saved_at), (email.sequence, email.pk)
        else:
            at, order = self.arrived, (0, self.file.pk if self.file else 0)
        return f"{max(0, int(at.timestamp())):012}{max(0, order[0]):020}{order[1]:020}"

    @property
    def attachment(self) -> str:
        """Its identity, unless a step made it and may make it again."""
        return self.file.identity if self.file and hasattr(self.file, "attachment") else ""

    @property
    def identity(self) -> tuple[str, str]:
        """It stays the same when an email is saved anew."""
        of = self.file.identity if self.file else self.email and self.email.shown_key
        return of or "", self.sha256

    def read(self) -> bytes:
        return blobs.read(self.sha256) if self.text is None else self.text


def items_of(step: Step, settings: CopyFilesSettings) -> Iterator[Item]:
    rows = step.rows()
    if settings.include_emails_already_saved:
        rows = chain(rows, rows_saved_earlier(step.input))
    for batch in batched(_firsts(rows), 100):
        files = File.objects.select_related("attachment").in_bulk(
            [pk for _, row in batch for pk in row.files]
        )
        emails = SavedEmail.objects.defer("body").in_bulk([row.record for _, row in batch])
        for number, row in batch:
            email = emails.get(row.record)
            if settings.attachments:
                for file in (files[pk] for pk in row.files if pk in files):
                    yield Item(row, number, email, file.name, file.content_type, file.blob_id, file)
            if email:
                yield from _of_email(email, row, number, settings)


def _firsts(rows: Iterator[Row]) -> Iterator[tuple[int, Row]]:
    """Many rows may have been read from one file."""
    seen = set()
    for number, row in enumerate(rows, 1):
        if row.identity not in seen:
            seen.add(row.identity)
            yield number, row


def _of_email(
    email: SavedEmail, row: Row, number: int, settings: CopyFilesSettings
) -> Iterator[Item]:
    title = " ".join(str(email)[:100].split())
    if settings.bodies:
        text = SavedEmail.objects.values_list("body", flat=True).get(pk=email.pk).encode()
        kind = "text/plain; charset=utf-8"
        yield Item(row, number, email, f"{title}.txt", kind, blobs.sha256_of(text), text=text)
    if settings.original_messages:
        yield Item(row, number, email, f"{title}.eml", "message/rfc822", email.original_id)


# The path template. Its slashes alone make folders: a tag's value is always part of one name.


SLASH_OUTSIDE_TAGS = re.compile(r"/(?![^{}]*\}\})")
# Windows cannot hold these, and a copy often ends up on a share or a desktop.
NOT_PORTABLE = re.compile(r'[<>:"|?*]')
DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.I)
# It leaves room for the mark of `other_name`.
LONGEST_NAME_BYTES = 230


def levels(template: str) -> list[str]:
    return SLASH_OUTSIDE_TAGS.split(template)


def path_for(item: Item, template: str, tags: Tags) -> str:
    own = _tags_of(item, tags)
    tags = replace(tags, variables={**tags.variables, **own})
    row = replace(item.row, values=item.row.values | own)
    return "/".join(_one_name(tags.render(level, row, item.number)) for level in levels(template))


def other_name(path: str, sha256: str) -> str:
    """By its content, so that every try chooses the same."""
    taken = PurePosixPath(path)
    stem, extension = _split(taken.name)
    return str(taken.with_name(f"{stem} ({sha256[:12]}){extension}"))


def _tags_of(item: Item, tags: Tags) -> dict[str, str]:
    moment, email = item.arrived.astimezone(tags.now.tzinfo), item.email
    stem, extension = _split(item.name)
    return {
        "date": f"{moment:%Y-%m-%d}",
        "time": f"{moment:%H-%M-%S}",
        "year": f"{moment:%Y}",
        "month": f"{moment:%m}",
        "day": f"{moment:%d}",
        "sender": email.from_address if email else "",
        "subject": email.subject if email else "",
        "email_id": str(email.pk) if email else "",
        "name": item.name,
        "stem": stem,
        "extension": extension.lstrip("."),
    }


def _split(name: str) -> tuple[str, str]:
    found = re.fullmatch(r"(.+?)((?:\.tar)?\.[A-Za-z0-9]{1,12})", name)
    return (found[1], found[2]) if found else (name, "")


def _one_name(text: str) -> str:
    """Never empty, hidden or a way up."""
    stem, extension = _split(NOT_PORTABLE.sub("_", safe_name(text)) if text.strip(". ") else "_")
    stem = stem.encode()[: LONGEST_NAME_BYTES - len(extension)].decode(errors="ignore")
    name = (stem + extension).rstrip(". ") or "_"
    return f"_{name}" if name.startswith(".") or DEVICE.match(name) else name
