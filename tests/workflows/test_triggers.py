from datetime import timedelta

import pytest
from django.utils import timezone

from core.models import User
from files.labels import create_label, put_labels
from files.models import File
from files.uploads import upload
from ingestion.mailbox import address
from ingestion.mailbox.delivery import deliver
from ingestion.mailbox.setup import create_workflow
from tests.support.actors import SYSTEM
from tests.support.mail import make_email
from tests.support.saving import connect_imap, records, save_emails
from tests.support.workflows import activate, apply, logged, settle
from vaults.models import Vault
from vaults.vaults import save_shared_vault
from workflows import triggers
from workflows.definitions import activation, editing
from workflows.definitions.versions import definition_of
from workflows.engine.sweeper import prune
from workflows.models import Run, Schedule
from workflows.runs.control import see_through
from workflows.runs.starting import start_by_hand

pytestmark = pytest.mark.django_db
CSV = {"nav.csv": b"1"}


def on_file(settings="", message="{{file}}"):
    return f"""
        name: On file
        trigger: {{type: file_received, {settings}}}
        steps: [{{action: log, with: {{message: "{message}"}}}}]
    """


def make_due():
    Schedule.objects.update(due_at=timezone.now())
    settle()


class TestFileReceived:
    @pytest.mark.parametrize(
        ("given", "expected"),
        [
            ("", ["nav.csv", "pack.PDF", "upload.csv"]),
            ("name: 'NAV*, pack.*'", ["nav.csv", "pack.PDF"]),
            ("extension: pdf", ["pack.PDF"]),
            ("label: Audit", ["upload.csv"]),
            ("mailbox: ops, extension: csv", ["nav.csv"]),
            ("from: contoso.example", ["pack.PDF"]),
            ("subject_contains: daily", ["nav.csv"]),
        ],
    )
    def test_it_matches_attachments_and_uploads(self, inbox, given, expected):
        audit = create_label("Audit", SYSTEM)
        activate(on_file(given))
        inbox.receive("Daily NAV", attachments=CSV)
        inbox.receive("Pack", sender="a@contoso.example", attachments={"pack.PDF": b"2"})

        save_emails()
        upload("upload.csv", b"3", Vault.default(), SYSTEM, [audit])
        settle()

        assert sorted(logged()) == expected

    def test_the_run_gets_the_emails_sender_subject_and_arrival(self, inbox):
        activate(on_file(message="{{from_address}} {{subject}} {{received}}"))
        inbox.receive(attachments=CSV)

        save_emails()
        settle()

        assert logged() == ["nav@fabrikam.example NAV 2026-03-02T06:01:00+00:00"]

    def test_a_later_label_fires_it_once_even_after_pruning_or_saving_anew(self, inbox):
        create_label("NAV", SYSTEM)
        activate(on_file("label: NAV"))
        inbox.receive(attachments=CSV)
        save_emails()
        settle()
        assert logged() == []

        save_emails(labels=["NAV"])
        settle()
        assert logged() == ["nav.csv"]

        Run.objects.update(finished_at=timezone.now() - timedelta(days=30))
        prune()
        save_emails(labels=["NAV"], skip_already_saved=False)
        put_labels(list(File.objects.values_list("pk", flat=True)), [create_label("Other", SYSTEM)])
        settle()
        assert logged() == []

    def test_backfills_and_earlier_files_fire_it_only_by_hand(self, inbox):
        label = create_label("NAV", SYSTEM)
        early = upload("early.csv", b"1", Vault.default(), SYSTEM)
        workflow = activate(on_file("label: NAV"))
        inbox.receive(attachments=CSV)

        save_emails(all=True, labels=["NAV"])
        put_labels([early.pk], [label])
        settle()
        see_through(start_by_hand(workflow, {"file": str(early.pk)}, SYSTEM))

        assert logged() == ["early.csv"]

    def test_files_wait_while_it_is_paused_and_then_meet_the_new_version(self):
        workflow = activate(on_file())
        editing.pause(workflow, SYSTEM)
        upload("nav.csv", b"1", Vault.default(), SYSTEM)
        settle()
        apply(on_file(message="mended {{file}}"))
        assert logged() == []

        editing.activate(workflow, SYSTEM)
        settle()

        assert logged() == ["mended nav.csv"]

    def test_it_is_not_triggered_by_what_it_or_its_chain_produced(self, inbox):
        saves = """
            name: On {0}
            trigger: {{type: file_received, extension: [{0}]}}
            steps: [{{action: save_emails, with: {{mailbox: ops, file_type: {1}}}}}]
        """
        activate(saves.format("csv", "pdf"))
        activate(saves.format("pdf", "csv"))
        inbox.receive(attachments={"a.pdf": b"1", "b.csv": b"2"})

        upload("first.csv", b"0", Vault.default(), SYSTEM)
        settle()

        assert [run.name for run in Run.objects.order_by("pk")] == ["On csv", "On pdf"]
        assert File.objects.count() == 3

    def test_files_of_a_vault_that_its_author_cannot_see_do_not_fire_it(self):
        activate(on_file(), User.objects.create_user("ann", role="editor"))

        upload("minutes.pdf", b"1", save_shared_vault("Board", [], SYSTEM), SYSTEM)
        settle()

        assert logged() == []

    def test_a_copy_in_another_vault_does_not_use_up_the_event(self, inbox):
        activate(on_file(), User.objects.create_user("ann", role="editor"))
        connect_imap(inbox.account, "board", vault=save_shared_vault("Board", [], SYSTEM))
        inbox.receive(attachments=CSV)

        save_emails("board")
        save_emails("ops")
        settle()

        assert logged() == ["nav.csv"]


class TestEmailReceived:
    TEXT = """
        name: On mail
        trigger: {type: email_received, mailbox: MAILBOX, subject_contains: NAV}
        steps: [{action: log, with: {message: "{{subject}}: {{Attachments}}"}}]
    """

    def test_each_new_match_is_saved_and_run_once_whoever_saved_it_first(self, inbox):
        inbox.receive("NAV before activation")
        activate(self.TEXT.replace("MAILBOX", "ops"))
        soon = timezone.now() + timedelta(seconds=1)
        inbox.receive("NAV taken", at=soon, attachments=CSV)
        save_emails(max_emails=1)
        inbox.receive("NAV new", at=soon + timedelta(seconds=1))
        inbox.receive("Lunch", at=soon)

        make_due()
        inbox.account.reset_uidvalidity()
        make_due()

        assert logged() == ["NAV taken: nav.csv", "NAV new: "]
        assert len(records()) == 2
        assert Run.objects.filter(trigger="poll").count() == 1

    def test_the_mailbox_needs_no_polling_and_mail_waits_out_a_pause(self):
        address.turn_on(SYSTEM)
        workflow = activate(self.TEXT.replace("MAILBOX", "workspace"))
        settle()

        deliver(make_email("NAV 1"), "", "")
        settle()
        editing.pause(workflow, SYSTEM)
        deliver(make_email("NAV 2"), "", "")
        settle()
        assert logged() == ["NAV 1: "]

        editing.activate(workflow, SYSTEM)
        settle()
        assert logged() == ["NAV 1: ", "NAV 2: "]


class TestSchedule:
    TEXT = """
        name: Poll
        trigger: {type: schedule, schedules: [{every: 1h}, {cron: "0 7 * * *"}]}
        steps: [{action: save_emails, with: {mailbox: ops, max_emails: 2, SETTINGS}}]
    """

    @pytest.mark.parametrize(
        ("given", "runs", "saved"), [("", 3, 6), ("skip_emails_already_saved: false", 1, 2)]
    )
    def test_it_catches_up_with_mail_since_activation(self, inbox, given, runs, saved):
        activate(self.TEXT.replace("SETTINGS", given))
        for number in range(5):
            inbox.receive("old")
            inbox.receive("new", at=timezone.now() + timedelta(seconds=number + 1))

        make_due()

        assert (Run.objects.count(), len(records())) == (runs, saved)

    def test_the_mailboxs_workflow_can_be_active_before_it_has_a_schedule(self):
        address.turn_on(SYSTEM)
        workflow = create_workflow(SYSTEM)
        assert (workflow.name, workflow.state) == ("Save emails sent to the Mailbox", "draft")

        editing.activate(workflow, SYSTEM)

        assert "needs a schedule" in activation.what_it_lacks(definition_of(workflow))


class TestWebhook:
    TEXT = """
        name: Hook
        trigger: webhook
        variables: [{name: amount, type: number}, {name: note, default: none}]
        steps: [{action: log, with: {message: "{{amount}} {{note}}"}}]
    """

    def post(self, client, workflow, body, **headers):
        url = triggers.address_of(workflow, SYSTEM)
        return client.post(url, body, "application/json", headers=headers)

    def test_the_body_fills_the_variables_and_a_repeat_starts_nothing(self, client):
        workflow = activate(self.TEXT)
        body, key = '{"amount": 0.10, "other": [1]}', {"Idempotency-Key": "1"}

        first, second = (self.post(client, workflow, body, **key) for _ in range(2))
        settle()

        assert (first.status_code, first.json(), logged()) == (202, second.json(), ["0.10 none"])

    def test_bad_calls_are_refused(self, client):
        workflow = apply(self.TEXT)
        assert self.post(client, workflow, "{}").status_code == 404
        editing.activate(workflow, SYSTEM)

        for body in ("[1]", "{", '{"amount": "lots"}', '{"note": "\\u0000"}'):
            assert self.post(client, workflow, body).status_code == 400
        old = triggers.address_of(workflow, SYSTEM)
        triggers.rotate_address(workflow, SYSTEM)
        assert (client.post(old).status_code, Run.objects.count()) == (404, 0)
