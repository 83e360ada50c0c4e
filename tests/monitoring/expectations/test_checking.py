from datetime import UTC, date, datetime

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from common.errors import InvalidInput, NotAllowed
from core.models import Event, User
from files.models import File
from ingestion.sender_checks.review import reject, release
from ingestion.sender_checks.verdicts import check_senders
from monitoring.expectations.board import board
from monitoring.expectations.checking import check, check_expectations
from monitoring.expectations.editing import save_expectation, settings_from_email, waive
from monitoring.expectations.settings import ExpectationSettings
from monitoring.models import Expectation
from outbound.models import Notification
from records.models import SavedEmail
from tests.support.actors import SYSTEM, acting
from tests.support.containers import zipped
from tests.support.saving import connect_imap, save_emails
from tests.support.workflows import activate, logged, run, settle
from vaults.models import Vault

NAV = {"nav_0302.csv": b"Fund,NAV\nA,1\n"}
TUESDAY = date(2026, 3, 3)


def at(hour, minute=0, day=3):
    return datetime(2026, 3, day, hour, minute, tzinfo=UTC)


@pytest.fixture(autouse=True)
def clock(inbox):
    with time_machine.travel(at(0)) as traveller:
        yield traveller


@pytest.fixture
def checked(clock):
    def checked(moment):
        clock.move_to(moment)
        check(Expectation.objects.get())
        return board(SYSTEM)[0]

    return checked


def expect(**given):
    usual = {"name": "NAV", "mailbox": "ops", "from": "nav@fabrikam.example", "files": "nav*.csv"}
    return save_expectation(ExpectationSettings.model_validate(usual | given), SYSTEM)


def arrives(inbox, moment, attachments=NAV, **more):
    inbox.receive(at=moment, attachments=attachments, **more)
    save_emails()


def events():
    found = Event.objects.filter(kind__startswith="delivery.").order_by("pk")
    return [kind.removeprefix("delivery.") for kind in found.values_list("kind", flat=True)]


def test_it_goes_by_arrival_and_not_by_saving(inbox, checked, clock):
    expect()
    assert checked(at(7)).state == "waiting"
    clock.move_to(at(11))
    arrives(inbox, at(8, 59))
    found = checked(at(11))
    assert (found.state, found.email, events()) == ("arrived", SavedEmail.objects.get(), [])
    assert [mark.state for mark in found.history] == ["not_due"] * 29 + ["arrived"]


def test_the_board_reads_a_mailbox_once_and_judges_no_checked_arrival_again(inbox, clock):
    def reads():
        with CaptureQueriesContext(connection) as queries:
            states = {each.state for each in board(SYSTEM)}
        # Each timetable asks for the holidays and the time zone.
        own = ("monitoring_holiday", "core_workspace")
        return states, sum(not any(name in each["sql"] for name in own) for each in queries)

    def add(*numbers):
        for number in numbers:
            check(expect(name=f"NAV {number}"))
            check(expect(name=f"Fees {number}", subject_contains="Fees"))
        return reads()

    clock.move_to(at(8))
    arrives(inbox, at(7))
    board(SYSTEM)  # It makes the workspace's own mailbox.
    states, few = add(1)

    assert states == {"arrived", "waiting"}
    assert add(2, 3) == (states, few)
    SavedEmail.objects.update(held=True, verdict="failed")
    assert reads()[0] == {"needs_attention", "waiting"}


def test_missing_and_then_late_each_notify_and_trigger_once(inbox, checked):
    User.objects.create_user("root", "root@fund.example", role="admin")
    expect()
    activate("""
        name: Chase
        trigger: {type: delivery_missing, expectations: NAV}
        steps:
          - action: log
            with: {message: "{{from_address}} owes {{missing_files}} for {{day}}"}
    """)
    inbox.receive(at=at(8), sender="other@contoso.example", attachments=NAV)
    assert [checked(at(9, minute)).state for minute in (1, 2, 30)] == ["missing"] * 3
    arrives(inbox, at(10))
    assert [checked(at(10, minute)).state for minute in (1, 2)] == ["late"] * 2
    settle()
    assert events() == ["missing", "late"]
    assert logged() == ["nav@fabrikam.example owes nav*.csv for 2026-03-03"]
    assert sorted(Notification.objects.values_list("title", flat=True)) == [
        "Arrived late: NAV, 2026-03-03",
        "Missing: NAV, 2026-03-03",
    ]


def test_an_outage_across_the_deadline_blames_nobody(inbox, checked, clock):
    expect()
    inbox.receive(at=at(8), attachments=NAV)
    clock.move_to(at(9, 1))
    assert board(SYSTEM)[0].state == "cannot_tell"
    connect_imap(inbox.account, password="wrong")
    assert (checked(at(9, 30)).state, events()) == ("cannot_tell", ["attention"])
    connect_imap(inbox.account)
    save_emails()
    assert (checked(at(12)).state, events()) == ("arrived", ["attention"])


def test_the_days_that_spark_was_down_are_made_up(inbox, clock):
    expect()
    arrives(inbox, at(8, day=4))
    clock.move_to(at(7, day=5))
    check_expectations()
    assert [mark.state for mark in board(SYSTEM)[0].history[-3:]] == [
        "missing",
        "arrived",
        "waiting",
    ]
    assert events() == ["missing"]


@pytest.mark.parametrize("folder", ["INBOX", "Junk", "Deleted Items"])
def test_unsaved_mail_in_any_folder_is_not_missing(inbox, checked, folder):
    expect()
    if folder != "INBOX":
        inbox.account.create_folder(folder)
    inbox.receive(at=at(8), folder=folder, attachments=NAV)
    found = checked(at(9, 1))
    assert (found.state, events()) == ("needs_attention", [])
    assert folder in found.reason


def test_files_may_come_in_several_emails(inbox, checked):
    expect(files="nav*.csv, cash.csv")
    arrives(inbox, at(7))
    assert (checked(at(8)).state, events()) == ("incomplete", [])
    assert (checked(at(9, 1)).state, events()) == ("incomplete", ["missing"])
    arrives(inbox, at(10), {"cash.csv": b"1"})
    assert checked(at(10, 1)).state == "late"


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda: SavedEmail.objects.update(held=True, verdict="failed"), "held"),
        (lambda: SavedEmail.objects.update(verdict="unknown"), "held"),
        (lambda: File.objects.update(locked=True), "locked"),
    ],
)
def test_a_doubtful_delivery_needs_attention(inbox, checked, spoil, reason):
    expect(require_verified_sender=True)
    arrives(inbox, at(7))
    SavedEmail.objects.update(verdict="verified", held=False)
    assert checked(at(8)).state == "arrived"
    spoil()
    found = checked(at(8, 1))
    assert (found.state, reason in found.reason) == ("needs_attention", True)


def test_an_unverified_delivery_counts_once_a_person_releases_it(inbox, checked):
    expect(require_verified_sender=True)
    arrives(inbox, at(7))
    SavedEmail.objects.update(verdict="unknown")
    assert checked(at(8)).state == "needs_attention"
    release(SavedEmail.objects.get(), SYSTEM)
    assert checked(at(10)).state == "arrived"


def test_a_repeat_or_an_empty_file_needs_attention_until_corrected(inbox, checked):
    expect()
    arrives(inbox, at(7, day=2))
    arrives(inbox, at(6))
    assert "identical" in checked(at(6, 1)).reason
    arrives(inbox, at(7), {"nav.csv": b""})
    assert "empty" in checked(at(7, 1)).reason
    arrives(inbox, at(8), {"nav.csv": b"Fund,NAV\nA,2\n"})
    assert checked(at(8, 1)).state == "arrived"


@pytest.mark.parametrize("trigger", ["file_received", "email_received, mailbox: ops"])
@pytest.mark.parametrize(("key", "state"), [("Fund", "arrived"), ("ISIN", "needs_attention")])
def test_the_workflow_must_succeed(inbox, checked, clock, trigger, key, state):
    activate(f"""
        name: Load
        trigger: {{type: {trigger}}}
        steps:
          - action: read_table
          - action: save_rows
            with: {{data_object: NAV, mode: replace, scope: [{key}]}}
    """)
    expect(workflow="Load")
    clock.move_to(at(7))
    arrives(inbox, at(7))
    assert checked(at(7, 1)).state == "waiting"
    settle()
    assert checked(at(7, 2)).state == state


def test_a_new_timetable_does_not_reach_back(checked, clock):
    expectation = expect(repeat="last_business_day")
    clock.move_to(at(7, day=6))
    daily = expectation.settings.model_copy(update={"repeat": "business_days"})
    save_expectation(daily, SYSTEM, expectation)
    assert {mark.state for mark in checked(at(8, day=6)).history} == {"not_due", "waiting"}
    assert events() == []


def test_a_waived_day_raises_nothing(checked):
    expectation = expect()
    with pytest.raises(InvalidInput, match="Say why"):
        waive(expectation, TUESDAY, " ", SYSTEM)
    with pytest.raises(NotAllowed):
        waive(expectation, TUESDAY, "Closed", acting(User.objects.create_user("vi", role="viewer")))
    waive(expectation, TUESDAY, "Fund closed", SYSTEM)
    found = checked(at(10))
    assert (found.state, found.reason, events()) == ("waived", "Fund closed", [])


def test_a_day_whose_waiver_is_removed_is_judged_again(checked, client, editor):
    expectation = expect()
    waive(expectation, TUESDAY, "Wrong fund", SYSTEM)
    assert checked(at(10)).state == "waived"

    client.force_login(editor)
    address = reverse("expectation-unwaive", args=[expectation.pk])
    assert address in client.get(reverse("today")).text
    client.post(address, {"day": TUESDAY})
    assert (checked(at(10, 1)).state, len(events())) == ("missing", 1)
    assert "is not waived" in client.post(address, {"day": TUESDAY}, follow=True).text


def test_one_made_from_an_email_knows_the_next(inbox, checked):
    arrives(inbox, at(6, 40, day=2), subject="Daily NAV 2026-03-02")
    settings = settings_from_email(SavedEmail.objects.get())
    assert (settings.name, settings.files, settings.due_time) == (
        "Daily NAV",
        ["nav_*.csv"],
        "08:00",
    )
    save_expectation(settings, SYSTEM)
    arrives(inbox, at(7), {"nav_0303.csv": b"2"}, subject="Daily NAV 2026-03-03")
    assert checked(at(9)).state == "arrived"


def test_one_made_from_an_email_forgets_its_month(inbox, checked):
    arrives(inbox, at(6, 40, day=2), {"Cash_27Feb2026.csv": b"1"}, subject="Cash for February")
    save_expectation(settings_from_email(SavedEmail.objects.get()), SYSTEM)
    arrives(inbox, at(7), {"Cash_02Mar2026.csv": b"2"}, subject="Cash for March")
    assert checked(at(9)).state == "arrived"


def test_it_is_as_closed_as_its_mailbox(inbox, editor):
    expect()
    assert len(board(acting(editor))) == 1
    connect_imap(inbox.account, vault=Vault.objects.create(name="Closed", limited=True))
    assert board(acting(editor)) == []


def test_mail_that_is_known_to_be_forged_is_held_and_has_not_arrived(inbox, checked):
    connect_imap(inbox.account, trusted_receiver="mx.fund.example")
    expect()
    arrives(inbox, at(7), headers={"Authentication-Results": "mx.fund.example; dmarc=fail"})
    assert checked(at(7, 1)).state == "waiting"
    check_senders()
    assert checked(at(7, 2)).state == "needs_attention"
    release(SavedEmail.objects.get(), SYSTEM)
    assert checked(at(7, 3)).state == "arrived"


def test_a_free_copy_does_not_hide_that_it_is_held_or_rejected(inbox, checked):
    expect()
    arrives(inbox, at(7))
    save_emails(data_object="Strict", require_verified_sender=True)
    assert "held" in checked(at(8)).reason
    reject(SavedEmail.objects.get(held=True), SYSTEM)
    assert "rejected" in checked(at(8, 1)).reason


@pytest.mark.parametrize(("folder", "state"), [("Sent", "missing"), ("Junk", "arrived")])
def test_it_may_be_saved_from_any_folder_but_those_of_outgoing_mail(inbox, checked, folder, state):
    expect()
    inbox.receive(at=at(7), folder=folder, attachments=NAV)
    save_emails(folder=folder)
    assert checked(at(10)).state == state


def test_a_zip_is_judged_by_what_it_holds(inbox, checked):
    expect(files="nav.zip")
    arrives(inbox, at(7, day=2), {"nav.zip": zipped({"0302.csv": b"1"})})
    for hour, files, reason in [
        (4, {"0303.csv": b"1"}, "identical"),
        (5, {"0303.csv": b""}, "empty"),
        (6, {"inner.zip": zipped(NAV, "secret")}, "locked"),
        (7, {"0303.csv": b"2"}, "It arrived"),
    ]:
        arrives(inbox, at(hour), {"nav.zip": zipped(files)})
        assert reason in checked(at(hour, 1)).reason


def test_a_run_that_held_it_has_not_succeeded_on_it(inbox, checked):
    inbox.receive(at=at(7), attachments=NAV)
    run("""
        name: Load
        steps:
          - {action: save_emails, with: {mailbox: ops, require_verified_sender: true}}
          - {action: log, with: {message: loaded}}
    """)
    expect(workflow="Load")
    release(SavedEmail.objects.get(), SYSTEM)
    assert checked(at(8)).state == "waiting"
    check_senders()
    settle()
    assert checked(at(8, 1)).state == "arrived"
