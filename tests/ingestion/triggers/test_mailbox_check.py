"""One check for all the Email Received workflows of a mailbox."""

import re
from contextlib import contextmanager
from datetime import timedelta
from email.utils import format_datetime
from importlib import import_module
from unittest.mock import patch

import pytest
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from core.models import User
from ingestion.explorer.search import search
from ingestion.mailbox import address
from ingestion.mailbox.delivery import deliver
from ingestion.models import MailboxCheck, Outcome, OutcomeState
from ingestion.triggers import email_received, mailbox_check
from ingestion.triggers.screening import Screen
from monitoring.models import Reconciliation
from monitoring.reconciliation.action import RECONCILE, ReconcileSettings
from tests.support.actors import SYSTEM
from tests.support.containers import zipped
from tests.support.mail import make_email
from tests.support.proxy import BODY_FETCH
from tests.support.saving import fails_to_save, save_emails
from tests.support.workflows import activate, apply, logged, settle
from vaults.connections import move, set_filters
from vaults.vaults import save_shared_vault
from workflows.definitions import editing
from workflows.engine import scheduler
from workflows.engine.runner import execute
from workflows.models import POLL, Run, Schedule, Workflow
from workflows.runs import control

pytestmark = pytest.mark.django_db


def text(name, settings="", mailbox="ops"):
    settings = settings or f"subject_contains: {name}"
    return f"""
        name: {name}
        trigger: {{type: email_received, mailbox: {mailbox}, {settings}}}
        steps: [{{action: log, with: {{message: "{name}: {{{{subject}}}}"}}}}]
    """


def next_turn():
    """Gives the names of the workflows that were polled."""
    Schedule.objects.update(due_at=timezone.now())
    with polls() as polled:
        settle()
    return sorted(polled)


@contextmanager
def polls():
    polled, start = [], scheduler.start_poll

    def noting(name, step, workflow=None):
        polled.extend([workflow.name] if workflow else [])
        return start(name, step, workflow)

    with patch.object(scheduler, "start_poll", noting):
        yield polled


def until_quiet():
    next_turn()
    next_turn()
    assert next_turn() == []


@pytest.fixture
def ops(inbox):
    """With three workflows that are up to date, and mail that arrives now."""
    inbox.receive("Old")
    receive = inbox.receive

    def receive_now(*args, **more):
        now = timezone.now() + timedelta(seconds=1)
        return receive(*args, at=now, headers={"Date": format_datetime(now)}, **more)

    inbox.receive = receive_now
    for name in ("NAV", "Fees", "Trades"):
        activate(text(name))
    until_quiet()
    return inbox


def test_one_sign_in_and_one_download_serve_all_and_only_a_match_is_polled(ops, start_proxy):
    proxy = ops.through(start_proxy(ops.account.imap_port))
    for word in ("audit", "tax"):
        activate(text(word, f"body_contains: {word}"))
    until_quiet()
    ops.receive("Lunch")
    proxy.sent.clear()

    assert next_turn() == []
    assert len(re.findall(rb"LOGIN|AUTHENTICATE", proxy.sent)) == 1
    assert len(BODY_FETCH.findall(proxy.sent)) == 1

    ops.receive("NAV 1", body="For the audit")
    assert next_turn() == ["NAV", "audit"]
    assert sorted(logged()) == ["NAV: NAV 1", "audit: NAV 1"]
    assert next_turn() == []


def test_the_queries_for_an_email_do_not_grow_with_the_workflows_that_it_misses():
    def queries(numbers):
        for number in numbers:
            activate(text(f"Fund {number}", mailbox="workspace"))
        deliver(make_email(f"Before {numbers}"), "", "")
        until_quiet()
        with CaptureQueriesContext(connection) as made:
            deliver(make_email(f"Lunch {numbers}"), "", "")
            settle()
        return len(made)

    address.turn_on(SYSTEM)
    assert queries(range(2)) == queries(range(2, 12))


def test_mail_that_no_poll_looked_at_is_accounted_for(ops):
    ops.receive("Lunch")
    assert next_turn() == []

    lunch = search(SYSTEM, "ops", "").messages[0]
    control.run_action(RECONCILE, ReconcileSettings(mailbox="ops"), actor=SYSTEM)

    assert [(each.fate, each.reason) for each in lunch.outcomes] == [
        (OutcomeState.LEFT_OUT, "Subject contains")
    ]
    report = Reconciliation.objects.get()
    assert (report.left_out, report.unaccounted) == (2, 0)


def test_mail_that_something_else_listed_and_saved_first_is_still_found(ops):
    ops.receive("NAV 1")
    save_emails()

    assert next_turn() == ["NAV"]
    assert logged() == ["NAV: NAV 1"]


def test_so_is_mail_that_it_has_also_moved_away(ops):
    message = ops.receive("NAV 1")
    save_emails()
    ops.account.move(message, "Done")

    next_turn()

    assert logged() == ["NAV: NAV 1"]
    assert next_turn() == []


def test_each_workflow_keeps_its_own_interval(ops):
    hourly = activate(text("Hourly", "subject_contains: NAV, every: 1h"))
    until_quiet()
    ops.receive("NAV 1")

    Schedule.objects.exclude(workflow=hourly).update(due_at=timezone.now())
    settle()
    assert logged() == ["NAV: NAV 1"]

    assert next_turn() == ["Hourly"]
    assert logged() == ["NAV: NAV 1", "Hourly: NAV 1"]


def test_workflows_with_one_interval_fall_into_step(ops):
    Schedule.objects.filter(workflow__name="NAV").update(due_at=timezone.now())
    Schedule.objects.filter(workflow__name="Fees").update(
        due_at=timezone.now() + timedelta(seconds=50)
    )

    settle()

    assert len(set(Schedule.objects.values_list("due_at"))) == 1


def test_a_paused_workflow_gets_what_the_check_passed_meanwhile(ops):
    nav = Workflow.objects.get(name="NAV")
    editing.pause(nav, SYSTEM)
    ops.receive("NAV 1")
    assert next_turn() == []

    editing.activate(nav, SYSTEM)
    settle()

    assert logged() == ["NAV: NAV 1"]


def test_an_edit_and_a_connections_filter_each_bring_a_poll(ops):
    set_filters(ops.connection, {"from": ["nobody.example"]}, SYSTEM)
    until_quiet()
    ops.receive("NAV 1")
    assert next_turn() == []

    set_filters(ops.connection, {}, SYSTEM)
    assert next_turn() == ["Fees", "NAV", "Trades"]
    assert logged() == ["NAV: NAV 1"]

    apply(text("Fees", "subject_contains: Charges"))
    assert next_turn() == ["Fees"]


def test_a_poll_follows_until_an_email_that_failed_is_saved(ops):
    ops.receive("NAV 1")
    with fails_to_save():
        assert next_turn() == ["NAV"]

    assert next_turn() == ["NAV"]
    assert (logged(), next_turn()) == (["NAV: NAV 1"], [])


def test_a_poll_that_was_cancelled_is_made_up_for(ops):
    ops.receive("NAV 1")
    Schedule.objects.update(due_at=timezone.now())
    scheduler.start_due()
    execute(Run.objects.get(status="queued").pk)
    scheduler.start_due()
    control.cancel(Run.objects.get(status="queued"), SYSTEM)

    assert next_turn() == ["NAV"]
    assert logged() == ["NAV: NAV 1"]


def test_a_check_that_is_cancelled_leaves_the_turn_to_the_polls(ops):
    ops.receive("NAV 1")
    Schedule.objects.update(due_at=timezone.now())
    scheduler.start_due()
    control.cancel(Run.objects.get(status="queued"), SYSTEM)

    settle()

    assert logged() == ["NAV: NAV 1"]
    until_quiet()


def test_a_check_that_dies_before_it_commits_finds_the_mail_again(ops):
    ops.receive("NAV 1")
    with patch.object(mailbox_check, "_commit", side_effect=SystemExit), pytest.raises(SystemExit):
        next_turn()
    Run.objects.filter(status="running").update(status="queued")

    settle()

    assert logged() == ["NAV: NAV 1"]


def test_mail_that_comes_during_a_check_does_not_wait_for_the_next_turn():
    address.turn_on(SYSTEM)
    for name in ("NAV", "Fees"):
        activate(text(name, mailbox="workspace"))
    until_quiet()
    look, late = Screen.look, [make_email("NAV late")]

    def then_deliver(*args):
        found = look(*args)
        while late:
            deliver(late.pop(), "", "")
        return found

    with patch.object(Screen, "look", then_deliver):
        next_turn()

    assert logged() == ["NAV: NAV late"]


def test_a_poll_that_listed_before_the_check_does_not_count_as_up_to_date(ops):
    save, late = email_received.save, ["Late 1"]

    def then_mail_and_a_check(*args, **more):
        save(*args, **more)
        while late:
            ops.receive(late.pop())
            assert next_turn() == []

    activate(text("Late"))
    with patch.object(email_received, "save", then_mail_and_a_check):
        settle()
    next_turn()

    assert logged() == ["Late: Late 1"]


@pytest.mark.parametrize("lose", ["cursors", "uidvalidity"])
def test_a_doubtful_cursor_loses_nothing(ops, lose):
    ops.receive("NAV 1")
    if lose == "cursors":
        MailboxCheck.objects.update(cursors={})
    else:
        ops.account.reset_uidvalidity()

    next_turn()

    assert logged() == ["NAV: NAV 1"]


@pytest.mark.parametrize("listed_first", [False, True])
def test_a_restored_server_that_uses_its_uids_again_hides_no_mail(ops, listed_first):
    ops.receive("Lunch")
    ops.receive("Dinner")
    assert next_turn() == []
    ops.account.restore_to_first(1)
    ops.receive("NAV, restored")
    ops.receive("Breakfast for all")
    if listed_first:
        save_emails()

    assert next_turn() == ["NAV"]
    assert logged() == ["NAV: NAV, restored"]


def test_mail_that_is_filed_away_brings_no_polls(ops):
    lunch = ops.receive("Lunch")
    next_turn()
    ops.account.expunge(lunch)
    ops.receive("Dinner")

    assert next_turn() == []


def test_a_new_subfolder_and_the_files_inside_an_archive_are_seen(ops):
    activate(text("Below", "subject_contains: Deep, include_subfolders: true"))
    activate(text("Sheets", "file_type: xlsx"))
    until_quiet()

    ops.receive("Deep", folder="INBOX/2027")
    ops.receive("Other", attachments={"a.zip": zipped({"a.csv": b"1"})})
    assert next_turn() == ["Below"]
    ops.receive("Pack", attachments={"a.zip": zipped({"a.xlsx": b"1"})})
    assert next_turn() == ["Sheets"]

    assert logged() == ["Below: Deep", "Sheets: Pack"]


def test_only_unread_is_polled_at_each_turn(ops):
    activate(text("Unread", "only_unread: true"))
    settle()

    assert next_turn() == ["Unread"]


def test_the_check_does_not_read_for_an_author_who_has_lost_the_mailbox(ops):
    activate(text("Anns"), User.objects.create_user("ann", role="editor"))
    until_quiet()
    move(ops.connection, save_shared_vault("Board", [], SYSTEM), SYSTEM)
    next_turn()
    ops.receive("Lunch")

    assert next_turn() == ["Anns"]
    assert Workflow.objects.get(check_failing=True).name == "Anns"
    assert Outcome.objects.filter(fate=OutcomeState.LEFT_OUT).count() == 3


def test_when_the_check_fails_each_workflow_fails_and_then_recovers(ops, start_proxy):
    ops.through(start_proxy(ops.account.imap_port, drop_after=0))
    ops.receive("NAV 1")

    next_turn()
    failed = Run.objects.filter(status="failed").values_list("workflow__name", flat=True)
    assert sorted(failed) == ["Fees", "NAV", "Trades"]

    ops.through(start_proxy(ops.account.imap_port))
    next_turn()
    assert not Workflow.objects.filter(check_failing=True)
    assert logged() == ["NAV: NAV 1"]


def test_many_matches_are_polled_a_few_at_a_time(ops):
    for number in range(6):
        activate(text(f"All {number}", "subject_contains: Pack"))
    until_quiet()
    ops.receive("Pack")
    Schedule.objects.update(due_at=timezone.now())
    scheduler.start_due()
    execute(Run.objects.get(status="queued").pk)

    scheduler.start_due()
    scheduler.start_due()

    assert Run.objects.filter(trigger=POLL, status="queued").count() == scheduler.POLLS_AT_ONCE
    settle()
    assert len(logged()) == 6


def test_the_upgrade_names_the_mailbox_of_each_schedule(ops):
    Schedule.objects.update(topic="")

    import_module("ingestion.migrations.0010_checks").name_the_mailboxes(apps)

    assert set(Schedule.objects.values_list("topic", flat=True)) == {"ops"}
