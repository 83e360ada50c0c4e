from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

from django.db.models import QuerySet
from django.http import HttpRequest

T = TypeVar("T")

LAST_PAGE = 100_000


def page_number(request: HttpRequest) -> int:
    asked = request.GET.get("page", "")
    return min(max(int(asked[:9]) if asked.isdecimal() else 1, 1), LAST_PAGE)


class Page(Generic[T]):
    """One page of rows. It never counts them all, which is slow for a long list."""

    def __init__(self, request: HttpRequest, rows: QuerySet | Sequence[T], size: int = 50) -> None:
        self.number = page_number(request)
        start = (self.number - 1) * size
        found: list[T] = list(rows[start : start + size + 1])
        self.rows = found[:size]
        self.first, self.last = start + 1, start + len(self.rows)
        self.previous = self.number - 1 or None
        self.next = self.number + 1 if len(found) > size else None

    def __iter__(self) -> Iterator[T]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)
