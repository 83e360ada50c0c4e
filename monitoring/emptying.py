"""What expected deliveries and reconciliation reports lose when emails are deleted."""

from monitoring.models import DueDay, Reconciliation
from monitoring.reconciliation.accounting import LONGEST_TEXT
from records.models import SavedEmail
from workflows.emptying import Transaction


def forget_emails(emails: list[SavedEmail], transaction: Transaction, **signal: object) -> None:
    with transaction():  # A reason can name a file.
        DueDay.objects.filter(email__in=emails).update(reason="Its email was deleted.")
    reports = Reconciliation.objects.filter(created_at__gte=min(each.received for each in emails))
    if not any(each.demand or each.waiting for each in emails):  # No report lists saved mail.
        reports = reports.filter(created_at__lte=max(each.saved_at for each in emails))
    # To the second, since one that was not yet saved is listed without an id.
    marks = {(each.received.isoformat()[:19], each.subject[:LONGEST_TEXT]) for each in emails}
    for pk in list(reports.values_list("pk", flat=True)):
        report = Reconciliation.objects.filter(pk=pk)
        messages = report.values_list("messages", flat=True).first() or []
        if own := [m for m in messages if ((m["received"] or "")[:19], m["subject"]) in marks]:
            for message in own:
                message.update(sender="", subject="", email=None)
            with transaction():
                report.update(messages=messages)
