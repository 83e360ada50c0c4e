"""Finds a name for one copy, without overwriting anything."""

from dataclasses import dataclass

from files.blobs import sha256_of
from outbound.copying.paths import other_name
from outbound.destinations.base import CannotPlace, Content, Destination, Found


@dataclass(frozen=True)
class Placed:
    path: str
    new: bool


def place(destination: Destination, path: str, content: Content, *, keep_both: bool) -> Placed:
    names = [path, other_name(path, sha256_of(content.data))] if keep_both else [path]
    free = []
    for name in names:  # The first may have come free since this copy took the second.
        found = destination.look(name, content.data)
        if found is Found.SAME:
            return Placed(name, new=False)
        free += [name] * (found is Found.NOTHING)
    for name in free:
        if destination.create(name, content):
            return Placed(name, new=True)
        if destination.look(name, content.data) is Found.SAME:
            return Placed(name, new=False)
    raise CannotPlace(
        f"{names[-1]} is taken by other content, which was left as it is. "
        "Move that away, or add {{email_id}} to the path."
    )


class Rehearsal:
    """For a dry run: it reads the destination, and only remembers what it would write."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._written: dict[str, str] = {}
        self.readable = destination.readable

    def look(self, path: str, data: bytes) -> Found:
        if self.readable and path in self._written:
            return Found.by(self._written[path] == sha256_of(data))
        return self._destination.look(path, data)

    def create(self, path: str, content: Content) -> bool:
        self._written[path] = sha256_of(content.data)
        return True
