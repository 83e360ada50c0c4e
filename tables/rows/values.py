"""A stored row's cells, in a query and in Python."""

import json
from typing import Any

from django.db import models
from django.db.models import Func

from core.text import header_key
from records.models import DataObject
from tables.models import TableRow


class Cell(Func):
    """As text, which suits ISO dates too."""

    output_field: Any = models.TextField()
    sqlite = postgresql = "{}"

    def __init__(self, at: int) -> None:
        super().__init__("cells")
        self.at = at

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        cell = f"%(expressions)s, '$[{self.at:d}]'"
        text = (
            f"CASE json_type({cell}) WHEN 'true' THEN 'true' WHEN 'false' THEN 'false' "
            f"ELSE CAST(json_extract({cell}) AS TEXT) END"
        )
        return self.as_sql(compiler, connection, template=f"({self.sqlite.format(text)})")

    def as_postgresql(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        text = f"(%(expressions)s::json ->> {self.at:d})"
        return self.as_sql(compiler, connection, template=f"({self.postgresql.format(text)})")


# PostgreSQL may work these out for another table's rows before it leaves them out, hence the tests.
class NumberCell(Cell):
    output_field = models.DecimalField()
    sqlite = "CAST({} AS NUMERIC)"
    postgresql = "CASE WHEN {0} ~ '^[-+]?[0-9]*[.]?[0-9]+([eE][-+]?[0-9]+)?$' THEN {0}::numeric END"


class MomentCell(Cell):
    output_field = models.DateTimeField()
    sqlite = "datetime({})"
    postgresql = "CASE WHEN {0} ~ '^[0-9-]{{10}}([T ][0-9:.+Z-]+)?$' THEN {0}::timestamptz END"


def places_in(table: DataObject) -> dict[str, int]:
    order = {name: at for at, name in enumerate(table.cell_order)}
    return {column["name"]: order[header_key(column["name"])] for column in table.columns}


def cells_in(table: DataObject) -> dict[str, Cell]:
    places, typed = places_in(table), {"number": NumberCell, "datetime": MomentCell}
    return {
        column["name"]: typed.get(column["type"], Cell)(places[column["name"]])
        for column in table.columns
    }


def values_of(row: TableRow, places: dict[str, int]) -> dict[str, Any]:
    """A row is as long as it was when it was loaded."""
    cells = json.loads(row.cells)
    return {name: cells[at] if at < len(cells) else None for name, at in places.items()}
