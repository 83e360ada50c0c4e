"""An editor outside a limited vault, and the workflows and runs of its members."""

import pytest
from django.test import Client

from core.models import Scope, User
from files.uploads import upload
from records.models import SavedEmail
from tests.support.actors import SYSTEM, acting
from tests.support.api_client import api_client
from tests.support.editor import EditorPage, sign_in
from tests.support.saving import connect_imap
from tests.support.workflows import activate, apply, run, settle
from vaults.models import Vault
from workflows.api import base
from workflows.definitions.versions import definition_of
from workflows.models import Run, Workflow
from workflows.runs import control
from workflows.runs.starting import start_by_hand
from workflows.triggers import address_of

pytestmark = pytest.mark.django_db

SAVE = "name: Pay\nsteps: [{action: save_emails, with: {mailbox: board}}]"
BY_VARIABLE = """
    name: Pay
    variables: [{name: which, default: board}]
    steps: [{action: save_emails, with: {mailbox: "{{which}}"}}]
"""
ON_FILE = "name: Pay\ntrigger: {type: file_received}\nsteps: [{action: log, with: {message: hi}}]"


@pytest.fixture
def member(inbox):
    user = User.objects.create(username="bob", role="editor")
    vault = Vault.objects.create(name="Board", limited=True)
    vault.members.add(user)
    connect_imap(inbox.account, "board", vault=vault)
    inbox.receive("Payslip")
    return user


def cancelled(text, user):
    started = start_by_hand(apply(text, user), {}, acting(user))
    control.cancel(started, SYSTEM)
    return started


@pytest.mark.parametrize("text", [SAVE, ON_FILE])
def test_only_members_change_a_workflow_that_uses_the_vault(member, text):
    workflow, client, api = activate(text, member), sign_in(Client()), api_client(*Scope.values)
    upload("pay.csv", b"a,b", member.vaults.get(), SYSTEM, [])
    settle()
    url = f"workflows/{workflow.pk}/"
    change = {"version": 1, "definition": definition_of(workflow).as_data() | {"name": "Mine"}}

    for command in ("save", "run", "activate", "pause", "press:rotate"):
        assert "closed to you" in EditorPage(client, workflow).do(command).toast
    client.post(f"/{url}delete/")
    assert api.put(url, change).status_code == 403
    assert {api.post(f"{url}{verb}/").status_code for verb in ("activate", "pause")} == {403}
    assert (Workflow.objects.get().state, workflow.versions.count()) == ("active", 1)
    assert api_client("manage", user=member).put(url, change).status_code == 200


def test_a_members_workflow_that_keeps_out_of_the_vault_is_open(member):
    workflow = activate(SAVE.replace("board", "ops"), member)
    assert "is paused" in EditorPage(sign_in(Client()), workflow).do("pause").toast


def test_only_members_resume_a_run_that_is_bound_for_the_vault(member):
    stopped = cancelled(SAVE, member)
    url = f"runs/{stopped.pk}/resume/"

    sign_in(Client()).post(f"/{url}")
    assert api_client("run").post(url).status_code == 403
    settle()
    assert not SavedEmail.objects.exists()
    assert api_client("run", user=member).post(url).status_code == 202


def test_a_run_that_enters_the_vault_during_the_wait_is_not_shown(member, monkeypatch):
    Vault.objects.update(limited=False)
    stopped = cancelled(BY_VARIABLE, member)
    board = Vault.objects.filter(name="Board")
    monkeypatch.setattr(base, "wait_for", lambda *_: (board.update(limited=True), settle()))

    reply = api_client("run").post(f"runs/{stopped.pk}/resume/?wait=5")

    assert Run.objects.get().status == "succeeded"
    assert (reply.status_code, [*reply.json()]) == (403, ["error"])


@pytest.mark.parametrize(
    ("name", "role", "shown"),
    [("bob", "editor", True), ("ann", "editor", False), ("val", "viewer", False)],
)
def test_a_webhooks_address_is_for_those_who_may_run_it(member, name, role, shown):
    workflow = activate(f"{SAVE}\ntrigger: {{type: webhook}}", member)
    page = EditorPage(sign_in(Client(), name, role), workflow, step="trigger")
    assert (address_of(workflow, SYSTEM) in page.reply.text) == shown


def test_a_step_does_not_show_the_definition_that_it_ran():
    apply("name: Inner\nsteps: [{action: log, with: {message: hi}}]")
    done = run("name: Outer\nsteps: [{action: run_workflow, with: {workflow: Inner}}]")
    result = api_client("read").get(f"runs/{done.pk}/").json()["steps"][0]["result"]
    assert "workflow" in result
    assert "definition" not in result


def test_a_workflow_id_past_any_integer_is_refused():
    assert api_client("read").get("runs/", workflow=10**30).status_code == 400
