from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tables.models import DataObject
from workflows.table import Column


@dataclass(frozen=True)
class Kind:
    """The template of a data object, and how to read its records."""

    name: str
    group: str
    columns: list[Column]
    # With a folder, it also writes the records' files there.
    records: Callable[[DataObject, Path | None], Iterator[dict[str, Any]]]


KINDS: dict[str, Kind] = {}


def register_kind(kind: Kind) -> None:
    KINDS[kind.name] = kind
