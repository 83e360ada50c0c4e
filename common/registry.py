"""Members by name. They are loaded on first use, since many commands need none of them."""

import threading
from collections import UserDict
from collections.abc import Callable, ItemsView, ValuesView
from typing import TypeVar

T = TypeVar("T")

_fillers: list[Callable[[], None]] = []
_lock = threading.RLock()
_filling = False


def on_first_use(filler: Callable[[], None]) -> None:
    """Have `filler` called before any registry is next read or changed."""
    _fillers.append(filler)


def fill() -> None:
    global _filling
    with _lock:  # Other threads wait, so that none sees a registry half full.
        if _filling:
            return
        _filling = True
        try:
            while _fillers:
                _fillers[0]()
                del _fillers[0]
        finally:
            _filling = False


class Registry(UserDict[str, T]):
    def __init__(self) -> None:
        self._members: dict[str, T] = {}

    @property
    def data(self) -> dict[str, T]:  # type: ignore[override]
        if _fillers:
            fill()
        return self._members

    # The inherited ones would look up each member again.
    def items(self) -> ItemsView[str, T]:
        return self.data.items()

    def values(self) -> ValuesView[T]:
        return self.data.values()
