"""Saves, mailbox checks, the Explorer, expectations and reconciliation agree on awkward mail."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from core.models import Workspace
from ingestion.explorer.search import search
from ingestion.models import Outcome, Watch
from ingestion.saving.filters import MailFilter
from monitoring.expectations.arrivals import emails_for, saved_from
from monitoring.expectations.checking import look_for
from monitoring.expectations.editing import save_expectation
from monitoring.expectations.judging import Judge
from monitoring.expectations.settings import ExpectationSettings
from monitoring.expectations.timetable import DAY, Period
from tests.ingestion.triggers.test_mailbox_check import next_turn, text, until_quiet
from tests.monitoring.test_reconciliation import counts, reconcile
from tests.support.actors import SYSTEM
from tests.support.containers import add_password, zipped
from tests.support.mail import make_email
from tests.support.microsoft.fixtures import microsoft, outlook, stand_in  # noqa: F401
from tests.support.saving import save_emails
from tests.support.workflows import activate
from vaults.connections import set_filters
from vaults.models import Connection

CSV, NOTES = {"nav.csv": b"1,2"}, {"notes.txt": b"Final"}
# How each caller puts it.
EXPECTED = {
    "saved": ("polled", "listed", "not been saved", "unaccounted"),
    "left_out": ("not polled", "not listed", "", "left_out"),
    "failed": ("polled", "failed", "cannot be read", "failed"),
    "waiting": ("polled", "waiting", "still to come", "held"),
}


def expecting(wanted):
    given = {"name": "NAV", "mailbox": "ops"} | wanted
    return Judge(save_expectation(ExpectationSettings.model_validate(given), SYSTEM))


def assert_all_agree(deliver, wanted, fate, **differently):
    """The save goes last, so that none of the others can go by its ledger."""
    activate(text("Wanted", json.dumps(wanted)[1:-1]))
    activate(text("Other"))
    until_quiet()
    arrived = timezone.now() + timedelta(seconds=1)
    deliver(arrived)
    judge = expecting(wanted)
    period = Period(arrived.date(), arrived - DAY, arrived, arrived + DAY)

    found = search(SYSTEM, "ops", "", MailFilter.model_validate(wanted)).messages
    listed = [each.verdict.fate if each.verdict else "listed" for each in found] or ["not listed"]
    sighting = look_for(judge, period, [""])
    standings = counts(reconcile())
    polled = "polled" if "Wanted" in next_turn() else "not polled"
    outcome = Outcome.objects.get(ledger__in=Watch.objects.get(workflow__name="Wanted").ledgers)

    polls, explorer, expectation, standing = EXPECTED[fate]
    expectation = differently.get("expectation", expectation)
    assert (outcome.fate, standings) == (fate, {standing: 1})
    assert (polled, listed) == (polls, [differently.get("explorer", explorer)])
    assert expectation in sighting if expectation else not sighting
    save_emails()  # With no filter of its own.
    counted = emails_for(
        judge.settings, saved_from(judge.expectation.mailbox_id, period.opens, period.closes)
    )
    assert len(counted) == (fate == "saved")


@pytest.mark.parametrize(
    ("files", "wanted", "fate"),
    [
        ({"a.zip": zipped(CSV, "known")}, {"file_type": "csv"}, "saved"),
        ({"a.zip": zipped(CSV, "known")}, {"has_the_words": "nav.csv"}, "saved"),
        ({"a.zip": zipped(NOTES, "known")}, {"file_type": "csv"}, "left_out"),
        ({"a.zip": zipped(NOTES, "unknown")}, {"file_type": "csv"}, "saved"),
        ({"a.zip": zipped(NOTES, "unknown")}, {"body_contains": "audit"}, "left_out"),
    ],
)
def test_containers(inbox, files, wanted, fate):
    add_password("known")
    assert_all_agree(lambda at: inbox.receive(at=at, attachments=files), wanted, fate)


def test_a_blocked_container_is_not_looked_into(inbox):
    workspace = Workspace.current()
    workspace.blocked_extensions = "zip"
    workspace.save()
    files = {"a.zip": zipped(CSV)}
    assert_all_agree(
        lambda at: inbox.receive(at=at, attachments=files), {"file_type": "csv"}, "left_out"
    )


def test_an_image_in_the_text_is_no_attachment(inbox):
    assert_all_agree(
        lambda at: inbox.receive(at=at, inline_images={"logo": b"PNG"}),
        {"only_emails_with_attachments": True},
        "left_out",
    )


def test_what_the_connection_leaves_out_can_still_be_found(inbox):
    set_filters(Connection.objects.get(), {"from": "contoso.example"}, SYSTEM)
    assert_all_agree(
        lambda at: inbox.receive(at=at),
        {"subject_contains": "NAV"},
        "left_out",
        explorer="left_out",
        expectation="the connection's filter leaves it out (From)",
    )


@pytest.mark.parametrize(
    ("limit", "wanted", "fate"),
    [
        ("ingestion.saving.matching.MAX_BYTES", {"subject_contains": "NAV"}, "failed"),
        ("ingestion.saving.matching.MAX_BYTES", {"body_contains": "audit"}, "failed"),
        ("ingestion.saving.matching.MAX_BYTES", {"subject_contains": "Fees"}, "left_out"),
        ("formats.mime.values.MAX_PARTS", {"file_type": "csv"}, "failed"),
        ("formats.mime.values.MAX_PARTS", {"subject_contains": "Fees"}, "left_out"),
    ],
)
def test_oversized_and_unreadable_mail(inbox, monkeypatch, limit, wanted, fate):
    monkeypatch.setattr(limit, 1)
    assert_all_agree(lambda at: inbox.receive(at=at, attachments=CSV | NOTES), wanted, fate)


def test_attachments_that_are_still_to_come(outlook):  # noqa: F811
    same = {"message_id": "<nav@fabrikam.example>"}
    whole = make_email(attachments={"a.zip": zipped(CSV)}, **same)
    scanned = make_email(attachments={"a.zip": b"placeholder"}, **same)
    assert_all_agree(
        lambda at: outlook.add(whole, at, while_scanned=scanned), {"file_type": "csv"}, "waiting"
    )
