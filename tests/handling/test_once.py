"""Each workflow gets each matching email and file once, whoever saved it."""

import pytest
from django.utils import timezone

from common.errors import SparkError
from core.models import User
from records.models import SavedEmail
from tests.handling.support import (
    DAY,
    LAST_YEAR,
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
from tests.support.microsoft.connecting import connect as connect_microsoft
from tests.support.saving import connect_imap, save_emails
from tests.support.workflows import settle, stuck
from vaults.models import Vault
from workflows.definitions import editing
from workflows.definitions.versions import definition_of
from workflows.engine.sweeper import prune
from workflows.handling.retrying import send_by_hand
from workflows.models import Run, Workflow
from workflows.runs.control import see_through

ON_EMAIL = {"type": "email_received", "mailbox": "ops"}
ON_FILE = {"type": "file_received", "extension": "csv"}


@pytest.fixture
def other(dovecot):
    account = dovecot.new_account()
    connect_imap(account, "other")
    return account


def poll(clock):
    clock.shift(120)
    settle()


@pytest.mark.parametrize("where", ["", "Elsewhere"])
def test_an_email_that_someone_else_saved_first_goes_on(inbox, out, where):
    activate(save(), send())
    inbox.receive("By hand")
    save_emails(data_object=where)
    inbox.receive("New")

    result = run().steps.first().result
    run()

    assert subjects(out) == ["By hand", "New"]
    counts = result["saved"], result["already_saved"], result["handed_on"]
    assert counts == ((2, 0, 0) if where else (1, 1, 1))


def test_two_workflows_that_share_a_data_object_both_get_it(inbox, out):
    for name in "AB":
        activate(save(), send(name + " {{Subject}}"), name=name)
    inbox.receive("NAV")

    for name in "ABAB":
        run(name)

    assert (subjects(out), SavedEmail.objects.count()) == (["A NAV", "B NAV"], 1)


@pytest.mark.parametrize(
    "then", ["", "the folder is renumbered", "the server moves", "the account is connected anew"]
)
def test_it_goes_on_though_whoever_saved_it_has_moved_it_away(inbox, out, start_proxy, then):
    activate(save(data_object="Mine", subject_contains="NAV"), send())
    messages = [inbox.receive("NAV", attachments=nav("A")), inbox.receive("Fees")]
    save_emails()
    for message in messages:
        inbox.account.expunge(message)
    if "renumbered" in then:
        inbox.account.reset_uidvalidity()
    elif "anew" in then:
        inbox.connection.delete()
        connect_imap(inbox.account)
    elif then:
        inbox.through(start_proxy(inbox.account.imap_port))

    assert run(dry_run=True).steps.first().result["saved"] == 1
    assert [run().error, run().error] == ["", ""]

    assert subjects(out) == ["NAV"]
    assert SavedEmail.objects.get(object__name="Mine").attachments.get().file.name == "nav.csv"


def test_saved_mail_goes_on_once_after_a_change_of_provider(inbox, out, microsoft):
    activate(save(), send())
    had, moved = make_email("Had"), make_email("Moved")
    inbox.receive(raw=had)
    run()
    inbox.receive(raw=moved), inbox.receive("Left behind")
    save_emails()
    SavedEmail.objects.update(account=microsoft.box.address.upper())  # Dovecot's is made up.
    inbox.connection.delete()
    connect_microsoft(microsoft)
    for raw in had, moved:
        microsoft.box.add(raw, timezone.now())

    assert [run().error, run().error] == ["", ""]

    assert subjects(out) == ["Had", "Left behind", "Moved"]


@pytest.mark.parametrize("elsewhere", ["account", "vault"])
def test_a_deleted_connections_mail_stays_with_its_account_and_vault(
    inbox, out, dovecot, elsewhere
):
    activate(save(), send())
    inbox.receive("NAV")
    save_emails()
    inbox.account.restore_to_first(0)
    inbox.connection.delete()
    if elsewhere == "account":
        connect_imap(dovecot.new_account())
    else:
        connect_imap(inbox.account, vault=Vault.objects.create(name="Other"))

    assert (run().error, subjects(out)) == ("", [])


def test_saved_mail_goes_on_though_a_restored_server_gave_its_id_away(inbox, out):
    activate(save(), send())
    inbox.receive("Kept"), inbox.receive("Lost")
    save_emails()
    inbox.account.restore_to_first(1)
    inbox.receive("Newer one")

    assert [run().error, run().error] == ["", ""]

    assert subjects(out) == ["Kept", "Lost", "Newer one"]


@pytest.mark.parametrize(("subfolders", "sent"), [(True, ["NAV"]), (False, [])])
def test_saved_mail_goes_on_though_its_subfolder_is_deleted(inbox, out, subfolders, sent):
    inbox.account.create_folder("NAV"), inbox.account.create_folder("NAV/Daily")
    activate(save(folder="NAV", include_subfolders=subfolders), send())
    inbox.receive("NAV", folder="NAV/Daily")
    save_emails(folder="NAV/Daily")
    with inbox.account.client() as imap:
        imap.delete_folder(next(name for *_, name in imap.list_folders() if "Daily" in name))

    assert [run().error, run().error] == ["", ""]

    assert subjects(out) == sent


def test_triggers_that_share_a_check_get_saved_mail_after_a_move(inbox, out, clock, start_proxy):
    for name in "AB":
        activate(send(name), name=name, trigger=ON_EMAIL)
    poll(clock), poll(clock)
    message = inbox.receive("NAV", at=timezone.now())
    save_emails()
    inbox.account.expunge(message)
    inbox.through(start_proxy(inbox.account.imap_port))

    poll(clock), poll(clock)

    assert subjects(out) == ["A", "B"]


def test_mail_that_has_moved_with_the_server_goes_on_once_and_is_filed(inbox, out, start_proxy):
    connect_imap(inbox.account, allow_changes=True)
    filing = step("update_emails", mailbox="ops", change="mark_as_read")
    activate(save(data_object="Mine"), filing, send())
    inbox.receive("NAV")
    save_emails()
    inbox.through(start_proxy(inbox.account.imap_port), allow_changes=True)

    assert [run().error, run().error] == ["", ""]

    assert subjects(out) == ["NAV"]
    assert [each.flags for each in inbox.account.snapshot()["INBOX"]] == [{r"\Seen"}]


def test_mail_that_was_saved_first_must_still_be_unread(inbox, out):
    activate(save(only_unread=True), send())
    inbox.account.mark_read(inbox.receive("Read"))
    inbox.receive("Unread")
    save_emails()

    run()

    assert subjects(out) == ["Unread"]


def test_a_dry_run_shows_what_would_go_on_and_claims_nothing(inbox, out):
    activate(save(), step("read_table"), send("{{Fund}}"))
    inbox.receive(attachments=nav("Alpha"))
    save_emails()

    dry = run(dry_run=True)
    run()

    assert [each["subject"] for each in dry.steps.get(path="3").result["messages"]] == ["Alpha"]
    assert subjects(out) == ["Alpha"]
    assert run(dry_run=True).steps.first().row_count == 0


def test_a_long_history_that_is_saved_already_goes_on_a_part_at_a_time(inbox, out, monkeypatch):
    monkeypatch.setattr("ingestion.actions.save_emails.EXAMINED_A_RUN", 2)
    for number in range(3):
        inbox.receive(f"NAV {number}")
    save_emails(all=True)
    activate(save(), send())

    assert [run().steps.first().row_count for _ in range(3)] == [2, 1, 0]


def test_with_skipping_off_it_is_handed_over_again(inbox, out):
    activate(save(skip_emails_already_saved=False), send())
    inbox.receive("NAV")

    run(), run()

    assert subjects(out) == ["NAV", "NAV"]


def test_the_same_email_in_two_mailboxes_reaches_a_workflow_once(inbox, other, out):
    activate(save(), send(), save(mailbox="other"), send())
    activate(send("File {{Name}}"), name="Files", trigger=ON_FILE)
    raw = make_email("NAV", attachments=nav("A"))
    inbox.receive(raw=raw)
    other.deliver(raw, timezone.now())

    run()
    settle()

    assert (subjects(out), SavedEmail.objects.count()) == (["File nav.csv", "NAV"], 2)


def test_two_steps_on_one_mailbox_each_get_it(inbox, out):
    activate(save(), send("First"), save(data_object="Second"), send("Second"))
    inbox.receive()

    run(), run()

    assert subjects(out) == ["First", "Second"]


def test_file_received_fires_once_for_an_email_in_two_data_objects(inbox, out):
    activate(send("{{Name}}"), trigger=ON_FILE)
    inbox.receive(attachments=nav("A") | nav("B", name="fees.csv"))

    for name in ("One", "Two"):
        save_emails(data_object=name)
        settle()

    assert subjects(out) == ["fees.csv", "nav.csv"]


def test_file_received_hears_of_a_second_mailbox_that_shares_a_record(inbox, other, out):
    activate(send("{{Name}}"), trigger=ON_FILE | {"mailbox": "other"})
    raw = make_email(attachments=nav("A"))
    inbox.receive(raw=raw)
    other.deliver(raw, timezone.now())

    save_emails(data_object="Both")
    settle()
    assert subjects(out) == []
    save_emails("other", data_object="Both")
    settle()
    assert subjects(out) == ["nav.csv"]


def test_a_backfill_that_gets_there_first_silences_no_trigger(inbox, out):
    activate(save(), name="Saver")
    activate(send("{{Name}}"), trigger=ON_FILE)
    inbox.receive(attachments=nav("A"))
    save_emails(all=True)

    run("Saver")
    settle()

    assert subjects(out) == ["nav.csv"]


def test_changing_a_triggers_data_object_repeats_nothing(inbox, out, clock):
    activate(send(), trigger=ON_EMAIL)
    activate(send("{{Name}}"), name="Files", trigger=ON_FILE)
    inbox.receive("NAV", at=timezone.now(), attachments=nav("A"))
    poll(clock)

    apply(send(), trigger=ON_EMAIL | {"data_object": "New"})
    poll(clock)

    assert (subjects(out), SavedEmail.objects.count()) == (["NAV", "nav.csv"], 2)


@pytest.mark.parametrize(
    "edited",
    [
        {"steps": [step("log", message="First"), save(max_emails=9), send()]},
        {"steps": [step("if", value="a", compare_to="a") | {"then": [save(), send()]}]},
        {"steps": [step("save_all_emails", mailbox="ops", data_object="New"), send()]},
        {"steps": [step("run_workflow", workflow="Inner")]},
        {"steps": [send()], "trigger": ON_EMAIL},
    ],
    ids=["moved down", "into a branch", "another action", "nested", "a trigger"],
)
def test_what_replaces_a_step_inherits_what_it_handled(inbox, out, clock, edited):
    apply(save(), send(), name="Inner")
    activate(save(), send())
    inbox.receive("Before", at=timezone.now() + DAY / 24)
    run()

    apply(*edited["steps"], trigger=edited.get("trigger", {"type": "schedule", "every": "1m"}))
    inbox.receive("After", at=timezone.now() + DAY / 24)
    poll(clock)

    assert (subjects(out), stuck()) == (["After", "Before"], [])


@pytest.mark.parametrize("has_run", [False, True])
def test_mail_that_was_waiting_is_not_lost_when_the_trigger_changes(inbox, out, clock, has_run):
    activate(save(), send())
    if has_run:
        inbox.receive("Handled", at=timezone.now())
        run()
    clock.shift(600)
    inbox.receive("Waiting", at=timezone.now())
    clock.shift(600)

    apply(send(), trigger=ON_EMAIL)
    poll(clock)

    assert subjects(out) == [*["Handled"] * has_run, "Waiting"]


def test_a_workflow_that_only_saved_has_not_used_up_todays_mail(inbox, out):
    apply(save())
    inbox.receive("NAV")
    run()

    for steps in ([save(), send()], [save()], [save(), send()]):
        apply(*steps)
        run()

    assert subjects(out) == ["NAV"]


def test_each_turn_of_a_loop_gets_the_files_that_it_chooses(inbox, out):
    turn = [save(file_name="{{Fund}}*"), send("{{Attachments}}")]
    funds = step("rows", rows=[{"Fund": "alpha"}, {"Fund": "beta"}])
    activate(funds, {"action": "for_each", "steps": turn})
    inbox.receive(attachments=nav("A", name="alpha.csv") | nav("B", name="beta.csv"))

    run(), run()

    assert subjects(out) == ["alpha.csv", "beta.csv"]


def test_a_rename_and_the_pruning_of_runs_forget_nothing(inbox, out, clock):
    activate(save(), step("log", message="{{Subject}}"))
    inbox.receive()
    workflow = Workflow.objects.get()
    run()

    renamed = definition_of(workflow).model_copy(update={"name": "Renamed"})
    editing.save_workflow(renamed, SYSTEM, workflow=workflow)
    Run.objects.update(did_work=False)
    clock.shift(8 * DAY)
    prune()

    assert (Run.objects.count(), run("Renamed").steps.first().row_count) == (0, 0)


def test_a_copy_in_a_closed_vault_is_not_handed_over(inbox, out):
    ann = User.objects.create_user("ann", role="editor")
    board = Vault.objects.create(name="Board", limited=True)
    board.members.add(User.objects.create_user("bob", role="editor"))
    connect_imap(inbox.account, vault=board)
    message = inbox.receive("Secret")
    save_emails()
    inbox.account.expunge(message)
    connect_imap(inbox.account)
    workflow = apply(save(), send())
    workflow.versions.update(author=ann)

    assert (run().status, subjects(out)) == ("succeeded", [])


class TestByHand:
    @pytest.mark.parametrize(
        ("steps", "trigger", "sent"),
        [
            ([save(**{"from": "boss.example"}), send()], {"type": "manual"}, "Forwarded"),
            ([send()], ON_EMAIL | {"from": "boss.example"}, "Forwarded"),
            ([send("{{Name}}")], ON_FILE | {"from": "boss.example"}, "nav.csv"),
        ],
    )
    def test_it_passes_the_filters_and_the_start_once(self, inbox, out, steps, trigger, sent):
        activate(*steps, trigger=trigger)
        inbox.receive("Forwarded", at=LAST_YEAR, attachments=nav("A") | {"terms.pdf": b"%PDF"})
        save_emails()
        email, workflow = SavedEmail.objects.get(), Workflow.objects.get()

        runs = [see_through(each) for each in send_by_hand(email, workflow, SYSTEM)]

        assert ([each.status for each in runs], subjects(out)) == (["succeeded"], [sent])
        with pytest.raises(SparkError, match="has had that email already"):
            send_by_hand(email, workflow, SYSTEM)

    def test_a_workflow_that_takes_no_mail_is_refused(self, inbox):
        inbox.receive()
        save_emails()

        with pytest.raises(SparkError, match="no trigger or step that takes mail"):
            send_by_hand(SavedEmail.objects.get(), apply(step("log", message="x")), SYSTEM)

    def test_a_file_that_was_run_by_hand_does_not_fire_after_a_pause(self, inbox, out):
        activate(send("{{Name}}"), trigger=ON_FILE)
        editing.pause(Workflow.objects.get(), SYSTEM)
        inbox.receive(attachments=nav("A"))
        save_emails()
        settle()

        run(file="nav.csv")
        editing.activate(Workflow.objects.get(), SYSTEM)
        settle()

        assert subjects(out) == ["nav.csv"]
