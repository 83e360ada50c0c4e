"""Old mail is not handled by surprise: not on activation, after an edit, or after a restore."""

from email.utils import format_datetime

import pytest
from django.utils import timezone

from common.errors import SparkError
from files.uploads import upload
from records.models import SavedEmail
from tables.models import Load
from tests.handling.support import (
    DAY,
    LAST_YEAR,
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
from tests.support.actors import SYSTEM
from tests.support.mail import make_email
from tests.support.saving import MONDAY, connect_imap, save_emails
from tests.support.workflows import retry_all, settle, stuck
from tests.tables.loading.support import lines
from upkeep.backup.after_restore import halt_sending
from vaults.models import Vault
from workflows.definitions import editing
from workflows.handling.attention import dismiss, needing_attention
from workflows.handling.bulk import dismiss_each
from workflows.models import Workflow, midnight
from workflows.runs.control import see_through


def causes():
    return [each.cause for each in needing_attention(SYSTEM)]


@pytest.fixture
def old_and_new(inbox):
    inbox.receive("Old", at=LAST_YEAR, attachments=nav("A", name="old.csv"))
    inbox.receive("New", attachments=nav("B", name="new.csv"))


@pytest.mark.parametrize("action", ["save_emails", "save_all_emails"])
def test_with_no_start_old_mail_is_saved_and_goes_no_further(old_and_new, out, clock, action):
    activate(send("{{Name}}"), name="Files", trigger={"type": "file_received"})
    loud = {"trigger_workflows": True} if action == "save_all_emails" else {}
    warnings = activate(step(action, mailbox="ops", **loud), send())

    clock.shift(3700)
    settle()

    assert "reaches no later step and sets off no trigger" in " ".join(warnings)
    assert (subjects(out), SavedEmail.objects.count(), stuck()) == (["New", "new.csv"], 2, [])


def test_a_start_that_is_given_leaves_old_mail_out_whatever_is_applied(old_and_new, out):
    activate(save(), send(), start="today")
    apply(save(), send())
    apply(save(max_emails=50), send())

    run()

    assert (subjects(out), SavedEmail.objects.count()) == (["New"], 1)


@pytest.mark.parametrize(
    ("first", "start"),
    [(save(), "beginning"), (save(), "2025-01-01"), (save(received_from="2025-01-01"), None)],
)
def test_old_mail_is_handled_when_that_is_asked_for(old_and_new, out, first, start):
    activate(first, send(), start=start)
    save_emails()

    run()

    assert subjects(out) == ["New", "Old"]


@pytest.mark.parametrize("elsewhere", [False, True])
def test_mail_that_the_start_left_out_does_not_go_on_after_a_migration(
    inbox, out, dovecot, elsewhere
):
    old = make_email("Old", headers={"Date": format_datetime(LAST_YEAR)})
    message = inbox.receive(raw=old, at=LAST_YEAR)
    activate(save(), send(), start="today")
    run()
    account = dovecot.new_account() if elsewhere else inbox.account
    inbox.account.expunge(message)
    connect_imap(account)

    for raw in (old, make_email("New")):
        account.deliver(raw, timezone.now())
    run()

    assert (subjects(out), stuck()) == (["New"], ["Old"])


def stamped(subject, relayed=None, dated=None, **more):
    received = relayed and f"from a by b; {format_datetime(relayed)}"
    headers = {"Received": received, "Date": dated and format_datetime(dated)}
    return make_email(subject, headers=headers | more)


@pytest.mark.parametrize("age", [365 * DAY, DAY / 2], ids=["last year", "last night"])
@pytest.mark.parametrize("told_by", ["relayed", "dated"])
def test_nor_does_it_when_the_new_server_has_rebuilt_it(inbox, out, dovecot, age, told_by):
    sent = midnight() - age
    old = stamped("Old", **{told_by: sent})
    inbox.receive(raw=old, at=sent)
    activate(save(), send(), start="today")
    run()
    account = dovecot.new_account()
    connect_imap(account)

    account.deliver(b"X-Migrated-By: A tool\r\n" + old, timezone.now())
    run()

    assert (subjects(out), stuck()) == ([], ["Old"])


def test_nor_when_its_old_server_was_never_read(inbox, out):
    activate(save(), send())
    anew = f"Received: by new; {format_datetime(timezone.now())}\r\n".encode()
    inbox.receive(raw=anew + stamped("Old", LAST_YEAR), at=timezone.now())

    run()

    assert (subjects(out), stuck()) == ([], ["Old"])


@pytest.mark.parametrize("how", [{"mode": "upsert", "key": ["Fund"]}, {"mode": "replace"}])
def test_a_migrated_report_does_not_supersede_its_correction(inbox, how):
    activate(save(), READ, step("save_rows", data_object="NAV", **how), start="today")
    inbox.receive("Correction", at=timezone.now(), attachments={"b.csv": b"Fund,NAV\nA,2\n"})
    run()
    relayed = {"Received": f"by b; {format_datetime(LAST_YEAR)}"}
    files = {"a.csv": b"Fund,NAV\nA,1\n"}
    inbox.receive("Original", at=timezone.now(), attachments=files, headers=relayed)
    run()
    assert stuck() == ["Original"]

    retry_all()
    settle()

    assert (lines(), stuck(), Load.objects.count()) == ("A,2", [], 2)


def test_a_steps_own_first_day_keeps_migrated_mail_out_too(inbox, out):
    """The first release wrote a start into the step."""
    activate(save(received_from=str(MONDAY.date())), send())
    inbox.receive(raw=stamped("Old", LAST_YEAR), at=timezone.now())
    inbox.receive(raw=stamped("New", MONDAY), at=timezone.now())

    run()

    assert (subjects(out), stuck()) == (["New"], ["Old"])


@pytest.mark.parametrize(
    ("first", "then", "stands"),
    [([20], [40], "A,1"), ([40], [20], "A,2"), ([1], [1, 300], "A,2")],
    ids=["copied out of order", "copied in order", "a sender's clock is slow"],
)
def test_mail_since_the_start_ranks_by_when_it_was_delivered(inbox, first, then, stands):
    activate(save(), READ, step("save_rows", data_object="NAV", mode="replace"), start="beginning")
    now = timezone.now()
    for number, minutes_ago in enumerate((first, then), 1):
        times = (format_datetime(now - each * DAY / 1440) for each in minutes_ago)
        stamps = "".join(f"Received: by b; {each}\r\n" for each in times)
        raw = make_email(attachments={"a.csv": f"Fund,NAV\nA,{number}\n".encode()})
        inbox.receive(raw=stamps.encode() + raw, at=now)
        run()

    assert (lines(), stuck()) == (stands, [])


def test_nor_do_its_files_start_another_workflow(inbox, out):
    activate(save(), start="today")
    activate(send("{{Name}}"), name="Files", trigger={"type": "file_received"})
    for subject, relayed in (("old", LAST_YEAR), ("new", timezone.now())):
        headers = {"Received": f"by b; {format_datetime(relayed)}"}
        inbox.receive(attachments=nav(name=f"{subject}.csv"), headers=headers, at=timezone.now())

    run()
    settle()

    assert subjects(out) == ["new.csv"]


def test_new_mail_with_an_old_date_is_not_taken_for_migrated_mail(inbox, out):
    old = inbox.receive("Old", at=LAST_YEAR)
    activate(save(), send(), start="today")
    run()
    inbox.account.expunge(old)
    now, start, minute = timezone.now(), midnight(), DAY / 1440

    inbox.receive(raw=stamped("Wrong clock", now, LAST_YEAR), at=now)
    inbox.receive(raw=stamped("On its way", start - minute), at=start + minute)
    again = {"Resent-Date": format_datetime(now)}
    inbox.receive(raw=stamped("Redirected", LAST_YEAR, LAST_YEAR, **again), at=now)
    run()

    assert (subjects(out), stuck()) == (["On its way", "Redirected", "Wrong clock"], [])


def test_a_draft_starts_on_the_day_it_was_made_and_activation_moves_that(inbox, out, clock):
    apply(save(), send())
    inbox.receive("Old", at=LAST_YEAR)
    inbox.receive("Monday")
    clock.shift(DAY)
    run()
    inbox.receive("Tuesday", at=timezone.now())
    clock.shift(DAY)
    inbox.receive("Wednesday", at=timezone.now())

    activate(save(), send())
    run()

    assert subjects(out) == ["Monday", "Wednesday"]


def test_save_all_emails_by_hand_takes_the_history(old_and_new, out):
    apply(step("save_all_emails", mailbox="ops"), send())

    run()

    assert subjects(out) == ["New", "Old"]


class TestWidening:
    @pytest.fixture(params=["step", "trigger", "nested", "connection"])
    def widen(self, request, inbox, out, clock):
        """A workflow that has taken NAVs since Monday. On Wednesday it is to take all mail."""

        def filtered(**filters):
            if request.param == "trigger":
                return activate(
                    send(), trigger={"type": "email_received", "mailbox": "ops"} | filters
                )
            if request.param == "nested":
                apply(save(**filters), send(), name="Inner")
                return activate(step("run_workflow", workflow="Inner"))
            if request.param == "connection":
                inbox.connection.filters, filters = filters, {}
                inbox.connection.save()
            return activate(save(**filters), send())

        filtered(subject_contains="NAV")
        clock.shift(60)
        for subject in ("NAV Monday", "Fees Monday", "Cash Monday"):
            inbox.receive(subject, at=timezone.now())
        clock.shift(3700)
        settle()
        clock.shift(DAY)
        inbox.receive("NAV Tuesday", at=timezone.now())
        clock.shift(DAY)
        inbox.receive("Fees Wednesday", at=timezone.now())
        filtered()
        settle()

    def test_older_mail_that_now_matches_waits_for_a_decision(self, widen, out):
        assert subjects(out) == ["Fees Wednesday", "NAV Monday", "NAV Tuesday"]
        assert (stuck(), causes()) == (["Cash Monday", "Fees Monday"], ["edit", "edit"])

    def test_the_decision_is_carried_out_once(self, widen, out, clock):
        dismiss(needing_attention(SYSTEM).filter(email__subject="Cash Monday"), SYSTEM)
        retry_all()
        clock.shift(3700)
        settle()

        assert subjects(out) == ["Fees Monday", "Fees Wednesday", "NAV Monday", "NAV Tuesday"]
        assert stuck() == []


def test_widening_file_received_offers_the_files_that_it_passed_over(out, clock):
    def taking(name):
        activate(send("{{Name}}"), trigger={"type": "file_received", "name": name})
        settle()

    taking("nav*")
    for day in ("monday", "tuesday"):
        clock.shift(DAY * (day == "tuesday"))
        for name in ("nav", "fees"):
            upload(f"{name}-{day}.csv", b"1", Vault.default(), SYSTEM)
        settle()

    taking("*")

    assert subjects(out) == ["fees-tuesday.csv", "nav-monday.csv", "nav-tuesday.csv"]
    assert (stuck(), causes()) == (["fees-monday.csv"], ["edit"])
    retry_all()
    taking("*.csv")
    assert (len(out.received), stuck()) == (4, [])


def test_an_earlier_date_in_the_step_offers_the_old_mail(old_and_new, out):
    activate(save(), send())
    run()

    apply(save(received_from="2025-01-01"), send())

    assert (run().steps.first().result["undecided"], subjects(out), stuck()) == (
        1,
        ["New"],
        ["Old"],
    )


def test_a_save_that_is_added_later_does_not_answer_old_mail_by_itself(inbox, out, clock):
    activate(save(), send())
    inbox.receive("Monday")
    run()
    clock.shift(DAY)

    apply(save(), send(), save(data_object="Second"), send("Again", to="bob@fund.example"))
    run()

    assert (subjects(out), stuck()) == (["Monday"], ["Monday"])


def test_an_edit_leaves_nothing_to_decide_in_a_workflow_that_only_saves(inbox, clock):
    activate(save(subject_contains="NAV"))
    inbox.receive("Fees")
    run()
    clock.shift(DAY)

    apply(save())

    assert (run().steps.get().result["saved"], stuck()) == (1, [])


class TestAfterARestore:
    @pytest.fixture
    def restored(self, inbox, out, clock):
        activate(save(), send())
        activate(save(), step("log", message="{{Subject}}"), name="Quiet")
        inbox.receive("Before the backup")
        run()
        made_at = timezone.now()
        clock.shift(3 * DAY)
        inbox.receive("Unsaved for days", at=MONDAY + DAY / 12)
        inbox.receive("Since the backup", at=made_at + DAY)
        halt_sending(made_at)
        clock.shift(60)
        editing.activate(Workflow.objects.get(name="Flow"), SYSTEM)

    def test_what_may_have_been_sent_waits_and_later_mail_does_not(self, restored, inbox, out):
        inbox.receive("Afterwards", at=timezone.now(), headers={"Date": None})

        assert (run().status, run("Quiet").steps.first().row_count) == ("succeeded", 4)

        assert subjects(out) == ["Afterwards", "Before the backup"]
        assert (stuck(), causes()) == (["Since the backup", "Unsaved for days"], ["restore"] * 2)
        retry_all()
        assert (len(out.received), stuck()) == (4, [])

    def test_saving_it_by_hand_first_drops_nothing(self, restored):
        save_emails()
        run()

        assert stuck() == ["Since the backup", "Unsaved for days"]

    def test_mail_of_that_time_which_is_sent_again_waits_too(self, restored, inbox):
        raw = make_email("Sent again", headers={"Date": "Tue, 03 Mar 2026 09:00:00 +0000"})
        inbox.receive(raw=raw, at=timezone.now())

        run()

        assert "Sent again" in stuck()


@pytest.mark.parametrize("in_the_backup", [[], [save()], [save(), READ, LOAD, SUMMARY]])
def test_mail_that_is_dismissed_after_a_restore_is_loaded_and_not_sent_for(
    inbox, out, clock, in_the_backup
):
    if in_the_backup:
        activate(*in_the_backup)
    inbox.receive("NAV", attachments=nav("A"))
    halt_sending(timezone.now())
    clock.shift(60)
    activate(save(), READ, LOAD, SUMMARY)
    run()
    assert causes() == ["restore"]

    (redo,) = dismiss_each(needing_attention(SYSTEM), SYSTEM).runs

    assert (see_through(redo).status, lines()) == ("succeeded", "A,1.5")
    assert (subjects(out), stuck()) == ([], [])


def test_what_needed_attention_in_the_backup_says_that_it_may_have_been_retried(inbox, out, mended):
    activate(save(), step("fail", message="It is down."), send())
    inbox.receive()
    run()

    halt_sending(timezone.now())

    assert needing_attention(SYSTEM).get().reason.startswith("It is down. SPARK was restored")


def test_a_nested_workflow_cannot_be_broken_under_an_active_caller():
    apply(save(), name="Inner")
    apply(step("run_workflow", workflow="Inner"), name="Middle")
    activate(step("run_workflow", workflow="Middle"))

    with pytest.raises(SparkError, match=r"Flow is active and runs Inner.*no mailbox named"):
        apply(save(mailbox="gone"), name="Inner")

    assert run().status == "succeeded"
    editing.pause(Workflow.objects.get(name="Flow"), SYSTEM)
    assert apply(save(mailbox="gone"), name="Inner").version.number == 2


def test_file_received_says_when_nothing_saves_its_mailbox(client, editor):
    def warnings():
        trigger = {"type": "file_received", "mailbox": "ops"}
        return " ".join(activate(step("log", message="x"), trigger=trigger))

    assert "Nothing saves the mailbox ops" in warnings()
    activate(save(), name="Saver")
    assert "Nothing saves" not in warnings() + client.get("/").text

    editing.pause(Workflow.objects.get(name="Saver"), SYSTEM)
    assert "Flow gets no files" in client.get("/").text
