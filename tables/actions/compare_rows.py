"""Compare Rows: the breaks between the input and a table."""

from collections.abc import Mapping, Sequence
from typing import Any

from common.text import counted, header_key
from core.accounts.actor import Actor
from tables.combining.comparison import BREAK, KINDS, CompareSettings, Comparison, names_for
from tables.combining.operands import (
    session_for,
)
from tables.combining.other_side import OtherSide
from tables.combining.settings import (
    mixes_files,
    written_names,
)
from tables.combining.shares import Shares
from tables.combining.upstream import emptied_files, makers_of, takes_files_together
from tables.combining.whole import stands_as_it_was
from tables.reading.nil_returns import rows_for_empty
from workflows.actions.support import nothing_turned_up
from workflows.engine.step import Step
from workflows.handling.effects import nil_returns
from workflows.models import SetAside
from workflows.panels import Panel
from workflows.registry import Action
from workflows.table import Row, Table


def _nil_returns(step: Step, are_emptied: bool) -> list[Row]:
    """The files with a header and no rows, among those that the input was read from."""
    first = next(step.origins(), None)
    # Then a gate may have left none of the rows that were read with them.
    has_waited = step.run.decision or SetAside.objects.filter(step__run=step.run).exists()
    ids = []
    for pk, effect in nil_returns(step).items():
        read = Table(effect.step)
        if (
            any(r.origin == first.origin for _, r in read.first_rows())
            if first
            else read.names
            and (
                has_waited
                or not len(read)
                or (are_emptied and effect.step.path in step.input.made_by)
            )
        ):
            ids.append(pk)
    return rows_for_empty(ids)


def _without_rows(settings: CompareSettings, step: Step) -> list[Row]:
    """A statement with no positions disagrees with a table that has some. No statement does not."""
    is_together = settings.files == "together"
    if settings.scope or not step.input.columns or (is_together and len(step.input)):
        return []
    makers = makers_of(step)
    emptied = emptied_files(step, makers)
    if emptied and takes_files_together(makers):  # Then a file is only a part of the whole.
        emptied, is_together = ([], False) if len(step.input) else (emptied, True)
    found = [*emptied, *_nil_returns(step, bool(emptied))]
    return found[:1] if is_together else found


def _compare_rows(settings: CompareSettings, step: Step) -> None:
    if stands_as_it_was(step):
        return
    settings.require_other_side()
    nil = _without_rows(settings, step)
    if not (len(step.input) or nil):
        nothing_turned_up(step, settings.when_empty, "There are no rows, so nothing was compared.")
        return
    shares = Shares(step, settings.files)
    side = OtherSide(settings, shares)
    with session_for(step) as sql:
        comparison = Comparison(settings, shares, side, sql)
        for row in nil:
            shares.add_empty(row)
        shares.declare(comparison.columns)
        comparison.refuse_repeats()
        comparison.refuse_other_units()
        shares.set_aside_failures()
        step.put_out(comparison.blocks())
        comparison.note_covered()
        comparison.tell_of_near_keys()
    counts = {kind: comparison.counts[kind] for kind in KINDS}
    found = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    step.report({"breaks": counts})
    outcome = f"{counted(sum(counts.values()), 'break')}: {found}" if found else "No breaks"
    step.log(f"Compared the input with {side.title}. {outcome}.")


def _output_columns(
    settings: Mapping[str, Any], given: Sequence[str], actor: Actor
) -> list[str] | None:
    key = [*written_names(settings, "scope"), *written_names(settings, "key")]
    compared = (name for each in written_names(settings, "columns") for name in names_for(each))
    return [*{header_key(name): name for name in key}.values(), *compared, BREAK]


COMPARE_ROWS = Action(
    "compare_rows",
    "Compare Rows",
    "Rows",
    "Outputs the breaks between its input and a table or an earlier step.",
    CompareSettings,
    _compare_rows,
    icon="git-compare-arrows",
    mixes_files=mixes_files,
    check=lambda settings, actor: settings.require_other_side(),
    panel=Panel(output_columns=_output_columns),
)
