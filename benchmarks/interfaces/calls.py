"""One call for each page, endpoint, MCP tool and command that the product registers.

The marker tests say how to aim at most of them, and fail for a new one that they lack.
"""

import json
import shlex
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch
from urllib.parse import urlencode

import click
from click.testing import CliRunner
from django.core.files.uploadedfile import SimpleUploadedFile

from spark.cli import cli
from spark.mcp.tools import TOOLS
from tests.access.markers.probes import Holdings, Person, shown_by
from tests.access.markers.test_outlets import CALLS, COMMANDS
from tests.access.markers.test_routes import ENDPOINTS, PAGES, ROUTES, UPLOAD, WITH_TOKEN, Case
from tests.access.routes import Route
from workflows.definitions.drafts import Draft

NEW_WORKFLOW = {"name": "New", "steps": [{"action": "log", "with": {"message": "Hello"}}]}
# Pages that take an empty POST. A function does not tell its methods.
POSTED = [
    "connection-test",
    "connection-workflow",
    "holiday-remove",
    "run-saving-message",
    "settings-mailbox-sample",
    "settings-mailbox-workflow",
    "subscription-end",
    "token-revoke",
    "user-active",
    "user-link",
    "vault-remove",
]
# In place of the marker tests' cases, where those would be refused or time nothing of interest.
REQUESTS = {
    "data-export": [Case("object"), Case("table"), Case("table", query={"format": "xlsx"})],
    "search": PAGES["search"][:1],
    "workflow-edit": [Case("workflow", body={"state": "{editor_state}"})],
    "label-new": [Case(body={"name": "New"})],
    "run-list": [Case(), Case(query={"status": "failed"})],
    "settings-connector": [Case("connector")],
    "connection-connect": [Case("connection_kind")],
    "settings-inbound": [Case("service")],
    # The page retries and dismisses all of them, through the same service.
    "post:api-attention-retry": [Case(body={"ids": ["{item.pk}"]})],
    "post:api-attention-dismiss": [Case(body={"ids": ["{item.pk}"]})],
    "post:api-labels": [Case(body={"name": "New"})],
    "post:api-workflows": [Case(body=NEW_WORKFLOW)],
}
ARGUMENTS = {name: CALLS[name][:1] for name in ("retry_items", "dismiss_items")}
LINES = {
    "dismiss": ["{item.pk}"],
    "export": ["{object_name} --format csv", "{table_name} --format csv"],
    "evidence": ["{folder}/pack.zip --received-from 2026-03-01"],
    "fields": ["{folder}/a.csv --field Pay"],
    "import": ["{folder}/a.eml"],
    "inbound list": [""],
    "inbound on generic": [""],
    "labels": ["", "New"],
    "loads": ["{table_name}", "{table_name} --undo {load.pk}"],
    "login": ["bob"],
    "mailbox": [""],
    "notifications subscribe": ["bob run.failed"],
    "notifications subscriptions": [""],
    "notifications unsubscribe": ["1"],
    "retention strays": [""],
    "review": [""],
    "sender default": ["open-out"],
    "run again": ["{stopped.pk}"],
    "run cancel": ["{queued.pk}"],
    "run dismiss": ["{failing.pk}"],
    "run resume": ["{stopped.pk}"],
    "email send-to": ["{email.pk} {on_mail.name!r}"],
    "table": ["{folder}/a.csv"],
    "token": ["New --user bob"],
    "uncertain delivered": ["{sent.pk}"],
    "uncertain send-again": ["{sent.pk}"],
    "vault set": ["New --member bob"],
    "workflow activate": ["{draft.name}"],
    "workflow apply": ["{folder}/a.yaml"],
    "workflow export": ["{workflow.name}"],
    "workflow list": [""],
    "workflow pause": ["{idle.name}"],
    "workflow webhook": ["{hook.name}"],
}
FILES = {
    "a.csv": "Name,Pay\nAda,1\n",
    "a.eml": "From: a@x.example\nSubject: Imported\nMessage-ID: <1@x.example>\n\nHello\n",
    "a.yaml": f"{NEW_WORKFLOW}",
}
# By the start of a command's name.
LEFT_OUT = {
    "it runs until it is stopped": "beat demo execute mcp serve smtp web worker",
    "it sets up an outside service": "connect connector inbound",
    "`bench-backup` times it": "backup restore verify",
    "it cannot be rolled back": "retention vault",
}


class Refused(Exception):
    """So its time would say nothing."""


class Call(NamedTuple):
    interface: str
    name: str
    make: Callable[[Person], None]
    detail: str = ""
    reads: bool = False
    for_admins: bool = False

    def __str__(self) -> str:
        return f"{self.name} {self.detail}".strip()


def all_calls(held: Holdings, folder: Path) -> list[Call]:
    vars(held).update(folder=folder, connector="gmail", connection_kind="imap", service="mailgun")
    state = {"draft": Draft.of(held.workflow.version.parsed).as_json(), "based_on": "1"}
    vars(held)["editor_state"] = json.dumps(state | {"tab": "step", "step": "3", "do": "refresh"})
    for name, text in FILES.items():
        (folder / name).write_text(text)
    pages = {str(each) if each.reads else each: each for each in _pages(held)}
    return [*pages.values(), *_endpoints(held), *_tools(held), *_commands(held)]


def _pages(held: Holdings) -> Iterator[Call]:
    for name, route in ROUTES.items():
        for case in [] if route.is_api else REQUESTS.get(name, PAGES[name]):
            posts = case.body or case.changes or name in POSTED
            for method in ["get", "post"] if posts else ["get"]:
                yield _request("Page", route, method, case, held)


def _endpoints(held: Holdings) -> Iterator[Call]:
    for key in WITH_TOKEN:
        method, name = key.split(":")
        for case in [] if name == "api-mcp" else REQUESTS.get(key, ENDPOINTS[key]):
            yield _request("REST", ROUTES[name], method, case, held)


def _request(interface: str, route: Route, method: str, case: Case, held: Holdings) -> Call:
    thing = vars(held)[case.of] if case.of else 1
    url = f"{route.path(getattr(thing, 'pk', thing))}?{urlencode(held.fill(case.query))}"

    def make(person: Person) -> None:
        body = held.fill(case.body)
        files = {name: SimpleUploadedFile("a.txt", b"a") for name in body if body[name] == UPLOAD}
        if route.is_api:
            options = {} if files else {"content_type": "application/json"}
        else:
            options = {"headers": {"Authorization": "Bearer metrics"}}
        send = getattr(person.api if route.is_api else person.browser, method)
        reply = send(url, **options) if method == "get" else send(url, body | files, **options)
        shown_by(reply)
        if reply.status_code >= 400 and route.name != "healthz":  # No worker runs here.
            raise Refused(f"it answers {reply.status_code} without a token or form of its own")

    asked = (f"{name}={value}" for name, value in case.query.items())
    detail = " ".join([case.of, *asked, *(case.body if method != "get" else ())])
    for_admins = route.rule == "admin" or route.name == "api-retention"
    name = route.name if interface == "Page" else f"{method.upper()} {route.name}"
    if interface == "Page" and method == "post":
        detail = f"POST {detail}"
    return Call(interface, name, make, " ".join(detail.split()), method == "get", for_admins)


def _tools(held: Holdings) -> Iterator[Call]:
    def make(name: str, arguments: dict[str, Any], person: Person) -> None:
        given = held.fill(arguments)
        given |= {"id": int(given["id"])} if "id" in given else {}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
        message["params"] = {"name": name, "arguments": given}
        accept = {"Accept": "application/json, text/event-stream"}
        reply = person.api.post("/mcp", message, "application/json", headers=accept).json()
        if reply["result"].get("isError"):
            raise Refused(reply["result"]["content"][0]["text"][:80])

    for name, tool in TOOLS.items():
        for arguments, _ in ARGUMENTS.get(name, CALLS[name]):
            yield Call(
                "MCP", name, partial(make, name, arguments), " ".join(arguments), tool.read_only
            )


def _command_names(group: click.Group, above: str = "") -> Iterator[str]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command, path = group.get_command(context, name), f"{above} {name}".strip()
        if not isinstance(command, click.Group) or command.invoke_without_command:
            yield path
        if isinstance(command, click.Group):
            yield from _command_names(command, path)


def _commands(held: Holdings) -> Iterator[Call]:
    def make(name: str, line: str | None, person: Person) -> None:
        if line is None:
            reasons = (why for why, names in LEFT_OUT.items() if name.split()[0] in names.split())
            raise Refused(next(reasons, "it has no case"))
        (held.folder / "pack.zip").unlink(missing_ok=True)
        with patch("spark.startup.start"):
            result = CliRunner().invoke(cli, [*name.split(), *shlex.split(held.fill(line))])
        # Some exit with 1 for what they have found.
        if result.exit_code == 2 or not isinstance(result.exception, SystemExit | None):
            raise Refused(str(result.exception)[:80]) from result.exception

    for name in _command_names(cli):
        for line in LINES.get(name) or [line for line, _ in COMMANDS.get(name, [(None, "")])]:
            yield Call("Command", name, partial(make, name, line), line or "")
