"""Finding saved emails, and what a search finds them by."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime, time
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import Case, Exists, F, Func, OuterRef, Q, QuerySet, TextField, Value, When
from django.db.models.functions import Left
from django.utils import timezone
from pydantic import ValidationError

from common.schema import GIVE_SENDERS
from common.text import spellings_of
from core import prepared
from core.accounts.actor import Actor
from core.db import Alphabetical, Orders, passing
from core.search.index import Parts, having_words, write_words
from core.search.words import LONGEST_SEARCH, LONGEST_TEXT, Term, terms_of, words_of
from files.models import FileWords
from ingestion.saving.filters import EnvelopeFilter
from records.models import Attachment, DataObject, EmailWords, SavedEmail
from tables.kinds import ColumnTest, Selection

ORDERS: Orders = {
    "received": [F("received"), F("pk")],
    "subject": [Alphabetical("subject"), F("received"), F("pk")],
    "from": [Alphabetical("sender"), F("received"), F("pk")],
}
FILES = Parts(FileWords, Attachment, "email_id", "file_id")
ATTACHMENTS = {
    "": "Any",
    "saved": "With files",
    "none": "Without files",
    "not_saved": "Some not saved",
}


class _ShownKey(Func):
    """`SavedEmail.shown_key`, worked out by the database."""

    template = """SHA256('["' || %(expressions)s || '"]')"""
    arg_joiner = """ || '", "' || """
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        template = """ENCODE(SHA256(('["' || %(expressions)s || '"]')::bytea), 'hex')"""
        return self.as_sql(compiler, connection, template=template)


# The columns that are not the field of the same name.
COLUMN_VALUES: dict[str, Any] = {
    "from": F("sender"),
    "hold": Case(
        When(held=True, then=Value("held")),
        When(rejected=True, then=Value("rejected")),
        default=Value(""),
    ),
    "key": _ShownKey("key", "digest"),
    "attachments": Case(When(attachments__file__isnull=False, then="attachments__name")),
    "attachments_not_saved": Case(When(attachments__file=None, then="attachments__name")),
}


def email_filters() -> dict[str, forms.Field]:
    return {
        "from": forms.CharField(
            label="From",
            required=False,
            max_length=LONGEST_SEARCH,
            validators=[_check_senders],
            widget=forms.TextInput({"placeholder": "Address or domain"}),
        ),
        "since": _day_field("Received from"),
        "until": _day_field("Received to"),
        "attachments": forms.ChoiceField(label="Attachments", required=False, choices=ATTACHMENTS),
    }


def _senders_in(text: str) -> list[str]:
    """As in Save Emails. Empty if it is only words, which cannot be an address or a domain."""
    try:
        given = EnvelopeFilter.model_validate({"from": text if {"@", "."} & set(text) else ""})
    except ValidationError:
        raise forms.ValidationError(f"{GIVE_SENDERS}.") from None
    return given.sender


def _check_senders(text: str) -> None:
    _senders_in(text)


def _sent_by(emails: QuerySet[SavedEmail], text: str) -> QuerySet[SavedEmail]:
    if not (senders := _senders_in(text)):
        return having_words(emails, EmailWords, terms_of(text, "from"))
    tests = Q()
    for sender in senders:
        local, _, domain = sender.lower().rpartition("@")
        for spelling in spellings_of(domain):
            if local:
                tests |= Q(from_address=f"{local}@{spelling}")
            else:
                tests |= Q(from_address__endswith=f"@{spelling}")
                tests |= Q(from_address__endswith=f".{spelling}", from_address__contains="@")
    if len(senders) == 1 and text.isascii() and "xn--" not in text.lower():
        # The index of words spares reading every row for a rare sender.
        emails = having_words(emails, EmailWords, [*map(Term, words_of(text, "from"))])
    return emails.filter(tests)


def _day_field(label: str) -> forms.DateField:
    # The first and last days of the calendar do not exist in every time zone.
    limits = [MinValueValidator(date(1, 1, 2)), MaxValueValidator(date(9999, 12, 30))]
    widget = forms.DateInput({"type": "date"})
    return forms.DateField(label=label, required=False, widget=widget, validators=limits)


def select_emails(
    sources: Sequence[DataObject], selection: Selection, actor: Actor
) -> QuerySet[SavedEmail]:
    """Both days count."""
    filters = selection.filters
    emails: QuerySet[SavedEmail] = SavedEmail.objects.filter(object__in=sources).open_to(actor)
    if selection.archived is not None:
        emails = emails.filter(archived_at__isnull=not selection.archived)
    for number, test in enumerate(selection.tests):
        emails = _passing(emails, test, f"column_{number}")
    # As exclusions, since SQLite takes any range for narrow, and would sort all that is in it.
    if "since" in filters:
        emails = emails.exclude(received__lt=_moment(filters["since"], time.min))
    if "until" in filters:
        emails = emails.exclude(received__gt=_moment(filters["until"], time.max))
    if wanted := filters.get("attachments"):
        rows = Attachment.objects.filter(email=OuterRef("pk"), file__isnull=wanted == "not_saved")
        emails = emails.filter(~Exists(rows) if wanted == "none" else Exists(rows))
    if "from" in filters:
        emails = _sent_by(emails, filters["from"])
    return having_words(emails, EmailWords, terms_of(selection.search), FILES)


def _passing(emails: QuerySet[SavedEmail], asked: ColumnTest, alias: str) -> QuerySet[SavedEmail]:
    """A list passes if one of its items does."""
    name, is_list = asked.column["name"], asked.column["type"] == "list"
    among = SavedEmail.objects.filter(pk=OuterRef("pk")) if is_list else emails
    among = among.alias(**{alias: COLUMN_VALUES.get(name, F(name))})
    matching = among.filter(passing(alias, asked.test, asked.wanted))
    return emails.filter(Exists(matching)) if is_list else matching


def _moment(day: date, clock: time) -> datetime:
    return datetime.combine(day, clock, timezone.get_current_timezone()).astimezone(UTC)


def index_emails(ids: Collection[int]) -> None:
    """Call it in the transaction that writes these emails or their attachments."""
    names = defaultdict(list)
    for pk, name in prepared.fetch(
        lambda ids: Attachment.objects.filter(email__in=ids).values_list("email", "name"), [*ids]
    ):
        names[pk].append(name)
    texts = prepared.fetch(
        lambda ids: SavedEmail.objects.filter(pk__in=ids).values_list(
            "pk", "sender", "subject", Left("body", LONGEST_TEXT)
        ),
        [*ids],
    )
    write_words(
        EmailWords,
        {
            pk: words_of(sender, "from") + words_of(" ".join([sender, subject, *names[pk], body]))
            for pk, sender, subject, body in texts
        },
    )
