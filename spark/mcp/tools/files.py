from itertools import islice
from typing import Any, Literal

from pydantic import Field

from core.errors import NotFound
from core.schema import Schema
from files.models import File
from files.reading import rows_of, text_of
from spark.mcp.replies import Reply, page_of, part_of
from spark.mcp.tool import Caller, Id, Limit, Offset, Tool


class Reading(Schema):
    id: Id = Field(description="A file_id, from read_email or get_run.")
    format: Literal["text", "rows"] = "text"
    offset: Offset = 0
    limit: Limit = Field(200, description="The most rows to give. Fewer may fit.")


def _read(asked: Reading, caller: Caller) -> Reply:
    file = File.objects.visible_to(caller.user).filter(pk=asked.id).first()
    if file is None:
        raise NotFound(f"There is no file {asked.id}. read_email lists the files of an email.")
    content: object
    if asked.format == "rows":
        rows = islice(rows_of(file), asked.offset, None)
        content, rest = page_of(rows, asked.offset, asked.limit)
    else:
        content, rest = part_of(text_of(file), asked.offset)
    return Reply(
        {"size": file.blob.size, "next_offset": rest}, {"name": file.name, asked.format: content}
    )


TOOLS: list[Tool[Any]] = [
    Tool(
        "read_file",
        "Reads the text of a PDF, DOCX, HTML or text file, or a CSV, Excel or other table as "
        "rows, of which the first usually holds the headings. `offset` counts characters or rows.",
        Reading,
        _read,
    )
]
