"""Retention leaves an email until each workflow that is due to get it has had it."""

import json

import pytest
from django.utils import timezone

from records.models import DataObject, SavedEmail
from tests.handling.support import DAY, HOURLY, activate, nav, run, save, step
from tests.support.actors import SYSTEM
from tests.support.saving import save_emails
from tests.support.workflows import apply, logged, settle
from upkeep.awaited import Awaited
from upkeep.deletion import delete_email
from upkeep.retention import set_retention
from upkeep.tasks import enforce_retention
from workflows.definitions import editing
from workflows.models import Workflow

pytestmark = pytest.mark.django_db(transaction=True)

NOTE = step("log", message="{{Subject}}")
WANTED = {"subject_contains": "NAV"}
NEW = step("read_records", data_object="Mail", period="since_last_successful_run")
ON_EMAIL = {"type": "email_received", "mailbox": "ops", **WANTED}


@pytest.fixture
def old_mail(inbox, clock):
    """Call it: someone else saves two emails, and they grow old."""
    inbox.receive("First")
    save_emails(data_object="Mail")
    delete_email(SavedEmail.objects.get(), SYSTEM)

    def old_mail():
        clock.shift(60)
        uids = [
            inbox.receive(each, at=timezone.now(), attachments=nav("F1", name=f"{each}.csv"))
            for each in ("NAV", "Other")
        ]
        save_emails(data_object="Mail")
        clock.shift(40 * DAY)
        return uids

    return old_mail


def left_by_retention():
    set_retention(DataObject.objects.get(name="Mail"), 30, False, SYSTEM, confirmed=True)
    enforce_retention()
    return sorted(SavedEmail.objects.filter(object__name="Mail").values_list("subject", flat=True))


@pytest.mark.parametrize(
    ("trigger", "steps", "kept"),
    [
        (HOURLY, [save(data_object="Mail", **WANTED)], ["NAV"]),
        (ON_EMAIL | {"data_object": "Mail"}, [], ["NAV"]),
        ({"type": "file_received", "name": "NAV.csv"}, [], ["NAV"]),
        (HOURLY, [NEW], ["NAV", "Other"]),
    ],
    ids=["save", "email received", "file received", "read records"],
)
def test_a_paused_workflow_still_gets_it(old_mail, trigger, steps, kept):
    activate(*steps, NOTE, trigger=trigger)
    editing.pause(Workflow.objects.get(), SYSTEM)
    old_mail()
    settle()

    assert left_by_retention() == kept

    editing.activate(Workflow.objects.get(), SYSTEM)
    run() if steps else settle()
    assert "NAV" in " ".join(logged())
    assert left_by_retention() == []


def test_so_does_one_that_has_not_run_since_but_not_one_that_passed_it_over(inbox, old_mail):
    activate(save(data_object="Mail", only_unread=True), NOTE)
    for uid in old_mail():
        inbox.account.mark_read(uid)

    assert left_by_retention() == ["NAV", "Other"]
    assert (run().status, logged(), left_by_retention()) == ("succeeded", [], [])


def test_mail_from_before_a_paused_workflows_start_goes(old_mail):
    old_mail()
    activate(save(data_object="Mail"), NOTE)
    editing.pause(Workflow.objects.get(), SYSTEM)

    assert left_by_retention() == []


def test_read_records_in_a_nested_workflow_keeps_it_too(old_mail):
    inner = {"name": "Inner", "variables": [{"name": "Source"}]}
    inner["steps"] = [step("read_records", **NEW["with"] | {"data_object": "{{Source}}"}), NOTE]
    apply(json.dumps(inner))
    activate(step("run_workflow", workflow="Inner", variables={"Source": "Mail"}))
    old_mail()

    assert left_by_retention() == ["NAV", "Other"]
    assert (run().status, left_by_retention()) == ("succeeded", [])


def test_a_save_of_other_mail_adds_no_query_to_a_batch(old_mail, django_assert_num_queries):
    activate(save(data_object="Mail", subject_contains="Trades"), NOTE)
    old_mail()
    awaited, emails = Awaited(DataObject.objects.get()), list(SavedEmail.objects.all())

    with django_assert_num_queries(1):
        assert awaited.among(emails) == set()
