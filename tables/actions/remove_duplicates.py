"""Remove Duplicates: keeps one row of each key."""

from collections.abc import Iterator
from itertools import chain
from typing import Literal

from pydantic import Field

from common.schema import Schema, Several
from common.text import counted
from tables.combining.operands import Operand, Value, fetch, key_names, keys, session_for
from tables.combining.settings import Files, IgnoreCase, columns_field, mixes_files
from tables.combining.shares import Shares
from tables.combining.whole import stands_as_it_was
from tables.storage.session import Session
from workflows.engine.step import Step
from workflows.registry import Action
from workflows.table import Block


class RemoveDuplicatesSettings(Schema):
    key: Several = columns_field(
        "Key", "Rows that agree in these columns are duplicates. If empty, in all."
    )
    keep: Literal["first", "last"] = Field("first", title="Keep")
    ignore_case: IgnoreCase = False
    files: Files = "auto"


def _duplicates(
    sql: Session, own: Operand, names: list[str], settings: RemoveDuplicatesSettings
) -> Iterator[int]:
    """Their places, in order."""
    cells = list(map(own.cell, names))
    key, _ = keys(own, cells, own, cells, settings.ignore_case)
    group, pick = (
        ", ".join(["share", *key_names(key)]),
        "min" if settings.keep == "first" else "max",
    )
    # Two trades that have no id are not the same trade.
    filled = " OR ".join(f"{each} != ''" for each in key_names(key)) if settings.key else "true"
    is_spare = f"place != {pick}(place) OVER (PARTITION BY {group})"
    rows = f"({own.having(key)}) WHERE {filled} QUALIFY {is_spare}"
    return chain.from_iterable(
        places for (places,) in fetch(sql, [Value("place")], f"{rows} ORDER BY place")
    )


def _without(duplicates: Iterator[int], shares: Shares) -> Iterator[Block]:
    start, due = 0, next(duplicates, None)
    for origin, block in shares.sources.input_blocks():
        wanted = [True] * len(block)
        while due is not None and due < start + len(block):
            wanted[due - start], due = False, next(duplicates, None)
        start += len(block)
        if shares.stands(origin):
            yield block.only(wanted)


def _remove_duplicates(settings: RemoveDuplicatesSettings, step: Step) -> None:
    if stands_as_it_was(step):
        return
    shares = Shares(step, settings.files)
    shares.declare(step.input.columns)
    if len(step.input):
        key = shares.names(settings.key, "key")
        names = key or step.input.names
        with session_for(step) as sql:
            own = shares.stage(sql, key, names)
            shares.set_aside_failures()
            step.put_out(_without(_duplicates(sql, own, names, settings), shares))
    apart = ", each file by itself" * (shares.are_apart and len(shares.all) > 1)
    step.log(f"Kept {len(step.output):,} of {counted(len(step.input), 'row')}{apart}.")


REMOVE_DUPLICATES = Action(
    "remove_duplicates",
    "Remove Duplicates",
    "Rows",
    "Keeps one of the rows that are the same, or that have the same key.",
    RemoveDuplicatesSettings,
    _remove_duplicates,
    icon="copy-minus",
    mixes_files=mixes_files,
    passes_on=True,
)
