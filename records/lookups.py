"""Looking up the saved emails and files that a workflow may ask for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet

from common.errors import SparkError
from common.iterables import batched
from core import prepared
from core.accounts.actor import Actor
from files.models import File
from records.models import Attachment, SavedEmail, SenderVerdict, first_arrival_of


@dataclass(frozen=True)
class EmailFacts:
    received: datetime
    sender: str
    from_address: str
    subject: str
    sequence: int  # Orders the emails that were received in one second.
    fingerprint: str
    first_received: datetime | None

    @property
    def arrived(self) -> datetime:
        return first_arrival(self)


def first_arrival(email: SavedEmail | EmailFacts) -> datetime:
    """As `first_arrival_of`."""
    return email.first_received or email.received


def facts_of(ids: Iterable[int | None]) -> dict[int, EmailFacts]:
    """By id. An email that no longer exists is left out."""

    def facts(ids: Sequence[int]) -> QuerySet[SavedEmail, tuple[Any, ...]]:
        names = [each.name for each in fields(EmailFacts)]
        return SavedEmail.objects.filter(pk__in=ids).values_list("pk", *names)

    return {
        row[0]: EmailFacts(*row[1:])
        for batch in batched({pk for pk in ids if pk is not None}, 500)
        for row in prepared.fetch(facts, batch)
    }


def email_of(file: int) -> int | None:
    return Attachment.objects.filter(file=file).values_list("email", flat=True).first()


def usable_files(actor: Actor) -> QuerySet[File]:
    held_back = Attachment.objects.filter(email__in=SavedEmail.objects.held_or_rejected()).exclude(
        file=None
    )
    return _shared_files(actor).exclude(pk__in=held_back.values("file"))


def _shared_files(actor: Actor) -> QuerySet[File]:
    return File.objects.visible_to(actor).filter(vault__owner=None)


def id_or_name(given: str) -> Q:
    is_id = given.isascii() and given.isdigit() and len(given) < 18
    return Q(pk=given) if is_id else Q(name=given)


def file_named(given: str, actor: Actor) -> File:
    """By its id or name, among those that workflows can use."""
    named = id_or_name(given)
    if file := _meant(usable_files(actor).filter(named)):
        return file
    if _shared_files(actor).filter(named).exists():
        raise SparkError(
            f"The file {given!r} came with an email that is held or was rejected. "
            "Release the email on the Held page, or choose another file."
        )
    raise SparkError(f"There is no file {given!r} in a shared vault. Give a file's id or name.")


def _meant(alike: QuerySet[File]) -> File | None:
    """The latest upload, or else the first sender's latest: anyone can email a file of any name."""
    if upload := alike.filter(attachment=None).order_by("pk").last():
        return upload
    arrival = first_arrival_of("attachment__email__")
    emailed = alike.order_by(arrival, "attachment__email__sequence", "pk")
    forged = Q(attachment__email__verdict=SenderVerdict.FAILED, attachment__email__released=False)
    trusted = emailed.exclude(forged)
    sender = trusted.values_list("attachment__email__from_address", flat=True).first()
    if not sender:
        return trusted.first() or emailed.first()
    return trusted.filter(attachment__email__from_address__iexact=sender).last()


def later_namesake(file: File, actor: Actor) -> Attachment | None:
    """An emailed file that came after the one that its name means."""
    parts = Attachment.objects.annotate(arrived=first_arrival_of("email__"))
    own = parts.filter(file=file).values_list("arrived", flat=True).first()
    later = Q(arrived__gt=own) if own else Q(file__gt=file.pk)
    alike = usable_files(actor).filter(name=file.name)
    return parts.filter(later, file__in=alike).last()
