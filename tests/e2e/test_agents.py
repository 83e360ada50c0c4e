"""Real clients find, dry-run, save and read an email. A workflow then finds it already saved."""

import asyncio
import json
import re
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.mail import make_email

PAGE = Path(__file__).parents[2] / "docs/how-to/api-and-mcp.md"


@pytest.fixture
def spark(spark, imap_account):
    imap_account.deliver(
        make_email("Daily NAV", attachments={"nav.csv": b"Fund,NAV\nAlpha,101.5\n"})
    )
    spark.connect(imap_account)
    spark.apply("name: Daily\nsteps: [{action: save_emails, with: {mailbox: ops}}]")
    return spark


def over_stdio(spark, **env):
    arguments = ["-m", "spark", "mcp"]
    return StdioServerParameters(command=sys.executable, args=arguments, env=spark.env | env)


@asynccontextmanager
async def over_http(server, token):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60) as http,
        streamable_http_client(f"{server.url}/mcp", http_client=http) as streams,
    ):
        yield streams


async def journey(transport):
    async with Client(transport) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result.content
            return result.structured_content | result.structured_content.get("untrusted", {})

        (mailbox,) = (await call("list_mailboxes"))["mailboxes"]
        (found,) = (await call("search_mailbox", mailbox="ops", subject_contains="nav"))["messages"]
        preview = await call("dry_run", mailbox=mailbox["name"], **{"from": "fabrikam.example"})
        assert [each["subject"] for each in preview["emails"]] == ["Daily NAV"]
        assert (await call("search_records"))["records"] == []

        (saved,) = (await call("save_emails", mailbox="ops", ids=[found["id"]]))["emails"]
        email = await call("read_email", id=saved["id"])
        file = await call("read_file", id=email["attachments"][0]["file_id"], format="rows")
        assert email["body"].strip() == "Today's figures are final."
        assert file["rows"] == [["Fund", "NAV"], ["Alpha", "101.5"]]

        run = await call("run_workflow", workflow="Daily", wait=0)
        assert_already_saved(await call("get_run", id=run["run_id"], wait=30))


def assert_already_saved(run):
    result = run["steps"][0]["result"]
    assert (run["status"], result["saved"], result["already_saved"]) == ("succeeded", 0, 1)


def test_mcp_over_stdio_with_no_server_and_no_token(spark):
    asyncio.run(journey(over_stdio(spark)))


@pytest.mark.slow
def test_a_run_goes_on_to_its_end_when_the_agent_has_left(spark, imap_account, start_proxy):
    proxy = start_proxy(imap_account.imap_port)
    spark.connect(imap_account, "slow", proxy.port)
    spark.apply("name: Slow\nsteps: [{action: save_emails, with: {mailbox: slow}}]")
    proxy.stall_after, spark.popen = 0, subprocess.Popen
    client = {"name": "agent", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    call = {"name": "run_workflow", "arguments": {"workflow": "Slow", "wait": 0}}
    process = spark.start("mcp", stdin=subprocess.PIPE)
    for id, (method, params) in enumerate({"initialize": hello, "tools/call": call}.items()):
        request = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
        print(json.dumps(request), file=process.stdin, flush=True)
        assert "result" in json.loads(process.stdout.readline())

    with suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=1)  # It hangs up, and Python has time to begin its exit.
    proxy.resume()
    process.wait()

    assert spark.sql("SELECT status, error FROM workflows_run") == [("succeeded", "")]
    assert spark.sql("SELECT subject FROM records_savedemail") == [("Daily NAV",)]


@pytest.mark.slow
def test_mcp_over_stdio_beside_a_server(spark):
    token = spark("token", "Bot").stdout.strip()
    with spark.serve():
        asyncio.run(journey(over_stdio(spark, SPARK_TOKEN=token)))


@pytest.mark.slow
def test_mcp_over_http(spark):
    token = spark("token", "Bot", "--mailbox", "ops", "--expires", "1h").stdout.strip()
    with spark.serve() as server:
        asyncio.run(journey(over_http(server, token)))


def test_an_empty_token_is_not_taken_for_the_admin(spark):
    spark.env["SPARK_TOKEN"] = ""

    assert "SPARK_TOKEN is unknown" in spark("mcp", ok=[1]).stderr


@pytest.mark.slow
def test_the_examples_of_the_docs_work(spark):
    script = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    token = spark("token", "Bot").stdout.strip()

    with spark.serve() as server:
        env = spark.env | {"SPARK_URL": server.url, "SPARK_TOKEN": token}
        ran = subprocess.run(
            [sys.executable, "-c", script], env=env, capture_output=True, text=True
        )

    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.splitlines() == re.findall(r"print\(.*\)  # (.*)", script)
    assert "Alpha,101.5" in ran.stdout
    assert_already_saved(spark.json("workflow", "run", "Daily"))
