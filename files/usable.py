"""The files that a workflow may ask for. The packages that keep some back register here."""

from collections.abc import Callable

from django.db.models import QuerySet

from core.models import User
from files.models import File

_WITHHELD: list[Callable[[], QuerySet]] = []


def register_withheld(file_ids: Callable[[], QuerySet]) -> None:
    _WITHHELD.append(file_ids)


def shared_files(user: User | None) -> QuerySet[File]:
    return File.objects.visible_to(user).filter(vault__owner=None)


def usable_files(user: User | None) -> QuerySet[File]:
    files = shared_files(user)
    for file_ids in _WITHHELD:
        files = files.exclude(pk__in=file_ids())
    return files
