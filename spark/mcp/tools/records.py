"""Tools for saved emails, rows and files."""

import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Literal

from pydantic import Field

from common.errors import InvalidInput, NotFound
from common.schema import Id, Schema
from core.api.pagination import cursor_for, place_in
from core.search.words import LONGEST_SEARCH
from files.content import ListedFileOutput, rows_of, text_of
from files.models import File
from ingestion.email_objects import NotSavedOutput, email_output, with_files
from records.models import SavedEmail
from spark.mcp.replies import ROOM, Reply, page_of, part_of, shortened
from spark.mcp.tool import After, Caller, Limit, Offset, Tool
from tables.data_objects import data_object_named
from tables.filters import Query, find_records, search_records
from tables.kinds import Place, Records

ROOM_A_RECORD = 2000


class Search(Schema):
    search: str = Field("", max_length=LONGEST_SEARCH, description="Words that must all occur.")
    data_object: str = Field("", description="Its name. Empty means all of them.")
    vault: str = Field("", description="Only if several vaults have a data object of that name.")
    filters: dict[str, str] = Field(
        {},
        description="They need a data_object. Each is a column and a test, such as "
        "subject__icontains, NAV__gte or received__date. A column alone must be just that value. "
        "Tables also take _load and _as_of (a time). Emails also take from, since and until "
        "(2026-03-02), and attachments (saved, none or not_saved).",
    )
    sort: str = Field("", description="Such as -received, or a table's column. Needs data_object.")
    archived: bool = Field(False, description="The archived ones instead. Needs data_object.")
    after: After = ""
    offset: Offset = Field(
        0, description="How many to pass over. Prefer `after`, which new records do not shift."
    )
    limit: Limit = 20


class Reading(Schema):
    id: Id = Field(description="Of a saved email, from save_emails or search_records.")
    offset: Offset = 0
    attachments_offset: Offset = Field(0, description="To go on, `next_attachments_offset`.")


def _search(asked: Search, caller: Caller) -> Reply:
    found: Iterable[Records]
    if asked.data_object:
        source = data_object_named(asked.data_object, caller.actor, asked.vault)
        query = Query(asked.search, asked.filters, asked.archived, asked.sort)
        found = [find_records(source, query, caller.actor)]
    elif asked.filters or asked.vault or asked.sort or asked.archived:
        raise InvalidInput(
            "Filters, sort, archived and vault apply to one data object. Give data_object too."
        )
    else:
        found = (records for _, records in search_records(caller.actor, asked.search))
    if asked.offset and not asked.after:
        records = _records(found, asked.offset, asked.limit + 1)
        page, rest = page_of(records, asked.offset, asked.limit)
        return Reply({"next_offset": rest}, {"records": page})
    listed = f"search_records {asked.data_object} {asked.sort}"
    start: list[Any] | None = place_in(asked.after, listed) if asked.after else [0, None]
    if not start:
        raise InvalidInput("That is no `next_after` of this search. Start again.", field="after")
    page, last = _page_after(found, start[0], start[1], asked.limit)
    facts: dict[str, object] = {"next_after": last and cursor_for(last, listed)}
    if not asked.after:
        facts["next_offset"] = last and len(page)
    return Reply(facts, {"records": page})


def _page_after(
    found: Iterable[Records], first: int, place: Place | None, limit: int
) -> tuple[list[Any], tuple[int, Place | None] | None]:
    """With the list and the place in it to go on from. Tables come by their ids, then emails."""
    page: list[Any] = []
    for records in found:
        if (number := records.source.pk if records.source else sys.maxsize) < first:
            continue
        after, most = place if number == first else None, limit - len(page)
        while True:
            some, last = records.page(after, most or 1)
            some = [shortened(each, ROOM_A_RECORD) for each in some]
            fitting = len(page_of([*page, *some], 0, limit)[0]) - len(page)
            if fitting == len(some):
                break
            if not fitting:
                return page, (number, after)
            most = fitting  # Only the last of a page has a place.
        page += some
        if last is not None:
            return page, (number, last)
    return page, None


def _records(found: Iterable[Records], skip: int, most: int) -> Iterator[Any]:
    """One list after another, as if they were one."""
    for records in found:
        for record in records.described(slice(skip, skip + most)):
            yield shortened(record, ROOM_A_RECORD)
        skip -= skip and min(skip, records.count())


def email_numbered(id: int, caller: Caller) -> SavedEmail:
    if email := with_files(SavedEmail.objects.visible_to(caller.actor)).filter(pk=id).first():
        return email
    raise NotFound(f"There is no saved email {id}. Find one with search_records.")


def _read(asked: Reading, caller: Caller) -> Reply:
    email = email_numbered(asked.id, caller)
    output = email_output(email, caller.actor)
    paged = {"body", "attachments", "attachments_not_saved", "workflows"}
    headers = output.model_dump(mode="json", exclude={*paged, "data_object", "archived"})
    body, rest = part_of(output.body, asked.offset, ROOM * 2 // 3)
    rows = email.parts[asked.attachments_offset :]
    described = (
        ListedFileOutput.of(row.file).data | {"name": row.name, "file_id": row.file_id}
        if row.file
        else NotSavedOutput.of(row).data | {"not_saved": row.reason}
        for row in rows
    )
    attachments, others = page_of(described, asked.attachments_offset, len(rows), ROOM // 6)
    handled = shortened(output.workflows, ROOM // 8)
    return Reply(
        {
            "data_object": email.object.name,
            "archived": output.archived,
            "next_offset": rest,
            "next_attachments_offset": others,
        },
        shortened(headers, ROOM // 6)
        | {"attachments": attachments, "workflows": handled, "body": body},
    )


class ReadingFile(Schema):
    id: Id = Field(description="A file_id, from read_email or get_run.")
    format: Literal["text", "rows"] = "text"
    sheet: str = Field("", description="For rows. The notes name a workbook's other sheets.")
    offset: Offset = 0
    limit: Limit = Field(200, description="The most rows to give. Fewer may fit.")


def _read_file(asked: ReadingFile, caller: Caller) -> Reply:
    file = File.objects.visible_to(caller.actor).filter(pk=asked.id).first()
    if file is None:
        raise NotFound(f"There is no file {asked.id}. read_email lists the files of an email.")
    content: dict[str, object] = {"name": file.name}
    if asked.format == "rows":
        with rows_of(file, caller.actor, asked.sheet) as (rows, notes):
            wanted = islice(rows, asked.offset, None)
            content["rows"], rest = page_of(wanted, asked.offset, asked.limit)
        content |= shortened({"notes": notes}, ROOM // 20) if notes else {}
    else:
        content["text"], rest = part_of(text_of(file, caller.actor), asked.offset)
    return Reply({"size": file.blob.size, "next_offset": rest}, content)


TOOLS = [
    Tool(
        "search_records",
        "Searches what is already saved, newest first. Long values are cut: read_email gives an "
        "email in full. For mail that is not saved yet, use search_mailbox.",
        Search,
        _search,
    ),
    Tool(
        "read_email",
        "Reads a saved email: its headers, its body as text, and its attachments, each with a "
        "file_id for read_file, and what each workflow did with it. `offset` pages through "
        "the body.",
        Reading,
        _read,
    ),
    Tool(
        "read_file",
        "Reads the text of a PDF, DOCX, HTML or text file, or a CSV, Excel or other table as "
        "rows, of which the first usually holds the headings. `offset` counts characters or rows.",
        ReadingFile,
        _read_file,
    ),
]
