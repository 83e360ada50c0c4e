"""The files that a workflow may ask for."""

from django.db.models import Q, QuerySet

from core.errors import SparkError
from core.models import User
from files.models import File
from records.models import Attachment, SavedEmail


def usable_files(user: User | None) -> QuerySet[File]:
    withheld = Attachment.objects.filter(email__in=SavedEmail.objects.withheld()).exclude(file=None)
    return _shared_files(user).exclude(pk__in=withheld.values("file"))


def _shared_files(user: User | None) -> QuerySet[File]:
    return File.objects.visible_to(user).filter(vault__owner=None)


def file_named(given: str, user: User | None) -> File:
    """By its id, or else the latest of that name, among those that workflows can use."""
    is_id = given.isascii() and given.isdigit() and len(given) < 18
    named = Q(pk=given) if is_id else Q(name=given)
    if file := usable_files(user).filter(named).order_by("pk").last():
        return file
    if _shared_files(user).filter(named).exists():
        raise SparkError(
            f"The file {given!r} came with an email that is held or was rejected. "
            "Release the email on the Held page, or choose another file."
        )
    raise SparkError(f"There is no file {given!r} in a shared vault. Give a file's id or name.")
