"""Save Emails in the workflow editor: the Mailbox field, the Dry run card and activation."""

from datetime import UTC, datetime

import pytest
import time_machine
from django.test import Client
from django.utils import timezone

from core.models import User, Workspace
from files.uploads import upload
from ingestion.mailbox import address
from ingestion.saving import save
from ingestion.web.pickers import received_emails
from records.models import SavedEmail
from tests.support.actors import SYSTEM
from tests.support.editor import EditorPage, sign_in, words
from tests.support.mail import make_email
from tests.support.saving import connect_imap, save_emails
from tests.support.workflows import apply, settle
from vaults.models import Vault
from workflows.definitions.versions import definition_of
from workflows.models import Workflow, midnight
from workflows.panels import Situation
from workflows.web.pickers import MATCHING

pytestmark = pytest.mark.django_db
NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)


def opened(settings="mailbox: ops", more=""):
    text = f"name: NAV\nsteps: [{{action: save_emails, with: {{{settings}}}}}]\n{more}"
    workflow = apply(text, takes_old_mail=False)
    return EditorPage(sign_in(Client()), workflow)


def folders(page):
    return page.do("suggest").form.xpath("//datalist[@data-slow]/option/@value")


def saved_start():
    workflow = Workflow.objects.get()
    return workflow.start_at if workflow.start_at.year > 1 else None


def test_the_workspace_comes_first_then_each_shared_vault(inbox):
    address.turn_on(SYSTEM)
    connect_imap(
        inbox.account, "board", vault=Vault.objects.create(name="Board"), user="b@x.example"
    )

    assert opened().options("with.mailbox") == [
        ("This workspace", f"Mailbox · {address.address_of(address.workspace_mailbox())}", True),
        ("Board", "IMAP · b@x.example", True),
        ("Shared", f"IMAP · {inbox.account.user}", True),
    ]


def test_an_empty_list_points_to_the_vaults_and_the_card_asks_for_a_mailbox():
    page = opened("")
    assert "Connect one in the shared vaults" in page.text()
    assert page.do("dry_run").text("dry-run-notes") == "Pick a mailbox to see what would be saved."
    assert page.text("answer") == ""


def test_the_mailbox_while_off_says_so():
    assert opened("mailbox: workspace").options("with.mailbox") == [
        ("This workspace", "Mailbox (off)", False)
    ]


@pytest.mark.parametrize("personal", [True, False])
def test_a_closed_mailbox_stays_chosen_and_reveals_nothing(inbox, personal):
    owner = User.objects.create_user("bob") if personal else None
    connect_imap(inbox.account, vault=Vault.objects.create(name="Board", owner=owner, limited=True))
    inbox.receive("Payslip", folder="Salaries")
    page = opened()

    group = "Not in a shared vault" if personal else "In a vault that is closed to you"
    assert page.options("with.mailbox") == [(group, "ops", False)]
    for command in ("suggest", "dry_run", "try_all", "prepare_activation", "save"):
        shown = page.do(command).answered().text() + page.reply.text + page.toast
        assert not any(
            each in shown for each in (inbox.account.user, "Salaries", "Payslip", "Board")
        )
    assert definition_of(Workflow.objects.get()).steps[0].settings == {"mailbox": "ops"}


def test_the_workspaces_address_is_as_closed_as_its_vault():
    address.turn_on(SYSTEM)
    Vault.objects.filter(pk=Vault.default().pk).update(limited=True)
    assert address.workspace_mailbox().local_part not in opened("mailbox: workspace").reply.text


def test_folder_offers_the_real_folders_only_when_asked(inbox):
    inbox.account.create_folder("Funds/NAV")
    page = opened()
    assert "Funds/NAV" not in page.reply.text
    assert folders(page)[0] == "INBOX"
    assert "Funds/NAV" in folders(page)


def test_the_card_shows_what_the_unsaved_settings_would_save(inbox):
    inbox.receive("NAV Friday")
    save_emails(data_object="Funds")
    inbox.receive("NAV <b>Monday</b>", attachments={"nav.csv": b"1"})
    inbox.receive("NAV Tuesday")

    page = opened().do("dry_run", {"with.data_object": "Funds"}).answered()
    assert page.text("answer").startswith("Funds 2 to save · 1 already saved. Nothing was saved.")
    rows = [[*map(words, row)] for row in page.form.xpath("//*[@id='answer']//tr")]
    assert rows[0] == ["Subject", "From", "Received", "Attachments"]
    assert [row[::3] for row in rows[1:]] == [["NAV Tuesday", ""], ["NAV <b>Monday</b>", "nav.csv"]]
    assert SavedEmail.objects.count() == 1


def test_the_card_shows_what_goes_on_though_it_was_saved_before(inbox):
    page = opened()
    inbox.receive("Years old")
    inbox.receive("By hand", at=timezone.now())
    save_emails()

    answer = page.do("dry_run").answered().text("answer")

    assert "0 to save · 2 already saved (1 would go on)." in answer
    assert ("By hand" in answer, "Years old" in answer) == (True, False)


def test_the_card_notes_the_cap_the_new_object_and_what_it_left_out(inbox):
    inbox.receive()
    inbox.receive()
    page = opened('mailbox: ops, max_emails: 1, from: "{{who}}"', "variables: [{name: who}]")
    page.do("dry_run").answered()

    assert page.text("dry-run-notes") == "Left out, because it comes from a variable: From."
    assert "More match than one run takes" in page.text("answer")
    assert "The first run will make the data object" in page.text("answer")


def test_the_card_has_states_for_nothing_a_fault_and_the_minute(inbox, monkeypatch):
    page = opened()
    assert "Nothing to save" in page.do("dry_run").answered().text("answer")
    assert "no folder 'X'" in page.do("dry_run", {"with.folder": "X"}).answered().text("answer")

    monkeypatch.setattr(save, "DRY_RUN_SECONDS", 0)
    answer = page.do("dry_run").answered().text("answer")
    assert "stopped after a minute" in answer
    assert "Nothing to save" not in answer


@pytest.mark.parametrize(
    ("answer", "subjects"),
    [
        ({}, {"New"}),
        ({"start": "day", "day": "2026-03-01"}, {"New", "Old"}),
        ({"start": "all"}, {"New", "Old", "Ancient"}),
    ],
)
@time_machine.travel(NOON)
def test_activation_tells_of_older_mail_and_starts_where_asked(inbox, answer, subjects):
    inbox.receive("Old")
    inbox.receive("Ancient", at=timezone.now().replace(year=2020))
    inbox.receive("New", at=timezone.now())
    page = opened().do("prepare_activation").answered()
    assert "holds matching mail from before today" in page.text()
    assert f"{len(subjects)} to save" in page.do("dry_run", answer).answered().text("answer")

    page.do("activate").do("prepare_run")
    settle()
    assert {email.subject for email in SavedEmail.objects.all()} == subjects


def test_with_no_older_mail_activation_still_starts_today(inbox):
    inbox.receive("Old, and no match")
    page = opened("mailbox: ops, subject_contains: NAV").do("prepare_activation").answered()
    assert "No older mail" in page.text()
    page.do("activate")
    assert (Workflow.objects.get().state, saved_start()) == ("active", midnight())


@pytest.mark.parametrize(("password", "folder"), [("wrong", "INBOX"), (None, "{{where}}")])
@time_machine.travel(NOON)
def test_when_the_mailbox_cannot_be_asked_the_start_is_still_today(inbox, password, folder):
    connect_imap(inbox.account, password=password)
    page = opened(f'mailbox: ops, folder: "{folder}"', "variables: [{name: where, default: A}]")
    page.do("prepare_activation").answered()
    assert "could not tell" in page.text()
    page.do("activate")
    assert saved_start() == datetime(2026, 6, 1, tzinfo=UTC)


def test_activating_again_skips_nothing_that_came_during_the_pause(inbox):
    inbox.receive()
    page = opened().do("prepare_activation").do("activate", {"start": "all"}).do("pause")
    assert "Where should it start" not in page.do("prepare_activation").text()
    page.do("activate")
    assert (Workflow.objects.get().state, saved_start()) == ("active", None)


def test_a_step_is_tried_on_the_latest_file_that_matches_the_trigger(client):
    workflow = apply("""
        name: Load
        trigger: {type: file_received, extension: csv}
        steps: [{action: log, with: {message: "Got {{file}}"}}]
    """)
    page = EditorPage(sign_in(client), workflow)
    assert "none to pick yet" in page.do("dry_run").text("answer")

    for name in ("old.csv", "nav.csv", "note.txt"):
        upload(name, b"1", Vault.default(), SYSTEM)
    assert "Got nav.csv" in page.do("select:1").do("dry_run").answered().text("answer")


def test_mail_that_does_not_match_the_trigger_is_run_on_only_if_it_is_picked(client, inbox):
    inbox.receive("Fees")
    save_emails()
    workflow = apply("""
        name: Watch
        trigger: {type: email_received, mailbox: ops, subject_contains: nav}
        steps: [{action: log, with: {message: "Got {{subject}}"}}]
    """)
    page = EditorPage(sign_in(client), workflow).do("prepare_run")
    assert "None of the latest matches the trigger" in page.text()

    assert "so pick one" in page.do("dry_run").text("answer")
    page.do("run")
    assert not workflow.runs.exists()

    picked = {"given.email": str(SavedEmail.objects.get().pk)}
    assert "Got Fees" in page.do("dry_run", picked).answered().text("answer")


def test_a_step_is_tried_on_the_mail_and_files_that_the_trigger_takes(client, inbox, dovecot):
    report = {"nav.csv": b"Fund,NAV\nA,1\n"}
    inbox.receive("Wanted", attachments={"fees.csv": b"Fund,Fee\nA,2\nB,3\n"} | report)
    inbox.receive("Other file", attachments={"fees.csv": b"Fund,Fee\nA,2\n"})
    inbox.receive("Other folder", attachments=report, folder="Old")
    connect_imap(sales := dovecot.new_account(), "sales")
    sales.deliver(make_email("Other mailbox", attachments=report))
    for place in {}, {"folder": "Old"}, {"mailbox": "sales"}:
        save_emails(**place)
    workflow = apply("""
        name: Watch
        trigger: {type: email_received, mailbox: ops, file_name: nav*}
        steps: [{action: log, with: {message: "Got {{subject}} with {{Attachments}}."}}]
    """)

    page = EditorPage(sign_in(client), workflow, step="1").do("dry_run").answered()

    assert "Got Wanted with nav.csv." in page.text("answer")
    assert SavedEmail.objects.count() == 4
    offered = received_emails(Situation(SYSTEM, workflow, workflow.version.parsed.trigger))
    assert [each.label.split(" · ")[0] for each in offered if each.group == MATCHING] == ["Wanted"]


def test_a_dry_run_says_when_all_the_mail_has_been_handled(client, inbox):
    inbox.receive("NAV")
    workflow = apply("""
        name: Load
        steps: [{action: save_emails, with: {mailbox: ops}}, {action: log, with: {message: Hi}}]
    """)
    page = EditorPage(sign_in(client), workflow, step="2")
    assert "no new mail" not in page.do("dry_run").answered().text("answer")
    page.do("run")
    settle()

    page = EditorPage(client, workflow, step="2").do("dry_run").answered()

    assert "Save Emails has no new mail to try this on" in page.text("answer")


def test_email_received_is_tried_on_mail_and_its_steps_on_a_saved_email(client, inbox):
    inbox.receive("NAV")
    inbox.receive("Fees")
    workflow = apply("""
        name: Watch
        trigger: {type: email_received, mailbox: ops, subject_contains: nav}
        steps: [{action: log, with: {message: "Got {{subject}}"}}]
    """)
    page = EditorPage(sign_in(client), workflow, step="trigger")
    assert "1 to save" in page.do("dry_run").answered().text("answer")

    save_emails()
    assert "Got NAV" in page.do("select:1").do("dry_run").answered().text("answer")


@pytest.mark.parametrize(
    ("zone", "now", "start"),
    [
        ("Asia/Tokyo", "2026-03-03T14:00+09:00", "2026-03-02T15:00Z"),
        ("Asia/Tokyo", "2026-03-03T08:00+09:00", "2026-03-02T15:00Z"),
        ("UTC", "2026-03-03T14:00+00:00", "2026-03-03T00:00Z"),
        ("America/Los_Angeles", "2026-03-03T20:00-08:00", "2026-03-03T08:00Z"),
    ],
)
@pytest.mark.parametrize("answer", [{}, {"start": "day", "day": "2026-03-03"}])
def test_the_start_takes_in_the_workspaces_whole_day(inbox, monkeypatch, zone, now, start, answer):
    Workspace.objects.filter(pk=Workspace.current().pk).update(time_zone=zone)
    monkeypatch.setattr(timezone, "now", lambda: datetime.fromisoformat(now).astimezone(UTC))
    page = opened().do("prepare_activation")
    assert "Today, 3 Mar 2026" in page.text()
    page.do("activate", answer)
    assert saved_start() == datetime.fromisoformat(start)
