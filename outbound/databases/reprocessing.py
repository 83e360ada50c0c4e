"""Write to Database in a reprocess, and in its undo."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from common.deadline import OutOfTime
from common.errors import RetryableError, SparkError
from common.text import counted, header_key
from outbound.databases.settings import WriteSettings
from outbound.databases.written import Written, way_of, writes_near, written_by
from tables.actions.query_database import DatabaseKind
from tables.loading.fit import keep_earlier_types
from tables.loading.modes import Part
from tables.loading.redo import Outcome, Redo, files_of, is_flawless
from tables.loading.row_changes import lines_of
from tables.loading.siblings import Repeat
from tables.models import LoadChange
from vaults.connections import state_recorded
from vaults.errors import ConnectionFault
from vaults.models import Connection
from workflows.actions.support import connection_for
from workflows.engine.step import Step
from workflows.models import Carries, ReprocessItem, StepRun
from workflows.table import Row

if TYPE_CHECKING:
    from outbound.databases.rewriting import Rewrite


@contextmanager
def _opened(connection: Connection, settings: WriteSettings, part: Part) -> Iterator["Rewrite"]:
    from outbound.databases.rewriting import Rewrite  # SQLAlchemy is slow to import.

    kind, step = DatabaseKind.of(connection.kind), part.step
    with kind.session(connection, step.deadline, not step.dry_run) as link:
        yield Rewrite(link, settings.table, settings.schema_name, settings, part)


def _replace(
    connection: Connection,
    settings: WriteSettings,
    part: Part,
    old: Written | None,
    writer: StepRun,
    seen: object,
    removes: bool = False,
) -> None:
    for one_by_one in False, True:
        with _opened(connection, settings, part) as rewrite:
            if rewrite.replace(old, writer, seen, removes, one_by_one):
                return


class Rewriter(Redo):
    def __init__(
        self, step: Step, item: ReprocessItem, connection: Connection, settings: WriteSettings
    ) -> None:
        super().__init__(step, item)
        if item.reprocess.undo_id:
            raise SparkError(f"{item.reprocess} has been undone. Reprocess this again.")
        self._connection, self._settings = connection, settings
        self._is_empty = DatabaseKind.of(connection.kind).is_yet_to_be_made(connection)
        # For an undo.
        step.report({"connection": connection.pk, "settings": settings.model_dump(by_alias=True)})
        found = writes_near(item, files_of(item)).filter(run__workflow=item.reprocess.workflow_id)
        self._earlier = [
            written
            for record in found.exclude(run=step.run)
            for written in written_by(record, step, settings, self._is_its)
        ]

    @contextmanager
    def showing_its_rows(self) -> Iterator[None]:
        """If the step stops after a commit, a retry or an undo must still find those rows."""
        step = self.step
        step.pass_on(step.input)
        with step.transaction():
            step.record.save(update_fields=["passes_on"])
        yield
        step.record.passes_on = None  # It makes its own output now.

    def _is_its(self, row: Row) -> bool:
        return bool(row.source) and self.owns(row.source and row.source.file, row.record)

    def rewrite(self, part: Part) -> bool:
        """False if it is not there yet, and is to be written as in any run."""
        if self._is_empty:
            self._note(part, None, Outcome.ADDED)
            return False
        with _opened(self._connection, self._settings, part) as rewrite:
            if rewrite.was_last_written_by(self.step.record):  # By an attempt that then died.
                return True
            if not rewrite.is_there():
                self._note(part, None, Outcome.ADDED)
                return False
            old, seen = rewrite.earlier_among(self._earlier), rewrite.writer()
        if old:
            keep_earlier_types(
                part, old.part.columns, self._settings.matching_columns(self.step.input.names)
            )
        if self._note(part, old, Outcome.CHANGED) == Outcome.SAME:
            self.step.log(f"{part.name} gives the rows that {self._settings.table} has.")
        elif self.step.dry_run:
            with _opened(self._connection, self._settings, part) as rewrite:
                rewrite.check(old)
            self._tell("Would replace", part)
        else:
            _replace(self._connection, self._settings, part, old, self.step.record, seen)
            self._tell("Replaced", part)
        return True

    def remove_the_rest(self, parts: list[Part]) -> None:
        """What this step wrote from files that no longer give any rows."""
        step, handed = self.step, {part.identity for part in parts}
        gone = {e.part.identity: e for e in self._earlier if e.step.key == step.record.key}
        had_some = step.earlier_passes.exclude(carries=Carries.NOTHING).exists()
        is_whole = not (step.record.turn or had_some)
        is_sure = is_whole and is_flawless(step.run)
        for each in gone.values() if not self._is_empty else ():
            is_dropped = bool(parts) and self.has_dropped(each.part.file)
            if each.part.identity in handed or not (is_sure or is_dropped):
                continue
            with _opened(self._connection, self._settings, each.part) as rewrite:
                old = rewrite.earlier_among(self._earlier) if rewrite.is_there() else None
                seen = rewrite.writer() if old else None
            if old:
                self._remove(old, seen)

    def _remove(self, old: Written, seen: object) -> None:
        self._note(old.part, old, Outcome.REMOVED)
        if not self.step.dry_run:
            settings = self._settings.model_copy(update=vars(old.settings))
            _replace(self._connection, settings, old.part, old, self.step.record, seen, True)
        self._tell("Would remove" if self.step.dry_run else "Removed", old.part)

    @contextmanager
    def forgetting_on_failure(self, part: Part) -> Iterator[None]:
        """Unless the database may have committed after all."""
        try:
            yield
        except (ConnectionFault, RetryableError, OutOfTime):
            raise
        except (SparkError, Repeat):
            with self.step.transaction():
                self.item.changes.filter(step=self.step.record, file=part.file).delete()
            raise

    def _note(self, part: Part, old: Written | None, outcome: str) -> str:
        """Before the other database commits, so that an undo knows of it whatever happens."""
        for vault in old.step.run.vaults.exclude(runs=self.step.run) if old else ():
            self.uses(vault)
        before = lines_of(old.part) if old else ()
        after = () if outcome == Outcome.REMOVED else lines_of(part)
        names = [each["name"] for each in old.part.columns] if old else []
        found = self.compare(part, before, after, names, self._settings.key)
        is_alike = old and way_of(old.settings) == way_of(self._settings)
        is_alike = is_alike and old and self._numeric_keys(old.part) == self._numeric_keys(part)
        outcome = Outcome.SAME if is_alike and not any(found["counts"].values()) else outcome
        table = f"{self._settings.table} in {self._connection.name}"
        self.record(part, table, outcome, in_database=True, old_write=old and old.step, **found)
        return outcome

    def _numeric_keys(self, part: Part) -> set[str]:
        """Those are written without their closing zeros."""
        numbers = {header_key(each["name"]) for each in part.columns if each["type"] == "number"}
        return numbers.intersection(map(header_key, self._settings.key or self._settings.scope))

    def _tell(self, verb: str, part: Part) -> None:
        rows = counted(len(part), "row")
        self.step.log(f"{verb} {part.name} in {self._settings.table} ({rows}).")


def undo_write(change: LoadChange, step: Step) -> None:
    """Puts back what the file had before. It does nothing a second time."""
    writer = change.step
    if not writer or change.outcome == Outcome.SAME:
        return
    settings = WriteSettings.model_validate(writer.result["settings"])
    if not (known := Connection.objects.filter(pk=writer.result["connection"]).first()):
        raise SparkError(f"The connection of {change.table} has been deleted.")
    connection = connection_for(step, known.name, DatabaseKind)

    def rows_in(record: StepRun | None) -> Written | None:
        found = written_by(record, step, settings, is_its) if record else iter(())
        return next(found, None)

    def is_its(row: Row) -> bool:
        return bool(row.source) and (row.source and row.source.file) == change.file_id

    now, before = rows_in(writer), rows_in(change.old_write)
    if not (own := before or now):
        return
    if not before and change.outcome != Outcome.ADDED:
        step.warn(f"{own.part.name} stays as it is in {change.table}: its earlier rows are gone.")
        return
    settings = settings.model_copy(update=vars(own.settings))
    with state_recorded(connection):
        with _opened(connection, settings, own.part) as rewrite:
            seen = rewrite.writer() if rewrite.was_last_written_by(writer) else None
        if seen:
            back = before.step if before else step.record
            _replace(connection, settings, own.part, now, back, seen, not before)
