"""The files that a workflow may ask for, and which of them a name means."""

from django.db.models import Q, QuerySet

from core.errors import SparkError
from core.models import User
from files.models import File
from records.models import Attachment, SavedEmail, SenderVerdict


def usable_files(user: User | None) -> QuerySet[File]:
    withheld = Attachment.objects.filter(email__in=SavedEmail.objects.withheld()).exclude(file=None)
    return _shared_files(user).exclude(pk__in=withheld.values("file"))


def _shared_files(user: User | None) -> QuerySet[File]:
    return File.objects.visible_to(user).filter(vault__owner=None)


def file_named(given: str, user: User | None) -> File:
    """By its id or name, among those that workflows can use."""
    is_id = given.isascii() and given.isdigit() and len(given) < 18
    named = Q(pk=given) if is_id else Q(name=given)
    if file := _meant(usable_files(user).filter(named)):
        return file
    if _shared_files(user).filter(named).exists():
        raise SparkError(
            f"The file {given!r} came with an email that is held or was rejected. "
            "Release the email on the Held page, or choose another file."
        )
    raise SparkError(f"There is no file {given!r} in a shared vault. Give a file's id or name.")


def _meant(alike: QuerySet[File]) -> File | None:
    """The latest upload, or else the first sender's latest: anyone can email a file of any name."""
    if upload := alike.filter(attachment=None).order_by("pk").last():
        return upload
    emailed = alike.order_by("attachment__email__received", "attachment__email__sequence", "pk")
    forged = Q(attachment__email__verdict=SenderVerdict.FAILED, attachment__email__released=False)
    trusted = emailed.exclude(forged)
    sender = trusted.values_list("attachment__email__from_address", flat=True).first()
    if not sender:
        return trusted.first() or emailed.first()
    return trusted.filter(attachment__email__from_address__iexact=sender).last()


def later_namesake(file: File, user: User | None) -> Attachment | None:
    """An emailed file that came after the one that its name means."""
    own = Attachment.objects.filter(file=file).values_list("email__received", flat=True).first()
    later = Q(email__received__gt=own) if own else Q(file__gt=file.pk)
    alike = usable_files(user).filter(name=file.name)
    return Attachment.objects.filter(later, file__in=alike).last()
