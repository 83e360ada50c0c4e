"""Write File: the input table, as a file in Files."""

from collections.abc import Iterable, Mapping

from pydantic import Field

from common.errors import SparkError
from common.schema import Schema
from common.text import counted, fingerprint, has_extension
from files.generated import keep_file, kept_file, store_bytes
from files.models import File
from formats.mime import safe_name
from tables.actions.news import PIECE, WRITE_FILE_NAME, News, copied_from, was_copied_since
from tables.writer import FILE_WRITERS, FileFormat, table_bytes
from workflows.actions.support import LONG_WORK_ROWS, WhenEmpty, nothing_turned_up, output_vault
from workflows.engine.step import Step
from workflows.handling import effects
from workflows.models import Effect
from workflows.registry import Action
from workflows.table import Column, Row
from workflows.tags import Template

COLUMNS: list[Column] = [
    {"name": "Name", "type": "text"},
    {"name": "Rows", "type": "number"},
    {"name": "File ID", "type": "number"},
]


class WriteFileSettings(Schema):
    name: Template = Field(
        min_length=1,
        title="Name",
        description="Such as NAV {{$date}}. The format's extension is added.",
    )
    format: FileFormat | None = Field(
        None, title="Format", description="If empty, that of the name's extension, or else CSV."
    )
    when_empty: WhenEmpty = "carry_on"


def _format(settings: WriteFileSettings) -> FileFormat:
    # From the name as it was typed, so that no cell can choose it.
    named = (each for each in FILE_WRITERS if has_extension(settings.name, [each]))
    return settings.format or next(named, "csv")


def _name(template: str, form: str, step: Step) -> str:
    name = step.tags.render(template, next(step.rows()))
    if step.tags.needs_rows(template):
        for number, row in enumerate(step.rows(), 1):
            if (other := step.tags.render(template, row, number)) != name:
                raise SparkError(
                    f"The rows give the file different names, such as {name!r} and {other!r}. "
                    "Name it by a column that is the same in every row, or use For Each."
                )
    return safe_name(name if has_extension(name, [form]) else f"{name}.{form}")


def _write_file(settings: WriteFileSettings, step: Step) -> None:
    with step.transaction():
        step.output.declare(COLUMNS)
    if not len(step.input):
        nothing_turned_up(step, settings.when_empty, "There are no rows, so no file is written.")
        return
    if len(step.input) > LONG_WORK_ROWS:
        step.make_way()
    pieces: list[str] = []
    if news := News.behind(step):
        step, pieces = _undelivered(step, news)
        if not pieces:
            return
    parts, earlier = effects.parts_in(step), effects.done_earlier(step)
    if news and earlier:
        earlier = _without_overtaken(step, earlier, pieces)
    _pass_on(step, (earlier[part][0].result for part in parts if part in earlier))
    if due := [part for part in parts if part not in earlier]:
        _write(settings, effects.only(step, due, parts), [*due, *pieces])


def _undelivered(step: Step, news: News) -> tuple[Step, list[str]]:
    """The step and its pieces, without the rows that a failed run has written and copied."""
    pieces, gone = {news.piece_of(row) for row in step.origins()}, news.delivered()
    due = sorted(pieces - gone.keys())
    _pass_on(step, (gone[each] for each in pieces & gone.keys()))
    if 0 < len(due) < len(pieces):
        rows = (row for row in step.rows() if news.piece_of(row) not in gone)
        step = step.with_input(step.stored_table(fingerprint(due)[:12], step.input.columns, rows))
    return step, due


def _without_overtaken(
    step: Step, earlier: Mapping[str, list[Effect]], due: list[str]
) -> dict[str, list[Effect]]:
    """A retry's own file is written anew if it has not gone, and some of its rows have."""
    others = {part for part in earlier.keys() - due if part.startswith(PIECE)}
    stale = {each.result for part in others for each in earlier[part]}
    stale.difference_update(copied_from(step.earlier_passes).values() if stale else ())
    kept = {part: [e for e in own if e.result not in stale] for part, own in earlier.items()}
    return {part: own for part, own in kept.items() if own}


def _pass_on(step: Step, results: Iterable[str]) -> None:
    written = dict(each.split() for each in results)
    for file in File.objects.filter(pk__in=written).order_by("pk"):
        with step.transaction():
            step.output.append([_row(file, written[str(file.pk)])])
            step.log(f"{file.name} was written before, and is not written again.")


def _row(file: File, rows: str) -> Row:
    return Row({"Name": file.name, "Rows": rows, "File ID": str(file.pk)}, [file.pk])


def _write(settings: WriteFileSettings, step: Step, parts: list[str]) -> None:
    form, vault = _format(settings), output_vault(step)
    name, rows = _name(settings.name, form, step), counted(len(step.input), "row")
    if step.dry_run:
        with step.transaction():
            step.output.append([Row({"Name": name, "Rows": str(len(step.input)), "File ID": None})])
            step.log(f"Would write {rows} to {name}.")
        return
    key = f"write_file {step.run.pk} {step.record.path}"
    data = b""
    if not kept_file(vault, key):
        data = table_bytes(step, form)
        store_bytes(data)
    with step.transaction():
        file = keep_file(name, data, vault, key, step.cause)
        file.other_vaults.add(*step.run.vaults.exclude(pk=vault.pk))
        effects.record(step, dict.fromkeys(parts, f"{file.pk} {len(step.input)}"))
        step.output.append([_row(file, str(len(step.input)))])
        step.did_work()
        step.log(f"Wrote {rows} to {file.name}.")


WRITE_FILE = Action(
    WRITE_FILE_NAME,
    "Write File",
    "Files",
    "Writes the table to Files as CSV, XLSX, JSON or HTML.",
    WriteFileSettings,
    _write_file,
    is_stale=was_copied_since,
    icon="file-output",
    columns=COLUMNS,
)
