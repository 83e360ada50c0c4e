"""Write to Database."""

from contextlib import nullcontext

from common.deadline import OutOfTime
from common.errors import RetryableError, SparkError
from common.text import counted
from outbound.databases.reprocessing import Rewriter
from outbound.databases.settings import WriteSettings
from outbound.databases.written import WHOLE, WRITE
from tables.actions.query_database import DatabaseKind
from tables.actions.read_again import stands_appended
from tables.actions.replace_whole import parts_for
from tables.loading.modes import Part, Places, no_rows, pass_on
from tables.loading.siblings import Repeat
from tables.loading.units import note_units
from vaults.connections import state_recorded
from vaults.errors import ConnectionFault
from vaults.models import Connection
from workflows.actions.support import connection_for
from workflows.engine.step import Step
from workflows.registry import Action

LONG_WORK_ROWS = 50_000


def _write_to_database(settings: WriteSettings, step: Step) -> None:
    connection = connection_for(step, settings.connection, DatabaseKind)
    if stands_appended(step, settings):
        return
    item = step.run.reprocessing
    rewriter = Rewriter(step, item, connection, settings) if item else None
    if not (parts := parts_for(step, settings)):
        step.pass_on(step.input)
        if rewriter:
            with state_recorded(connection):
                rewriter.remove_the_rest([])
        no_rows(step, settings.when_empty, "There are no rows to write.")
        return
    settings.matching_columns(step.input.names)
    if len(step.input) > LONG_WORK_ROWS:
        step.make_way()
    note_units(step.run.pk, parts)
    loaded, written = [], {step.record.pk: parts}
    with state_recorded(connection), rewriter.showing_its_rows() if rewriter else nullcontext():
        if rewriter:  # First, since another of the email's files may take their keys.
            rewriter.remove_the_rest(parts)
        for part in parts:
            redo = rewriter if rewriter and rewriter.owns(part.file, part.email) else None
            if rewriter and not redo and rewriter.passes_over(part, settings.mode):
                continue
            try:
                with redo.forgetting_on_failure(part) if redo else nullcontext():
                    if not (redo and redo.rewrite(part)):
                        _tell(
                            step, part, settings.table, _load(connection, settings, part, written)
                        )
                loaded.append(part)
            except Repeat as repeat:
                step.log(f"Skipped {part.name}: {repeat}")
            except (ConnectionFault, RetryableError, OutOfTime):
                raise
            except SparkError as error:
                reason = f"Nothing of {part.name} was written. {error}"
                if len(parts) == 1:
                    raise SparkError(reason) from None
                step.set_aside(part.first, reason)
        kept = _in_force(connection, settings, loaded)
    if any(places is not None for _, places in kept):
        step.report(step.record.result | {WHOLE: step.input.source.pk})
    pass_on(kept, step)
    if not len(step.input):
        message = f"There are no breaks, so the earlier ones in {settings.table} are cleared."
        no_rows(step, settings.when_empty, message)


def _in_force(
    connection: Connection, settings: WriteSettings, parts: list[Part]
) -> list[tuple[Part, Places]]:
    from outbound.databases.loading import Load

    run = parts[0].step.run if parts else None
    if not run or settings.mode == "append" or run.dry_run or run.reprocessing_id:
        return [(part, None) for part in parts]
    with DatabaseKind.of(connection.kind).session(
        connection, parts[0].step.deadline, False
    ) as link:
        return [
            (
                part,
                Load(link, settings.table, settings.schema_name, settings, part).places_in_force(),
            )
            for part in parts
        ]


def _load(
    connection: Connection, settings: WriteSettings, part: Part, written: dict[int, list[Part]]
) -> int | None:
    from outbound.databases.loading import Load  # SQLAlchemy is slow to import.

    step, kind = part.step, DatabaseKind.of(connection.kind)
    if step.dry_run and kind.is_yet_to_be_made(connection):
        return len(part)
    with kind.session(connection, step.deadline, not step.dry_run) as link:
        load = Load(link, settings.table, settings.schema_name, settings, part, written)
        return load.preview() if step.dry_run else load.write()


def _tell(step: Step, part: Part, table: str, written: int | None) -> None:
    if written is None:
        message = f"{part.name} is in {table} already."
    else:
        verb = "Would write" if step.dry_run else "Wrote"
        message = f"{verb} {counted(written, 'row')} of {part.name} to {table}."
        if left := len(part) - written:
            message += f" A later arrival has superseded {counted(left, 'row')}."
    with step.transaction():
        step.log(message)
        # Also if it was there already: an attempt may have died just after the commit.
        if not step.dry_run:
            step.did_work()


WRITE_TO_DATABASE = Action(
    name=WRITE,
    label="Write to Database",
    group="Data",
    description="Appends, upserts or replaces rows in another database, each file once.",
    settings=WriteSettings,
    perform=_write_to_database,
    sends=True,
    loads=True,
    icon="database-zap",
    passes_on=True,
)
