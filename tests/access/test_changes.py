"""Someone loses access, or a vault closes, between two steps of something."""

from datetime import UTC, datetime

import pytest
import time_machine
from django.urls import reverse

from common.errors import SparkError
from core.accounts.users import change_user, deactivate
from core.models import User
from files.models import File
from files.uploads import upload
from monitoring.expectations.checking import check_all
from monitoring.expectations.editing import save_expectation
from monitoring.expectations.settings import ExpectationSettings
from outbound.email.sent import send_again
from outbound.models import SentEmail
from outbound.notifications.alerts import fault, recovered, subscribe
from outbound.notifications.sending import notify
from tests.access.test_borrowing import LOAD, MAIL, by_hand, post, signed_in
from tests.outbound.notifications import conftest as notifications
from tests.outbound.notifications.conftest import told
from tests.support.actors import SYSTEM, acting
from tests.support.saving import save_emails
from tests.support.workflows import activate, apply, logged, run, settle
from vaults.connections import move
from vaults.models import Connection, Vault
from vaults.vaults import delete_user, save_shared_vault
from workflows.models import Review, Run
from workflows.reviews.deciding import accept
from workflows.runs.starting import start_by_hand
from workflows.triggers import address_of

pytestmark = pytest.mark.django_db
receiver, relay = notifications.receiver, notifications.relay

APPROVED = """
    name: Pay
    steps:
      - {action: read_table, with: {file: pay.csv}}
      - {action: approve, with: {by: [kim]}}
      - {action: send_email, with: {to: bob@home.example, subject: Pay, body: "{{$table}}"}}
"""


def person(name, role="editor"):
    return User.objects.create(username=name, email=f"{name}@fund.example", role=role)


@pytest.fixture
def ann():
    return person("ann")


@pytest.fixture
def bob():
    return person("bob")


@pytest.fixture
def kim():
    return person("kim")


def limit_to(*members):
    return save_shared_vault("Board", members, SYSTEM)


@pytest.fixture
def board(bob, kim):
    vault = limit_to(bob, kim)
    upload("pay.csv", b"Name,Salary\nLee,99123\n", vault, SYSTEM, [])
    return vault


def at(day, hour):
    return time_machine.travel(datetime(2026, 3, day, hour, tzinfo=UTC))


def expect(author, **more):
    given = {"name": "NAV", "mailbox": "ops", "subject_contains": "NAV"} | more
    return save_expectation(ExpectationSettings.model_validate(given), acting(author))


def test_a_run_that_waited_does_not_go_on_for_someone_who_was_removed(relay, board, bob, kim):
    by_hand(activate(APPROVED, bob), bob)
    limit_to(kim)
    accept(Review.objects.get(), acting(kim), "")
    settle()
    assert relay.recipients == []
    assert "bob" in Run.objects.latest("pk").error


def test_the_owner_hears_of_an_approval_that_no_approver_may_see(relay, board, bob):
    by_hand(activate(APPROVED, bob), bob)
    limit_to(bob)
    notify()
    assert ("bob", "Pay: 1 item waits for approval") in told(relay)


def test_the_admins_hear_of_a_missing_delivery_if_its_editor_may_not(relay, inbox, board, bob, kim):
    person("root", "admin")
    move(inbox.connection, board, SYSTEM)
    with at(3, 0):
        expect(bob)
    limit_to(kim)
    with at(3, 23):
        check_all()
        notify()
    assert told(relay) == [("root", "Missing: NAV, 2026-03-03")]


def test_a_chase_does_not_name_the_sender_of_closed_mail(inbox, board, ann):
    move(inbox.connection, board, SYSTEM)
    with at(2, 0):
        expect(None)
    with at(2, 8):
        inbox.receive(at=datetime(2026, 3, 2, 7, tzinfo=UTC))
        save_emails()
        check_all()
        move(inbox.connection, Vault.default(), SYSTEM)
        step = "{action: log, with: {message: 'to <{{from_address}}>'}}"
        activate(f"name: Chase\ntrigger: delivery_missing\nsteps: [{step}]", ann)
    with at(3, 23):
        check_all()
        settle()
    assert logged() == ["to <>"]


def test_an_alert_on_the_sent_page_closes_with_its_vault(relay, board, ann, bob):
    save_shared_vault("Board", None, SYSTEM)
    fault("pay", "Lee is overpaid", "", [bob], vaults=[board.pk])
    notify()
    limit_to(bob)
    assert "overpaid" in signed_in(bob).get(reverse("sent-list")).text
    assert "overpaid" not in signed_in(ann).get(reverse("sent-list")).text


def test_an_alert_about_two_vaults_is_closed_to_a_member_of_one(relay, board, ann, bob, kim):
    other = save_shared_vault("Legal", [bob, ann], SYSTEM)
    fault("pay", "Lee is overpaid", "", [bob], vaults=[other.pk, board.pk])
    notify()
    for user in (ann, kim):
        assert "overpaid" not in signed_in(user).get(reverse("sent-list")).text


def test_an_uncertain_alert_is_not_sent_again_to_someone_who_was_removed(relay, board, bob, kim):
    relay.hang_up_after = {1}
    fault("pay", "Lee is overpaid", "", [bob], vaults=[board.pk])
    notify()
    limit_to(kim)
    with pytest.raises(SparkError, match="may no longer see"):
        send_again(SentEmail.objects.get(), acting(kim))
    assert len(relay.received) == 1


def test_a_new_address_does_not_repeat_an_alert_or_its_recovery(relay, ann):
    fault("disk", "Disk full", "", [ann])
    notify()
    ann = change_user(ann, "ann.lee@fund.example", "editor", SYSTEM)
    fault("disk", "Disk full", "", [ann])
    recovered("disk")
    notify()
    assert told(relay) == [("ann", "Disk full"), ("ann.lee", "Recovered: Disk full")]


def test_no_alert_goes_to_a_webhook_that_an_outsider_has_pointed(receiver, board, bob, kim):
    Connection.objects.update(vault=board, set_up_by=bob)
    subscribe(acting(kim), "file.received", "pager")
    limit_to(kim)
    upload("bonus.csv", b"A\n1\n", board, SYSTEM, [])
    notify()
    assert receiver.requests == []
    assert "last saved by bob" in signed_in(kim).get("/").text


@pytest.mark.parametrize("leave", [deactivate, delete_user])
def test_an_address_that_a_leaver_has_seen_reaches_nothing_closed(relay, board, bob, kim, leave):
    run(LOAD)
    seen = address_of(activate(MAIL, kim), acting(bob))
    leave(bob, SYSTEM)
    assert "has seen this webhook's address" in post(seen, "bob@home.example").error
    assert relay.recipients == []


def test_adding_a_member_does_not_stop_a_leavers_workflows(board, ann, bob, kim):
    workflow, admin = activate(LOAD, bob), signed_in(person("root", "admin"))
    deactivate(bob, SYSTEM)
    address = reverse("vault-edit", args=[board.pk])
    offered = admin.get(address).context["form"]["members"]
    ticked = [each.data["value"].value for each in offered if each.data["selected"]]
    admin.post(address, {"name": "Board", "limited": "on", "members": [*ticked, ann.pk]})
    assert by_hand(workflow, ann).status == "succeeded"


@pytest.fixture
def written(board, bob):
    """A file in the open vault, made from Board's before that was limited."""
    save_shared_vault("Board", None, SYSTEM)
    upload("open.csv", b"A\n1\n", Vault.default(), SYSTEM, [])
    run("""
        name: Write
        steps:
          - {action: read_table, with: {file: open.csv}}
          - {action: read_table, with: {file: pay.csv}}
          - {action: write_file, with: {name: out.csv}}
    """)
    limit_to(bob)
    file = File.objects.get(name="out.csv")
    assert file.vault == Vault.default()
    return file


SHOW = """
    name: Show
    trigger: {type: file_received, name: [out.csv]}
    steps:
      - {action: read_table}
      - {action: send_email, with: {to: ann@home.example, subject: Pay, body: "{{$table}}"}}
"""


def test_a_nested_workflow_is_as_closed_as_the_file_that_it_is_handed(relay, written, bob):
    apply(SHOW, bob)
    step = "{action: run_workflow, with: {workflow: Show, variables: {file: out.csv}}}"
    done = by_hand(apply(f"name: Outer\nsteps: [{step}]", bob), bob)
    assert (done.status, done.vaults.filter(name="Board").exists()) == ("succeeded", True)


@pytest.fixture
def listening(relay, ann):
    activate(SHOW, ann)


def test_an_outsiders_trigger_gets_nothing_of_a_file_that_has_closed(listening, relay, written):
    settle()
    assert relay.recipients == []


def test_a_queued_run_of_someone_removed_reads_nothing(relay, board, bob, kim):
    workflow = activate(SHOW.replace("out.csv", "never"), kim)
    start_by_hand(workflow, {"file": "pay.csv"}, acting(bob))
    limit_to(kim)
    settle()
    assert relay.recipients == []
