"""Where files came from. The packages that make files know that, and register here."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from core.models import User


@dataclass(frozen=True)
class Origin:
    title: str
    sender: str
    url: str
    archived: bool = False
    from_address: str = ""


Finder = Callable[[Collection[int], User | None], Mapping[int, Origin]]
_FINDERS: list[Finder] = []


def register_origins(finder: Finder) -> None:
    _FINDERS.append(finder)


def origins_of(file_ids: Collection[int], user: User | None) -> dict[int, Origin]:
    return {pk: origin for find in _FINDERS for pk, origin in find(file_ids, user).items()}
