from dataclasses import replace

import pytest

from core.models import Scope
from records.models import SavedEmail
from tests.support.actors import acting
from tests.support.api_client import api_client
from tests.support.saving import connect_imap
from tests.support.workflows import apply, run, settle
from workflows.definitions.versions import definition_of
from workflows.models import Run
from workflows.registry import ACTIONS

pytestmark = pytest.mark.django_db

POST = "{name: Post, steps: [{action: post}, {action: fail, with: {message: down}}]}"
HARMLESS = "{name: Post, steps: [{action: log, with: {message: hi}}]}"
CALLER = """
    name: Caller
    variables: [{name: which, default: Post}]
    steps: [{action: run_workflow, with: {workflow: "%s"}}]
"""
SAVE = """
    name: Save
    variables: [{name: mailbox, default: ops}, {name: into, default: Mine}]
    steps: [{action: save_emails, with: {mailbox: "{{mailbox}}", data_object: "{{into}}"}}]
"""


@pytest.fixture(autouse=True)
def action_that_sends(monkeypatch, mended):
    monkeypatch.setitem(ACTIONS, "post", replace(ACTIONS["nap"], name="post", sends=True))


def all_but(scope, **limits):
    return api_client(*(each for each in Scope.values if each != scope), **limits)


@pytest.mark.parametrize(
    ("method", "url", "scope"),
    [
        *[("get", each, "read") for each in ["workflows/", "workflows/1/", "schedules/", "runs/"]],
        *[("get", f"runs/1/{each}", "read") for each in ["", "steps/", "steps/1/output/"]],
        *[
            ("get", each, "read")
            for each in ["actions/", "triggers/", "connections/", "mailboxes/"]
        ],
        *[("get", f"mailboxes/ops/{each}/", "save") for each in ["folders", "messages", "message"]],
        *[("post", f"save-emails/{each}", "save") for each in ["", "dry-run/"]],
        *[("post", f"save-all-emails/{each}", "save") for each in ["", "dry-run/"]],
        *[("post", f"workflows/1/{each}/", "run") for each in ["run", "dry-run"]],
        *[("post", f"runs/1/{each}/", "run") for each in ["cancel", "resume", "again", "dismiss"]],
        *[("post", f"workflows/{each}", "manage") for each in ["", "1/activate/", "1/pause/"]],
        ("put", "workflows/1/", "manage"),
    ],
)
def test_each_endpoint_needs_its_scope_and_no_other(method, url, scope):
    assert getattr(all_but(scope), method)(url).status_code == 403
    assert getattr(api_client(scope), method)(url).status_code != 403


@pytest.mark.parametrize("text", [POST, CALLER % "Post", CALLER % "{{which}}"])
def test_whatever_may_send_needs_the_send_scope(text):
    apply(POST)
    failed, another = run(text), run(text)
    url, definition = f"workflows/{failed.workflow_id}/", definition_of(failed.workflow).as_data()

    def attempts(api):
        return [
            api.post(f"runs/{failed.pk}/again/").status_code,
            api.post(f"runs/{another.pk}/resume/").status_code,
            api.post(f"{url}run/").status_code,
            api.post(f"{url}activate/").status_code,
            api.put(url, {"version": 1, "definition": definition}).status_code,
            api.post("workflows/", definition | {"name": "Copy"}).status_code,
        ]

    assert attempts(all_but("send")) == [403] * 6
    assert all_but("send").post(f"{url}dry-run/").status_code == 202
    assert attempts(api_client(*Scope.values)) == [202, 202, 202, 200, 200, 201]


@pytest.mark.parametrize("text", [POST, CALLER % "Post"])
def test_a_resume_is_judged_by_the_versions_that_it_will_use(text):
    apply(POST)
    failed = run(text)
    apply(HARMLESS)

    assert all_but("send").post(f"runs/{failed.pk}/resume/").status_code == 403
    assert all_but("send").post(f"runs/{failed.pk}/again/").status_code == 202


@pytest.mark.parametrize(
    ("variables", "saved"), [({}, 1), ({"mailbox": "other"}, 0), ({"into": "Theirs"}, 0)]
)
def test_limits_hold_on_the_worker(inbox, variables, saved):
    connect_imap(inbox.account, "other")
    inbox.receive()
    api = api_client("read", "run", mailboxes=["ops"], data_objects=["Mine"])

    started = api.post(f"workflows/{apply(SAVE).pk}/run/", {"variables": variables})
    settle()

    assert api.get(started["Location"]).json()["status"] == ("succeeded" if saved else "failed")
    assert SavedEmail.objects.count() == saved


@pytest.mark.parametrize("limit", [{"mailboxes": ["other"]}, {"data_objects": ["Other"]}])
def test_a_limited_token_reaches_no_run_of_others_and_manages_nothing(inbox, limit):
    inbox.receive()
    done, api = run(SAVE), api_client(*Scope.values, **limit)
    url = f"workflows/{done.workflow_id}/"

    assert api.get("runs/").json()["results"] == []
    for part in ["", "steps/", "steps/1/output/"]:
        assert api.get(f"runs/{done.pk}/{part}").status_code == 404
    for verb in ["cancel", "resume", "again"]:
        assert api.post(f"runs/{done.pk}/{verb}/").status_code == 404
    assert api.get(url).json()["definition"] is None
    assert api.post("workflows/", {"name": "Mine"}).status_code == 403
    assert api.put(url, {"version": 1, "definition": {"name": "Mine"}}).status_code == 403
    assert {api.post(f"{url}{verb}/").status_code for verb in ["activate", "pause"]} == {403}
    assert Run.objects.count() == 1


def test_anothers_dry_run_is_for_those_who_may_see_unsaved_mail(inbox, django_user_model):
    inbox.receive("Not saved")
    saver = api_client(Scope.READ, Scope.SAVE)
    saver.post("save-emails/dry-run/", {"mailbox": "ops"})
    settle()
    url = f"runs/{Run.objects.get(dry_run=True).pk}/"
    viewer = django_user_model.objects.create_user("vic", role="viewer")

    assert "Not saved" in api_client(Scope.READ, Scope.SAVE).get(f"{url}steps/1/output/").text
    assert api_client(Scope.READ).get(url).status_code == 404
    assert not Run.objects.visible_to(acting(viewer))
