"""What a reprocess has changed, or a preview would, file by file."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce
from pydantic import Field

from common.iterables import batched
from core.accounts.actor import Actor
from core.output import Output, UtcTime, read
from tables.loading.row_changes import ADDED, CELLS, CHANGED, REMOVED, ROWS_SHOWN
from tables.models import LoadChange
from workflows.models import THROUGH, Reprocess, ReprocessItem, Run, SetAside, Status
from workflows.table import Row, Table

Outcome = LoadChange.Outcome
LEFT_OUT, NO_ROWS, TO_COME = "left_out", "no_rows", "to_come"
OUTCOMES: dict[str, str] = {
    Outcome.CHANGED: "Changed",
    Outcome.ADDED: "Added",
    Outcome.REMOVED: "Removed",
    Outcome.KEPT: "Not replaced",
    LEFT_OUT: "Left out",
    Outcome.SAME: "No change",
    NO_ROWS: "Loads nothing",
    TO_COME: "To come",
}
KEEPS = "It keeps the rows that it had."


class CellOutput(Output):
    column: str
    before: str | None
    after: str | None


class ChangedRowOutput(Output):
    change: str = Field(description="added, removed or changed.")
    sheet: str
    row: int = Field(description="Its line in the file.")
    key: str = Field(description="Its key, or else its first cell.")
    cells: list[CellOutput]


class ReprocessedFileOutput(Output):
    name: str = Field(description="The file's, or else the email's subject.")
    outcome: str = Field(description=f"One of: {', '.join(OUTCOMES)}.")
    reason: str = ""
    table: str = ""
    file: int | None = None
    email: int | None
    subject: str | None
    arrived: UtcTime
    never_handled: bool = Field(description="It is brought in.")
    run: int | None
    added: int = Field(0, description="Rows.")
    removed: int = 0
    changed: int = 0
    changed_cells: int = 0
    rows: list[ChangedRowOutput] = Field(
        [], description=f"Up to {ROWS_SHOWN} of those that differ."
    )

    @property
    def not_shown(self) -> int:
        return self.added + self.removed + self.changed - len(self.rows)


def state_of(reprocess: Reprocess) -> str:
    if undo := reprocess.undo:
        return "undone" if undo.status in THROUGH else "undo_failed" if undo.finished else "undoing"
    return reprocess.run.status


class ListedReprocessOutput(Output):
    id: int = read("pk", "Also that of its run.")
    workflow: str | None = read(lambda each: each.workflow and each.workflow.name)
    workflow_id: int | None
    version: int | None = read(lambda each: each.version and each.version.number)
    choice: dict[str, Any]
    dry_run: bool = read("run.dry_run", "It is a preview, which changes nothing.")
    send: bool
    status: str = read(state_of, "That of its run, or else undoing, undone or undo_failed.")
    error: str = read(lambda each: (each.undo or each.run).error)
    created_at: UtcTime = read("run.created_at")


class ReprocessOutput(ListedReprocessOutput):
    items: int = Field(description="How many emails or files it takes.")
    never_handled: int = Field(description="Of those, how many it brings in.")
    outcomes: dict[str, int] = Field(description="How many of `files` have each.")
    added: int = Field(description="Rows.")
    removed: int
    changed: int
    changed_cells: int
    files: list[ReprocessedFileOutput] = Field(
        description="One for each file and table, by arrival."
    )


class Report:
    """As much of it as the actor may see. The rows are read only for the files that are shown."""

    def __init__(self, reprocess: Reprocess, actor: Actor) -> None:
        self.reprocess = reprocess
        runs = Run.objects.filter(reprocessing=OuterRef("pk"))
        closed = runs.filter(~Exists(Run.objects.visible_to(actor).filter(pk=OuterRef("pk"))))
        found = reprocess.items.filter(~Exists(closed)).select_related("email", "file", "run")
        found = found.defer("email__body", "run__definition", "claims", "before")
        first = Coalesce("email__first_received", "arrived")
        self._items = list(found.order_by(first, "email__sequence", "pk"))
        self._entries = [each for some in batched(self._items, 500) for each in _entries_of(some)]

    def files(
        self, part: slice = slice(None), outcome: str = ""
    ) -> Iterator[ReprocessedFileOutput]:
        chosen = [each for each in self._entries if outcome in ("", each[0].outcome)]
        for file, change in chosen[part]:
            rows = Table(change.rows) if change and change.rows_id else ()
            yield file.model_copy(update={"rows": [*filter(None, map(_row, rows))]})

    def output(self, files: Sequence[ReprocessedFileOutput] | None = None) -> ReprocessOutput:
        everything = [file for file, _ in self._entries]
        outcomes = Counter(each.outcome for each in everything)
        sums = ("added", "removed", "changed", "changed_cells")
        return ReprocessOutput.of(
            self.reprocess,
            items=len(self._items),
            never_handled=sum(each.is_new and not each.left_out for each in self._items),
            outcomes={name: outcomes[name] for name in OUTCOMES if outcomes[name]},
            files=list(self.files() if files is None else files),
            **{name: sum(getattr(each, name) for each in everything) for name in sums},
        )


def _row(row: Row) -> ChangedRowOutput | None:
    """None once its email has been deleted."""
    if not (row.source and row.values["Change"]):
        return None
    cells = [CellOutput(column=n, before=a, after=b) for n, a, b in row.values["Cells"]]
    place = {"sheet": row.source.sheet, "row": row.source.line}
    return ChangedRowOutput(
        change=row.values["Change"], key=row.values["Row"], cells=cells, **place
    )


def _by_item(rows: QuerySet[Any], path: str) -> dict[int, list[Any]]:
    found = defaultdict(list)
    for each in rows.annotate(of_item=F(path)):
        found[each.of_item].append(each)
    return found


def _entries_of(
    items: Sequence[ReprocessItem],
) -> Iterator[tuple[ReprocessedFileOutput, LoadChange | None]]:
    unsure = Q(in_database=True, step__status__in=[Status.FAILED, Status.CANCELLED])
    made = LoadChange.objects.filter(item__in=items).exclude(unsure).defer("columns")
    changes = _by_item(made.select_related("file", "rows"), "item")
    faults = _by_item(
        SetAside.objects.filter(step__run__reprocessing__in=items).select_related("step"),
        "step__run__reprocessing",
    )
    runs = _by_item(
        Run.objects.filter(reprocessing__in=items).defer("definition").order_by("pk"),
        "reprocessing",
    )
    for item in items:
        yield from _entries(item, changes[item.pk], faults[item.pk], [*runs[item.pk]][-1:])


def _entries(
    item: ReprocessItem, changes: list[LoadChange], faults: list[SetAside], last: list[Run]
) -> Iterator[tuple[ReprocessedFileOutput, LoadChange | None]]:
    subject = str(item.email) if item.email else None
    own = item.file.name if item.file else subject or "(deleted)"
    shared = {"email": item.email_id, "subject": subject, "arrived": item.arrived}
    shared |= {"never_handled": item.is_new, "run": last[0].pk if last else None}

    def entry(outcome: str, *reasons: str, **fields: Any) -> ReprocessedFileOutput:
        fields = {"name": own, "file": item.file_id} | fields
        reason = " ".join(filter(None, [*reasons, item.note]))
        return ReprocessedFileOutput(outcome=outcome, reason=reason, **shared, **fields)

    if item.left_out or not (last and last[0].finished):
        yield entry(LEFT_OUT if item.left_out else TO_COME), None
        return
    run = last[0]
    # A later pass may have loaded what an earlier one set aside.
    done = {each.file_id for each in changes if each.step_id}
    faults = [e for e in faults if e.step.run_id == run.pk or not done & {*e.files, None}]
    stopped = "" if run.went_through else run.error or "Its run was cancelled."
    told: set[int] = set()
    for change in changes:
        its = [each for each in faults if not each.files or change.file_id in each.files]
        reasons = [change.note]
        if change.outcome == Outcome.KEPT and (its or stopped):
            reasons = [its[-1].reason if its else stopped, KEEPS]
            told.update(each.pk for each in its)
            told.update([] if its else [0])
        counts = {name: change.counts.get(name, 0) for name in (ADDED, REMOVED, CHANGED)}
        about = {"name": change.file.name if change.file else own, "file": change.file_id}
        cells = change.counts.get(CELLS, 0)
        yield (
            entry(
                change.outcome, *reasons, table=change.table, changed_cells=cells, **counts, **about
            ),
            change,
        )
    for fault in {e.title: e for e in faults if e.pk not in told}.values():
        about = {"name": fault.title or own, "file": [*fault.files, None][0]}
        yield entry(Outcome.KEPT, fault.reason, **about), None
    if stopped and 0 not in told and not any(each.reason in stopped for each in faults):
        yield entry(Outcome.KEPT, stopped), None
    elif not (changes or faults):
        yield entry(NO_ROWS), None
