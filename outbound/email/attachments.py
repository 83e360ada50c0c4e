"""Finds what a step's sources name, and then reads it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from common.errors import SparkError, listed
from common.text import TAG, has_extension, matches_wildcards
from core.workspace import allowed_path
from files.search import labels_named
from files.store import blobs
from outbound.email.message import Attachment
from outbound.email.settings import AttachmentSource
from records.lookups import usable_files
from tables.writer import table_bytes
from workflows.actions.support import named_file
from workflows.engine.step import Step
from workflows.tags import Tags

MOST_IN_FOLDER = 100
FIELD = "attachments"


class Found(NamedTuple):
    """Where an attachment's bytes are. It can be stored, for a later attempt."""

    kind: str  # file, path or table.
    name: str  # A file's id, a path, or what to call the table.


def too_large(limit: int) -> SparkError:
    return SparkError(
        f"The email would be over the connection's size limit of {limit / 2**20:.3g} MB once "
        "encoded. Send less, or raise the limit if the service allows it."
    )


def check_source(source: AttachmentSource) -> None:
    if not source.name:
        raise SparkError("An attachment has no name. Give it one, or remove it.", field=FIELD)
    if source.type == "table" and not has_extension(source.name, ["csv", "xlsx"]):
        raise SparkError(f"End the name {source.name!r} with .csv or .xlsx.", field=FIELD)


def find_attachments(step: Step, sources: Sequence[AttachmentSource], tags: Tags) -> list[Found]:
    """Each file once, though several sources may lead to it."""
    found: list[Found] = []
    for source in sources:
        if not (own := list(_FINDERS[source.type](step, _name_of(source, tags)))):
            step.log(f"There is nothing to attach from {source.name!r}.")
        found += own
    return list(dict.fromkeys(found))


def read_attachments(step: Step, found: Iterable[Found], limit: int) -> list[Attachment]:
    attachments, room = [], limit
    for each in found:
        step.deadline.check()
        attachments.append(_read(step, each, room))
        if (room := room - len(attachments[-1].data)) < 0:
            raise too_large(limit)
    return attachments


def _read(step: Step, found: Found, room: int) -> Attachment:
    """No more than a byte past the room that is left."""
    if found.kind == "table":
        is_csv = has_extension(found.name, ["csv"])
        data = table_bytes(step, "csv" if is_csv else "xlsx")
        return Attachment(found.name, data)
    if found.kind == "file":
        file = named_file(step, found.name)
        with blobs.open_intact(file.blob_id) as content:
            return Attachment(file.name, content.read(room + 1))
    try:
        with allowed_path(found.name, FIELD).open("rb") as content:
            return Attachment(Path(found.name).name, content.read(room + 1))
    except OSError as error:
        raise SparkError(f"{found.name} cannot be attached: {error.strerror}.") from None


def _name_of(source: AttachmentSource, tags: Tags) -> str:
    if source.type == "variable":
        return TAG.sub(r"\1", source.name).strip()
    if tags.needs_rows(source.name) and not tags.variables.keys() >= {*tags.table.names}:
        raise SparkError(
            "Every email of a step has the same attachments, so their names cannot use a column. "
            "Put the step inside For Each.",
            field=FIELD,
        )
    name = tags.fill(source.name)
    return str(getattr(name, "id", name) if source.type == "file" else name)


def _file(step: Step, name: str) -> list[Found]:
    return [Found("file", str(named_file(step, name).pk))]


def _label(step: Step, name: str) -> list[Found]:
    labelled = usable_files(step.run.actor).filter(labels__in=labels_named([name])).order_by("pk")
    ids = labelled.values_list("pk", flat=True)
    return _within_limit(name, [Found("file", str(pk)) for pk in ids[: MOST_IN_FOLDER + 1]])


def _server_folder(step: Step, name: str) -> list[Found]:
    path = allowed_path(name, FIELD)
    folder, pattern = (path, "*") if path.is_dir() else (path.parent, path.name)
    try:
        paths = sorted(
            each
            for each in folder.iterdir()
            if matches_wildcards(each.name, pattern)
            and each.is_file()
            and (pattern.startswith(".") or not each.name.startswith("."))
        )
    except OSError as error:
        raise SparkError(
            f"The folder {folder} cannot be read: {error.strerror}. Wildcards go only in the last "
            "part of a path.",
            field=FIELD,
        ) from None
    return _within_limit(name, [Found("path", str(each)) for each in paths])


def _within_limit(name: str, found: list[Found]) -> list[Found]:
    if len(found) > MOST_IN_FOLDER:
        raise SparkError(
            f"{name!r} holds more than {MOST_IN_FOLDER} files, which is the most that one source "
            "can attach. Narrow it.",
            field=FIELD,
        )
    return found


def _step(step: Step, name: str) -> Iterator[Found]:
    if name not in step.scope.named:
        names = listed(filter(None, step.scope.named))
        raise SparkError(f"No earlier step is named {name!r}. Names: {names}.", field=FIELD)
    return (Found("file", str(pk)) for row in step.scope.named[name] for pk in row.files)


def _variable(step: Step, name: str) -> list[Found]:
    value = step.scope.variables.get(step.tags.variable_for(name) or name, "")
    if not isinstance(value, dict | None):
        raise SparkError(f"There is no file variable {name!r}. Declare one.", field=FIELD)
    return [Found("file", str(value["file"]))] if value else []


def _table(step: Step, name: str) -> list[Found]:
    if not step.input.columns:
        raise SparkError("There is no input table to attach. Add a step that gives one.")
    return [Found("table", name)]


_FINDERS: dict[str, Callable[[Step, str], Iterable[Found]]] = {
    "file": _file,
    "label": _label,
    "server_folder": _server_folder,
    "step": _step,
    "variable": _variable,
    "table": _table,
}
