"""Where pauses, edits, loops, approvals, deletions and restores meet, no email is left undone."""

import json
from email.utils import format_datetime

import pytest
from django.utils import timezone

from core.models import User
from ingestion.sender_checks.holds import hold
from ingestion.sender_checks.review import release
from records.models import Demand, SavedEmail
from tables.loading.loads import undo
from tables.models import Load
from tests.handling.support import (
    DAY,
    HOURLY,
    LOAD,
    READ,
    SUMMARY,
    activate,
    apply,
    nav,
    run,
    save,
    send,
    step,
    subjects,
)
from tests.support import workflows
from tests.support.actors import SYSTEM
from tests.support.saving import save_emails
from tests.support.workflows import retry_all, settle, stuck
from tests.tables.loading.support import lines
from upkeep.backup.after_restore import halt_sending
from upkeep.deletion import delete_email
from workflows.definitions import editing
from workflows.definitions.versions import definition_of
from workflows.handling.attention import dismiss, needing_attention
from workflows.handling.retrying import retry
from workflows.models import Review, Workflow
from workflows.reviews.deciding import accept
from workflows.runs.control import see_through
from workflows.runs.resuming import run_again

FAIL = step("fail", message="down")
INNER = step("run_workflow", workflow="Inner")
ON_EMAIL = {"type": "email_received", "mailbox": "ops"}
ON_FILE = {"type": "file_received", "mailbox": "ops"}
pytestmark = pytest.mark.usefixtures("mended")


@pytest.fixture
def approve(db):
    User.objects.create_user("ann", role="editor")
    return step("approve", role="editor")


def approve_all():
    for review in Review.objects.waiting():
        accept(review, SYSTEM, "")
        settle()


def loop(*steps):
    return {"action": "for_each", "steps": steps}


def arrive(inbox, subject, **content):
    now = timezone.now()
    inbox.receive(subject, at=now, headers={"Date": format_datetime(now)}, **content)


def test_a_row_that_failed_is_not_forgotten_while_another_awaits_approval(
    inbox, out, mended, approve
):
    activate(save(), READ, loop(step("fail", message="{{Fund}}"), approve, send("{{Fund}}")))
    inbox.receive("NAV", attachments=nav("A", "B"))
    mended.add("A")
    run()
    approve_all()
    assert (subjects(out), stuck()) == (["A"], ["NAV"])

    mended.add("B")
    retry_all()
    approve_all()

    assert (subjects(out), stuck()) == (["A", "B"], [])


def test_mail_that_a_failed_turn_had_saved_is_not_done(inbox, out, mended):
    activate(save(subject_contains="Go"), loop(save(subject_contains="NAV"), FAIL, send()))
    inbox.receive("Go")
    inbox.receive("NAV")
    run()
    mended.add("down")

    retry_all()

    assert (subjects(out), stuck()) == (["NAV"], [])


def test_deleting_one_email_of_an_approval_does_not_finish_the_others(inbox, out, approve):
    activate(save(), READ, LOAD, step("read_records", data_object="NAV"), approve, send("Digest"))
    inbox.receive("Good", attachments=nav("A"))
    inbox.receive("Junk", attachments=nav("B"))
    run()

    delete_email(SavedEmail.objects.get(subject="Junk"), SYSTEM)
    settle()
    assert stuck() == ["Good"]

    retry_all()
    approve_all()
    assert (subjects(out), stuck()) == (["Digest"], [])


def test_nor_does_retrying_one_leave_them_waiting_for_nobody(inbox, out, approve):
    activate(save(), READ, LOAD, step("read_records", data_object="NAV"), approve, send("Digest"))
    inbox.receive("One", attachments=nav("A", name="a.csv"))
    inbox.receive("Two", attachments=nav("B"))
    run()
    undo(Load.objects.get(name="a.csv"), SYSTEM)

    see_through(retry(needing_attention(SYSTEM).filter(cause="undone"), SYSTEM)[0])
    approve_all()

    assert [(e.email.subject, e.cause) for e in needing_attention(SYSTEM)] == [("Two", "failed")]


def test_what_awaits_approval_follows_the_rename_of_a_nested_workflow(inbox, out, approve):
    inner = apply(send(), name="Inner")
    activate(save(), approve, INNER)
    inbox.receive("NAV")
    run()

    renamed = definition_of(inner).model_copy(update={"name": "Pay"})
    editing.save_workflow(renamed, SYSTEM, workflow=inner)
    approve_all()

    assert (subjects(out), stuck()) == (["NAV"], [])


class TestARetryKnowsWhichSendWasWhich:
    STEPS = send("First"), FAIL, send("Second")

    @pytest.mark.parametrize("now", [[send("Second")], [INNER]], ids=["removed", "moved"])
    def test_after_an_edit(self, inbox, out, mended, now):
        apply(*self.STEPS, name="Inner")
        activate(save(), *self.STEPS)
        inbox.receive()
        run()
        apply(save(), *now)
        mended.add("down")

        retry_all()

        assert (subjects(out), stuck()) == (["First", "Second"], [])

    def test_in_a_nested_workflow_that_was_deleted_and_applied_again(self, inbox, out, mended):
        apply(send("Second"), name="Inner")
        inner = apply(*self.STEPS, name="Inner")
        apply(save(), INNER)
        inbox.receive()
        run()
        editing.delete_workflow(inner, SYSTEM)
        apply(*self.STEPS, name="Inner")
        mended.add("down")

        retry_all()

        assert (subjects(out), stuck()) == (["First", "Second"], [])


def test_an_email_that_two_saves_had_is_retried_in_the_one_that_replaces_them(inbox, out):
    activate(save(file_type="csv"), save(subject_contains="NAV"), FAIL)
    inbox.receive("NAV", attachments=nav("A"))
    run()
    apply(save(), send(), name="Inner")
    apply(INNER)

    retry_all()

    assert (subjects(out), stuck()) == (["NAV"], [])


@pytest.mark.parametrize(
    ("steps", "trigger"),
    [([], ON_EMAIL), ([INNER], HOURLY), ([], ON_FILE)],
    ids=["email received", "nested save", "file received"],
)
def test_what_came_in_a_pause_outlasts_a_new_trigger_with_a_typo(inbox, clock, steps, trigger):
    apply(save(), name="Inner")
    activate(*steps, READ, LOAD, trigger=trigger)

    def receive(fund):
        arrive(inbox, "NAV", attachments=nav(fund))
        save_emails()
        clock.shift(3700)
        settle()

    receive("A")
    editing.pause(Workflow.objects.get(name="Flow"), SYSTEM)
    receive("B")
    for name in ("typo*", "nav*"):
        activate(READ, LOAD, trigger=ON_FILE | {"name": name})
        settle()

    assert lines() == "A,1.5 B,1.5"


class TestLastSuccessfulRun:
    SAVE = save(received_from="{{since}}", received_to="{{until}}")

    @staticmethod
    def write(*steps, name="Flow"):
        defaults = {"since": "last successful run", "until": "today"}
        variables = [{"name": k, "type": "date", "default": v} for k, v in defaults.items()]
        text = json.dumps({"name": name, "variables": variables, "steps": steps})
        return workflows.apply(text, takes_old_mail=False)

    @pytest.mark.parametrize("between", ["later since", "earlier until", "again", "no save"])
    def test_is_none_that_left_days_unread(self, inbox, out, clock, between):
        unless = step("if", value="{{$date}}", operator="does_not_equal", compare_to="2026-03-06")
        editing.activate(self.write(unless | {"then": [self.SAVE, send()]}), SYSTEM)
        first = run()
        clock.shift(DAY)
        arrive(inbox, "NAV")
        clock.shift(DAY * (3 if between == "no save" else 2))

        given = {"later since": {"since": "today"}, "earlier until": {"until": "2026-03-02"}}
        other = run_again(first, SYSTEM) if between == "again" else run(**given.get(between, {}))
        assert (see_through(other).status, subjects(out)) == ("succeeded", [])
        clock.shift(DAY * (2 if between != "no save" else 1))

        assert (run().variables["since"], subjects(out)) == ("2026-03-02", ["NAV"])
        assert run().variables["since"] == "2026-03-07"

    def test_of_a_nested_workflow_is_its_callers(self, inbox, out, clock):
        self.write(self.SAVE, name="Inner")
        activate(INNER, send())
        run()
        arrive(inbox, "NAV")
        clock.shift(DAY)

        run()

        assert subjects(out) == ["NAV"]


def test_held_mail_that_is_dismissed_after_a_restore_is_still_loaded_once_released(
    inbox, out, clock
):
    apply(save(), READ, LOAD, SUMMARY)
    inbox.receive(attachments=nav("A"))
    halt_sending(timezone.now())
    clock.shift(60)
    run()
    hold(email := SavedEmail.objects.get(), Demand.VERIFIED)
    dismiss(needing_attention(SYSTEM), SYSTEM)

    release(email, SYSTEM)
    settle()
    dismiss(needing_attention(SYSTEM), SYSTEM)
    settle()

    assert (lines(), subjects(out), stuck()) == ("A,1.5", [], [])


def test_a_run_that_sends_nothing_after_a_restore_takes_no_new_mail(inbox, out, clock):
    steps = step("log", message="Asked"), save(subject_contains="NAV"), send()
    activate(*steps, trigger=ON_EMAIL | {"subject_contains": "Go"})
    arrive(inbox, "Go")
    clock.shift(60)
    halt_sending(timezone.now())
    editing.activate(Workflow.objects.get(), SYSTEM)
    clock.shift(60)
    settle()
    arrive(inbox, "NAV")

    assert dismiss(needing_attention(SYSTEM), SYSTEM) == 1
    settle()
    arrive(inbox, "Go")
    clock.shift(120)
    settle()

    assert subjects(out) == ["NAV"]
