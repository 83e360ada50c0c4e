import pytest

from tables.mapping.mapper import Mapper
from tables.mapping.settings import MapSettings
from tables.reading.batch import SharedColumns
from workflows.table import Row, blocks_of


def test_a_number_that_was_read_already_is_not_read_again_with_another_mark(db):
    shared = SharedColumns()
    for kind in ("number", "text"):
        shared.add(["NAV"], [{"name": "NAV", "type": kind}], set())
    settings = MapSettings(columns=[{"name": "NAV", "type": "number"}], decimal_mark=",")
    mapper = Mapper(settings, shared.columns, None)

    assert list(mapper.map(blocks_of([Row({"NAV": "1.234"})]))) == []
    assert "could be read two ways" in next(iter(mapper.failures.values()))[1]


@pytest.mark.parametrize(
    ("is_mixed", "given", "cells"),
    [
        (False, {"expression": "A + coalesce(B, 0)", "type": "number"}, []),
        (True, {"expression": "A + B"}, []),
        (True, {"expression": "A + B", "type": "text"}, ["100200"]),
        (False, {"expression": "left(A, 2) + B", "type": "number"}, ["10200"]),
    ],
)
def test_quantities_that_were_left_as_text_are_not_joined_for_a_sum(db, is_mixed, given, cells):
    columns = [{"name": name, "type": "text", "mixed": is_mixed} for name in "AB"]
    mapper = Mapper(MapSettings(columns=[{"name": "Total", **given}]), columns, None)

    blocks = mapper.map(blocks_of([Row({"A": "100", "B": "200"})]))

    assert [cell for each in blocks for cell in each.columns["Total"].values] == cells
    assert ("It adds the text '100'" in str(mapper.failures)) is not bool(cells)
