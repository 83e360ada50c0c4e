"""An outsider cannot borrow a member's access through a webhook, a connection or a move."""

import pytest
from django.test import Client

from common.errors import NotAllowed, SparkError
from core.models import AuditEntry, User
from files.uploads import upload
from outbound.email.connections import set_default_sender, set_sending
from tests.support.actors import SYSTEM, acting
from tests.support.editor import EditorPage, sign_in
from tests.support.workflows import activate, apply, run, settle
from vaults import connections
from vaults.models import Connection, Vault
from vaults.vaults import personal_vault, save_shared_vault
from workflows.access import vaults_of
from workflows.definitions.editing import save_workflow
from workflows.definitions.versions import definition_of
from workflows.models import Run, Workflow
from workflows.runs.control import see_through
from workflows.runs.resuming import resume, run_again
from workflows.runs.starting import start_by_hand
from workflows.triggers import address_of, rotate_address

pytestmark = pytest.mark.django_db

LOAD = """
    name: Load
    steps:
      - {action: read_table, with: {file: pay.csv}}
      - {action: save_rows, with: {data_object: Pay, mode: append}}
"""
MAIL = """
    name: Mail
    trigger: {type: webhook}
    variables: [{name: to, default: board@fund.example}]
    steps:
      - {action: read_records, with: {data_object: Pay}}
      - {action: send_email, with: {to: "{{to}}", subject: Pay, body: "{{$table}}"}}
"""


@pytest.fixture
def ann():
    return User.objects.create(username="ann", role="editor")


@pytest.fixture
def bob():
    return User.objects.create(username="bob", role="editor")


@pytest.fixture
def board(bob):
    """A limited vault of bob's, with the table Pay."""
    vault = save_shared_vault("Board", [bob], SYSTEM)
    upload("pay.csv", b"Name,Salary\nKim,99123\n", vault, SYSTEM, [])
    assert run(LOAD).status == "succeeded"
    return vault


@pytest.fixture
def sender(smtp_server):
    set_default_sender(smtp_server.connection, SYSTEM)
    return smtp_server.connection


def post(address, to):
    reply = Client().post(address, {"to": to}, content_type="application/json")
    assert reply.status_code == 202
    settle()
    return Run.objects.filter(trigger="webhook").latest("pk")


def by_hand(workflow, user):
    return see_through(start_by_hand(workflow, {}, acting(user)))


@pytest.mark.parametrize(
    "step",
    [
        "{action: read_records, with: {data_object: Pay}}",
        "{action: read_records, with: {data_object: '{{name}}'}}",
        "{action: read_table, with: {file: pay.csv}}",
        "{action: read_document, with: {file: pay.csv}}",
        "{action: run_workflow, with: {workflow: Load}}",
        "{action: send_email, with: {attachments: [{name: pay.csv}]}}",
        "{action: if, then: [{action: read_table, with: {file: pay.csv}}]}",
    ],
)
def test_the_address_is_closed_before_any_run_has_read_the_vault(board, bob, step):
    text = f"name: W\ntrigger: webhook\nvariables: [{{name: name}}]\nsteps: [{step}]"
    workflow = apply(text, bob)

    page = EditorPage(sign_in(Client()), workflow, step="trigger")

    assert board.pk in vaults_of(workflow)
    assert workflow.hook_token not in page.reply.text
    assert workflow.hook_token in EditorPage(signed_in(bob), workflow, step="trigger").reply.text


def signed_in(user):
    client = Client()
    client.force_login(user)
    return client


def test_an_address_seen_while_the_vault_was_open_reaches_nothing_in_it(
    board, bob, ann, sender, smtp_server
):
    save_shared_vault("Board", None, SYSTEM)
    workflow = activate(MAIL, bob)
    seen = address_of(workflow, acting(ann))
    save_shared_vault("Board", [bob], SYSTEM)

    refused = post(seen, "ann@home.example")
    assert "ann has seen this webhook's address" in refused.error

    rotate_address(workflow, acting(bob))
    assert see_through(resume(refused, acting(bob))).status == "failed"
    assert post(address_of(workflow, acting(bob)), "kim@fund.example").status == "succeeded"
    assert smtp_server.recipients == ["kim@fund.example"]


def test_an_outsider_cannot_change_a_connection_that_the_vaults_work_uses(board, bob, ann, sender):
    apply(MAIL, bob)
    draft = connections.draft(sender.name, sender.kind, sender.vault, sender.config)

    for change in (
        lambda actor: set_sending(sender, {"bcc": "ann@home.example"}, actor),
        lambda actor: connections.keep_if_it_works(draft, actor),
        lambda actor: connections.set_debug(sender, True, actor),
    ):
        with pytest.raises(NotAllowed, match="closed to you"):
            change(acting(ann))
        change(acting(bob))


def test_a_bcc_that_an_outsider_set_beforehand_gets_nothing(board, bob, ann, sender, smtp_server):
    set_sending(sender, {"bcc": "ann@home.example"}, acting(ann))
    workflow = apply(MAIL, bob)

    failed = by_hand(workflow, bob)
    assert "sending settings of out were last saved by ann" in failed.error
    assert not smtp_server.recipients

    set_sending(sender, {}, acting(bob))
    assert see_through(resume(failed, acting(bob))).status == "succeeded"
    assert smtp_server.recipients == ["board@fund.example"]
    assert AuditEntry.objects.filter(target="out: bcc from ann@home.example to (none)").exists()


def test_a_server_that_an_outsider_chose_gets_nothing_until_an_admin_chooses_it(
    board, bob, ann, sender, smtp_server, admin_user
):
    Connection.objects.update(set_up_by=ann)
    workflow = apply(MAIL, bob)
    assert "settings of out were last saved by ann" in by_hand(workflow, bob).error

    set_default_sender(sender, acting(admin_user))
    assert by_hand(workflow, bob).status == "succeeded"


def test_only_an_admin_takes_a_connection_into_a_personal_vault_and_is_asked(
    smtp_server, ann, admin_user
):
    team = smtp_server.connection
    url = f"/vaults/connections/{team.pk}/move/"

    signed_in(ann).post(url, {"connection-vault": personal_vault(ann).pk, "confirm": ""})
    asked = signed_in(admin_user).post(url, {"connection-vault": personal_vault(admin_user).pk})
    assert "move it back" in asked.text
    assert Connection.objects.get().vault == Vault.default()

    signed_in(admin_user).post(
        url, {"connection-vault": personal_vault(admin_user).pk, "confirm": ""}
    )
    assert Connection.objects.get().vault.owner == admin_user


def test_the_default_sender_stays_open_to_all(board, bob, sender):
    with pytest.raises(SparkError, match="is the default sender"):
        connections.move(sender, board, acting(bob))
    with pytest.raises(SparkError, match="is the default sender"):
        connections.remove(sender, acting(bob))


def test_a_member_who_saves_an_unchanged_workflow_lends_it_their_access(board, bob, ann):
    inner = apply("name: Log\nsteps: [{action: log, with: {message: hi}}]", ann)
    outer = apply(
        """
        name: Outer
        steps:
          - {action: read_records, with: {data_object: Pay}}
          - {action: run_workflow, with: {workflow: Log}}
        """,
        bob,
    )
    assert "check it and press Save" in by_hand(outer, bob).error

    for command in ("run", "activate"):  # Neither says that they have checked it.
        EditorPage(signed_in(bob), inner).do(command)
        assert inner.version.author == ann
    EditorPage(signed_in(bob), inner).do("save")
    EditorPage(signed_in(bob), inner).do("save")

    assert (inner.version.author, inner.version.number) == (bob, 2)
    assert by_hand(outer, bob).status == "succeeded"


def test_the_workflows_that_run_a_renamed_one_follow_it_with_their_own_access(board, bob, ann):
    inner = apply("name: Inner\nsteps: [{action: log, with: {message: hi}}]", ann)
    outer = activate("name: Outer\nsteps: [{action: run_workflow, with: {workflow: Inner}}]", bob)

    renamed = definition_of(inner).model_copy(update={"name": "Helper"})
    save_workflow(renamed, acting(ann), workflow=inner)

    assert definition_of(outer).steps[0].settings == {"workflow": "Helper"}
    assert (outer.version.author, Workflow.objects.get(pk=outer.pk).state) == (bob, "active")
    assert outer.version.step_ids == outer.versions.get(number=1).step_ids
    assert by_hand(outer, bob).status == "succeeded"


def test_running_a_refused_call_again_is_refused_too(board, sender, smtp_server, ann, bob):
    save_shared_vault("Board", None, SYSTEM)
    workflow = activate(MAIL, bob)
    address = address_of(workflow, acting(ann))
    save_shared_vault("Board", [bob], SYSTEM)
    refused = post(address, "ann@home.example")
    rotate_address(workflow, acting(bob))

    again = see_through(run_again(refused, acting(bob)))

    assert ("ann has seen" in again.error, smtp_server.received) == (True, [])


def test_a_member_who_runs_an_outsiders_workflow_lends_it_nothing(
    board, sender, smtp_server, ann, bob
):
    workflow = apply(MAIL, ann)

    refused = by_hand(workflow, bob)

    assert ("last saved by ann" in refused.error, smtp_server.received) == (True, [])
    apply(MAIL, bob)
    assert see_through(resume(refused, acting(bob))).status == "succeeded"
