"""Gives saved emails their verdicts. It may run twice at once, or be killed at any point."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import InterfaceError, OperationalError, transaction
from django.utils import timezone

from common.errors import RetryableError
from common.iterables import batched
from files.store import blobs
from ingestion.sender_checks.authentication import Keys, judge_sender
from ingestion.sender_checks.holds import review
from records.models import SavedEmail, SenderVerdict
from tables.data_objects import lock

logger = logging.getLogger(__name__)

RETRY_MINUTES = [1, 5, 30, 120, 360, 1440]
SECONDS_A_TURN = 4
EMAILS_A_TURN, EMAILS_A_COMMIT = 2000, 100

Judged = dict[SavedEmail, tuple[SenderVerdict, str]]


def check_senders() -> None:
    keys, stop = Keys(), time.monotonic() + SECONDS_A_TURN
    due = SavedEmail.objects.filter(check_at__lte=timezone.now()).order_by("-held", "check_at")
    for ids in batched(list(due.values_list("pk", flat=True)[:EMAILS_A_TURN]), EMAILS_A_COMMIT):
        judged: Judged = {}
        for email in list(due.filter(pk__in=ids).prefetch_related("object").defer("body")):
            with _tried_later_on_fault(email):
                raw = blobs.read(email.original_id)
                found = judge_sender(raw, email.from_address, email.stamp, keys)
                if email.held:  # Something waits for it.
                    _record(email, *found)
                else:
                    judged[email] = found
            if time.monotonic() > stop:
                break
        _record_together(judged)
        if time.monotonic() > stop:
            break


def _record_together(judged: Judged) -> None:
    """A commit costs more than a check."""
    alike = defaultdict(list)
    for email, found in judged.items():
        alike[email.object, *found].append(email)
    for (home, verdict, reason), emails in alike.items():
        with transaction.atomic():
            lock(home)
            free = SavedEmail.objects.filter(pk__in=[each.pk for each in emails], held=False)
            originals = dict(free.select_for_update(no_key=True).values_list("pk", "original"))
            same = {each.pk for each in emails if originals.get(each.pk) == each.original_id}
            unjudged = SavedEmail.objects.filter(pk__in=same, verdict="")
            unjudged.update(verdict=verdict, verdict_reason=reason, check_at=None)
        for email in emails:
            if email.pk not in same:  # It may have been held meanwhile.
                with _tried_later_on_fault(email):
                    _record(email, verdict, reason)


@contextmanager
def _tried_later_on_fault(email: SavedEmail) -> Iterator[None]:
    try:
        yield
    except (OperationalError, InterfaceError):
        raise
    except RetryableError as error:
        _try_later(email, str(error))
    except Exception:  # One email must not hold up the rest.
        logger.exception("The sender of email %s could not be checked.", email.pk)
        _try_later(email, "It could not be checked. SPARK's log has the details.")


def _try_later(email: SavedEmail, reason: str) -> None:
    if email.check_failures >= len(RETRY_MINUTES):
        _record(email, SenderVerdict.UNKNOWN, reason)
        return
    SavedEmail.objects.filter(pk=email.pk, verdict="").update(
        check_at=timezone.now() + timedelta(minutes=RETRY_MINUTES[email.check_failures]),
        check_failures=email.check_failures + 1,
        verdict_reason=f"{reason} It will be tried again.",
    )


@transaction.atomic
def _record(email: SavedEmail, verdict: SenderVerdict, reason: str) -> None:
    lock(email.object)
    # A better copy may have replaced the one that was checked.
    same = SavedEmail.objects.filter(pk=email.pk, original=email.original_id, verdict="")
    if same.update(verdict=verdict, verdict_reason=reason, check_at=None):
        email.refresh_from_db(fields=["verdict", "held", "demand"])
        if email.held:
            review(email)
