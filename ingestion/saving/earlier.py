"""The emails that Save All Emails went through, and had no need to save again."""

from collections.abc import Iterator

from django.db.models import QuerySet

from core.iterables import batched
from ingestion.actions.save_emails import SAVE_ALL_EMAILS
from ingestion.models import Fate, Ledger, Outcome
from ingestion.verifying.holds import falls_short
from records.models import Attachment, SavedEmail
from workflows.handling.rows import email_row
from workflows.table import Row, Table

OLDEST_FIRST = ("received", "sequence", "pk")


def rows_saved_earlier(table: Table) -> Iterator[Row]:
    """Like the rows of that step's output, oldest first. Any other table has none."""
    covered = table.source.result.get("covered")
    if table.source.action != SAVE_ALL_EMAILS.name or not covered:
        return
    output = {row.record for row in table}
    emails = _emails_of(covered["ledgers"]).filter(received__range=covered["window"])
    ids = [pk for pk in emails.values_list("pk", flat=True) if pk not in output]
    for batch in batched(ids, 200):
        parts: dict[int, dict[int, str]] = {pk: {} for pk in batch}
        saved = Attachment.objects.filter(email__in=batch).exclude(file=None)
        for pk, file, name in saved.values_list("email", "file", "name"):
            parts[pk][file] = name
        for email in SavedEmail.objects.filter(pk__in=batch).defer("body").order_by(*OLDEST_FIRST):
            if email.is_withheld or falls_short(email, covered.get("demand", "")):
                continue
            files, names = list(parts[email.pk]), list(parts[email.pk].values())
            yield email_row(email.subject, email.sender, email.received, names, email.pk, files)


def _emails_of(ledgers: list[int]) -> QuerySet[SavedEmail]:
    """By fingerprint: a ledger may still name a record that has since been saved anew."""
    saved = Outcome.objects.filter(ledger__in=ledgers, fate=Fate.SAVED)
    return (
        SavedEmail.objects.current()
        .filter(object__in=Ledger.objects.filter(pk__in=ledgers).values("object"), is_double=False)
        .filter(fingerprint__in=saved.values("email__fingerprint"))
        .order_by(*OLDEST_FIRST)
    )
