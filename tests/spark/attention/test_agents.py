"""The API, MCP and the command."""

import pytest

from records.models import SavedEmail
from tests.spark.attention.conftest import LOAD, PICKY, listed, titles
from tests.spark.mcp.conftest import Agent
from tests.support.api_client import api_client
from tests.support.mail import make_email
from tests.support.saving import fails_to_save, save_emails
from tests.support.signing import save_and_hold
from tests.support.workflows import apply, logged, settle
from workflows.models import Handling

RETRY, DISMISS = "needs-attention/retry/", "needs-attention/dismiss/"


def test_the_api_pages_retries_and_dismisses(failed, mended):
    api = api_client("read", "run")
    first, second, _ = api.every("needs-attention/?limit=2")
    assert (first["run"], first["file_names"]) == (failed.pk, [f"{first['subject']}.csv"])
    assert api.post(RETRY).json()["error"]["field"] == "ids"
    mended.add("down")

    retried = api.post(RETRY, {"ids": [first["id"], "999999"]}).json()
    settle()

    assert (retried["count"], retried["refused"][0]["ids"]) == (1, ["999999"])
    assert api.get(f"runs/{retried['runs'][0]['id']}/").json()["follows"] == failed.pk
    assert api.post(DISMISS, {"workflow": failed.workflow_id}).json()["count"] == 2
    assert api.get(f"emails/{second['record']}/").json()["workflows"][0]["state"] == "dismissed"


@pytest.mark.parametrize("cause", ["edit", "restore"])
def test_mail_that_waits_for_a_decision_is_acted_on_only_if_it_is_named(failed, mended, cause):
    waiting = Handling.objects.exclude(email__subject="a")
    waiting.update(cause=cause, started=False)
    ids = [str(each.pk) for each in waiting.order_by("pk")]
    mended.add("down")
    api = api_client("read", "run")

    retried = api.post(RETRY, {"all": True}).json()
    settle()

    assert (retried["count"], retried["refused"][0]["ids"]) == (1, ids)
    assert api.post(DISMISS, {"workflow": failed.workflow_id}).json()["count"] == 0
    assert titles() == ["b", "c"]
    assert api.post(RETRY, {"ids": ids[:1]}).json()["count"] == 1
    assert api.post(RETRY, {"cause": cause}).json()["count"] == 1


def test_a_token_acts_only_within_its_scopes_and_limits(failed, inbox):
    inbox.receive("d")
    with fails_to_save():
        save_emails()
    apply(LOAD + "    notify: [{to: a@x.example}]")
    limited = api_client("read", "run", "save", "send", mailboxes=["sales"])

    assert api_client("read").post(RETRY, {"all": True}).status_code == 403
    refused = api_client("read", "run").post(RETRY, {"all": True}).json()["refused"]
    assert [each["reason"].split()[4] for each in refused] == ["send", "save"]
    assert list(limited.every("needs-attention/")) == []
    assert limited.post(DISMISS, {"all": True}).json()["count"] == 0
    assert len(listed()) == 4


def test_an_agent_that_clears_each_page_misses_nothing(client, editor, failed):
    agent = Agent(client, editor)

    for page in agent.pages("needs_attention", limit=1):
        assert agent("dismiss_items", ids=[each["id"] for each in page["items"]])["count"] == 1

    assert titles() == []


def test_an_agent_gets_the_same_list_marked_as_untrusted(client, editor, failed, mended):
    agent, rest = Agent(client, editor), list(api_client("read").every("needs-attention/"))
    items = [each for page in agent.pages("needs_attention", limit=2) for each in page["items"]]
    assert [each | {"at": None} for each in items] == [each | {"at": None} for each in rest]
    mended.add("down")

    assert agent("dismiss_items", ids=[items[0]["id"]])["count"] == 1
    assert agent("retry_items", workflow="Load", wait=0)["count"] == 2
    settle()

    read = agent("read_email", id=items[1]["record"])["untrusted"]
    assert (titles(), read["workflows"][0]["state"]) == ([], "done")


def test_only_an_agent_that_may_manage_releases_held_mail(client, editor, inbox):
    inbox.receive()
    release = {"id": save_and_hold()[0].pk, "decision": "release"}

    assert "manage" in Agent(client, editor).refusal("decide_held_email", **release)
    Agent(client, editor, ["manage", "run"])("decide_held_email", **release)

    assert SavedEmail.objects.get().released


@pytest.mark.parametrize("way", ["api", "mcp"])
def test_a_program_sends_an_email_to_a_workflow(client, editor, inbox, way):
    inbox.receive("Other")
    id, workflow = save_emails().emails[0]["id"], apply(PICKY)

    if way == "api":
        api_client("run").post(f"emails/{id}/send-to/", {"workflow": workflow.pk})
    else:
        Agent(client, editor)("send_to_workflow", id=id, workflow="Picky", wait=0)
    settle()

    assert logged() == ["got Other"]


def test_the_command_lists_retries_dismisses_and_sends(spark, imap_account):
    for subject in ("Monday", "Tuesday"):
        imap_account.deliver(make_email(subject, attachments={"nav.csv": b"Fund,NAV\nA,1\n"}))
    spark.env["SPARK_APPS"] = "tests.support.plugin"
    spark.connect(imap_account)
    spark.apply(LOAD)
    spark("workflow", "activate", "Load", "--start", "beginning")
    spark("workflow", "run", "Load", ok=(1,))
    first, second = spark.json("unprocessed")
    assert first.keys() >= {"run", "title", "record", "files"}
    assert all(word in spark("unprocessed").stdout for word in ("Monday", "nav.csv", "down"))
    assert "Say which" in spark("retry", ok=(2,)).stderr
    assert "down" in spark("retry", "--all", ok=(1,)).stderr

    spark.apply(LOAD.replace("action: fail", "action: log"))
    spark("dismiss", first["id"])
    assert spark.json("retry", "--workflow", "Load")["count"] == 1
    assert spark.json("unprocessed") == []
    assert "no attention any more" in spark("retry", second["id"], ok=(1,)).stderr
    spark("email", "send-to", first["record"], "Load")

    assert [each["state"] for each in spark.json("email", "workflows", first["record"])] == ["done"]
