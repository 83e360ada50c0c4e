"""Every MCP tool, command, picker, notice on Home and kind of notification."""

import json
import shlex
from unittest.mock import patch

import click
import pytest
from click.testing import CliRunner

from common.errors import SparkError
from core.events import EVENT_KINDS
from spark.cli import cli
from spark.mcp.tools import TOOLS
from spark.notices import CHECKS
from tables.writer import WRITERS
from tests.access.markers.probes import Probe, assert_covered, markers_in, probing, shown_by
from tests.access.markers.test_routes import DRAFT, SAMPLE
from tests.access.markers.world import OUTSIDE
from tests.support.workflows import settle
from workflows.panels import PICKERS, Situation

CHANGES = "(a member's call changes the vault)"
MAILBOX = {"mailbox": "{mailbox}"}
NOW = {"wait": 0}
# By tool: its arguments, and the markers that a member finds.
CALLS = {
    "list_mailboxes": [({}, "account")],
    "search_mailbox": [(MAILBOX, "live")],
    "dry_run": [(MAILBOX | NOW, CHANGES)],
    "save_emails": [(MAILBOX | NOW, CHANGES)],
    "search_records": [
        ({"search": "Figures"}, "subject"),
        ({"data_object": "{object_name}"}, "subject"),
        ({"data_object": "{table_name}", "vault": "Board"}, "cell"),
    ],
    "list_data_objects": [({}, "object table")],
    "query_tables": [
        ({"query": 'select * from "{table_name}"'}, "column cell"),
        ({"query": "select subject::date from \"{object_name}\" where hold = ''"}, "subject"),
        ({"query": "select * from nothing"}, "object"),
    ],
    "read_email": [({"id": "{email.pk}"}, "subject body attachment")],
    "read_file": [({"id": "{unpacked.pk}"}, "bytes"), ({"id": "{pdf.pk}"}, "text")],
    "run_workflow": [
        ({"workflow": "{hook.name}"} | NOW, CHANGES),
        ({"workflow": "Read", "variables": {"file": "{pdf.pk}"}} | NOW, ""),
    ],
    "get_run": [({"id": "{run.pk}"} | NOW, "object"), ({"id": "{failing.pk}"} | NOW, "error")],
    "inspect_document": [({"file": "{file.pk}"}, "column"), ({"email": "{email.pk}"}, "subject")],
    "draft_table": [(SAMPLE, "")],
    "try_table_draft": [({"draft": DRAFT} | NOW, ""), ({"runs": ["{dry_run.pk}"]} | NOW, "")],
    "save_table_draft": [({"draft": DRAFT}, "")],
    "needs_attention": [({}, "error held")],
    "retry_items": [({"ids": ["{item.pk}"]} | NOW, CHANGES), ({"all": True} | NOW, CHANGES)],
    "dismiss_items": [({"ids": ["{item.pk}"]}, CHANGES), ({"all": True}, CHANGES)],
    "send_to_workflow": [({"id": "{email.pk}", "workflow": "{on_mail.name}"} | NOW, CHANGES)],
    "decide_held_email": [({"id": "{held.pk}", "decision": "release"}, CHANGES)],
    "list_reviews": [({}, "table")],
    "explain_review": [({"id": "{review.pk}"}, "column cell")],
    "decide_review": [({"id": "{approval.pk}", "decision": "accept"} | NOW, CHANGES)],
    "reprocess": [({"workflow": "{mended.name}", "to": "2026-03-09"} | NOW, CHANGES)],
    "get_reprocess": [({"id": "{preview.pk}"}, "attachment note")],
    "undo_reprocess": [({"id": "{reprocess.pk}"} | NOW, CHANGES)],
    "check_deliveries": [({}, "missing late")],
    "get_health": [({}, "signedout")],
    "reconcile": [(MAILBOX | NOW, CHANGES)],
}
# By command: its arguments, and the markers that it finds of a limited vault, which it may see.
COMMANDS = {
    "connection debug": [("{mailbox} on", CHANGES)],
    "connection filters": [("{mailbox} --subject-contains Pay", CHANGES)],
    "connection list": [("--json", "account")],
    "connection move": [("{mailbox} --vault Shared", CHANGES)],
    "connection remove": [("{kind}-web --confirm", CHANGES)],
    "connection test": [("{mailbox}", "sender"), ("{mailbox} --thorough", "")],
    "dismiss": [("--all", CHANGES), ("unsaved-{failure.pk}", CHANGES)],
    "email reject": [("{held.pk}", CHANGES)],
    "email release": [("{held.pk}", CHANGES)],
    "email send-to": [("{email.pk} Read", "")],
    "email workflows": [("{email.pk}", "error")],
    "evidence": [("{folder}/pack.zip", "subject cell")],
    "export": [
        (f"{{object_name}} --format {each} --files {{folder}}/out", "subject cell")
        for each in WRITERS
    ],
    "health": [("", "signedout")],
    "loads": [("{table_name}", "attachment")],
    "notifications list": [("--json", "signedout")],
    "notifications send": [("--retry", "")],
    "query": [
        ("'select * from {table_name}'", "cell"),
        ("'select * from {object_name}' --json", "subject body"),
    ],
    "reconcile": [("{mailbox} --json", "held")],
    "reprocess": [("{mended.name} --email {email.pk} --dry-run", "attachment")],
    "reprocesses": [("{reprocess.pk} --json", "note")],
    "retention list": [("", "object")],
    "retention set": [("{object_name} --hold", CHANGES)],
    "retry": [("unsaved-{failure.pk}", CHANGES)],
    "review accept": [("{review.pk} --note Fine", CHANGES)],
    "review correct": [("{review.pk} --cell 1 Pay 2 --note Misread", CHANGES)],
    "review reject": [("{approval.pk}", CHANGES)],
    "review show": [("{review.pk}", "cell")],
    "run again": [("{run.pk}", "")],
    "run cancel": [("{run.pk}", "")],
    "run dismiss": [("{run.pk}", "")],
    "run resume": [("{run.pk}", "")],
    "run show": [("{run.pk} --json", "object")],
    "runs": [("--json --limit 100", "error")],
    "save-emails": [("{mailbox} --dry-run --json", "live")],
    "sender default": [("{kind}-out", "")],
    "sender settings": [("{kind}-out", "outbox")],
    "sender test": [("{kind}-out --to a@x.example", "outbox")],
    "sent": [("--limit 1000", "recipient")],
    "today": [("", "missing")],
    "undo-reprocess": [("{reprocess.pk}", CHANGES)],
    "unprocessed": [("", "error")],
    "upload": [("{folder}/open-db.db --vault {vault.name!r}", CHANGES)],
    "vault list": [("", "")],
    "workflow run": [("Read --set file={pdf.pk} --json", "document")],
}
# They serve, set the workspace up, take the whole installation, act as a named user, or take only
# what no personal vault can hold.
OTHER_COMMANDS = """
    backup beat connect connector demo execute fields import inbound labels login mailbox mcp
    restore serve smtp table token uncertain verify web worker notifications:subscribe
    notifications:subscriptions notifications:unsubscribe retention:run retention:strays
    vault:add-key vault:rotate-key vault:set workflow:activate workflow:apply workflow:export
    workflow:list workflow:pause workflow:webhook
"""
# By picker, the markers that a member is offered.
OFFERS = dict.fromkeys(
    [
        "column",
        "cron",
        "interval",
        "label",
        "role",
        "schedule",
        "step",
        "time_zone",
        "user",
        "workflow",
    ],
    "",
) | {
    "attachment": "upload",
    "connection": "account outbox",
    "data_object": "object table",
    "file": "upload",
    "folder": "folder",
    "mailbox": "account",
    "received_email": "subject",
    "received_file": "upload",
    "shared_column": "column",
    "table_column": "column",
}
# By check, whether it has something of a closed vault to tell a member.
NOTICES = {
    "held_notices": True,
    "open_faults": True,
    "undelivered": True,
    "uncertain_notices": True,
    "health_notices": True,
    "delivery_notices": True,
    # These tell of workflows, which everyone may read.
    "unfed_notices": False,
    "nobody_alerted": False,
    "leavers_named": False,
    "dangling_notices": False,
    "unscheduled_workflows": False,
    "paused_notices": False,
}
# By kind of event, the markers that the limited vault's own webhook is told.
TOLD = {
    "run.failed": "error",
    "run.succeeded": "",
    "run.empty": "",
    "email.saved": "subject sender object",
    "email.held": "held",
    "file.received": "attachment upload",
    "rows.loaded": "table",
    "rows.undone": "table upload",
    "attention.needed": "",
    "review.waiting": "attachment cell",
    "approval.changed": "",
    "health.alarm": "signedout",
    "delivery.attention": "doubtful",
    "delivery.missing": "missing",
    "delivery.late": "late",
}


def commands(group=cli, above=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command, path = group.get_command(context, name), f"{above} {name}".strip()
        whole = path in OTHER_COMMANDS.split() or not isinstance(command, click.Group)
        yield from [path] if whole else commands(command, path)


def test_every_outlet_has_a_case():
    others = [each.replace(":", " ") for each in OTHER_COMMANDS.split()]
    assert_covered(commands(), [*COMMANDS, *others], "command", "COMMANDS")
    assert_covered(TOOLS, CALLS, "MCP tool", "CALLS")
    assert_covered(PICKERS, OFFERS, "picker", "OFFERS")
    assert_covered([check.__name__ for check in CHECKS], NOTICES, "notice", "NOTICES")
    assert_covered(EVENT_KINDS, TOLD, "kind of event", "TOLD")


def control(probe, held, shows, who):
    if shows == CHANGES:
        assert probe.changed[held], f"The probe is blind: {who} changed nothing. {probe.seen}"
    else:
        probe.must_find(held, shows, who)


@pytest.mark.parametrize("tool", CALLS)
def test_mcp_tool(world, tool):
    def call(person, held, arguments):
        with probing(world) as probe:
            probe.typed.append(given := held.fill(arguments))
            if "id" in given:
                given["id"] = int(given["id"])
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
            message["params"] = {"name": tool, "arguments": given}
            accept = {"Accept": "application/json, text/event-stream"}
            probe.seen += shown_by(
                person.api.post("/mcp", message, "application/json", headers=accept)
            )
            if "workflows_run" in probe.tables and person is not world.member:
                settle()
        return probe

    for arguments, shows in CALLS[tool]:
        for person, held in world.tokens_outside:
            if held.has(arguments) and not world.within_limits(person, arguments):
                probe = call(person, held, arguments)
                for closed in world.closed_to(person):
                    probe.must_find_nothing(closed, f"With {arguments}, {person}")
        for held in (world.limited, world.personal):
            if held.has(arguments):
                control(call(world.member, held, arguments), held, shows, "a member")


@pytest.mark.parametrize("command", COMMANDS)
def test_command(world, command):
    def call(held, arguments):
        line = held.fill(arguments.replace("{folder}", str(world.books.parent)))
        with probing(world) as probe, patch("spark.startup.start"):
            probe.typed.append(line)
            result = CliRunner().invoke(cli, [*command.split(), *shlex.split(line)])
        assert isinstance(result.exception, SparkError | SystemExit | None), result.exception
        assert "Usage:" not in result.output
        probe.seen += [*probe.arrived["had written"], result.stdout_bytes]
        probe.seen.append(f"{result.output} {result.exception}")
        return probe

    for arguments, shows in COMMANDS[command]:
        if world.personal.has(arguments.replace("{folder}", "")):
            call(world.personal, arguments).must_find_nothing(world.personal, "The command line")
        probe = call(world.limited, arguments)
        assert not probe.places(world.personal, *probe.seen)
        control(probe, world.limited, shows, "the command line")


@pytest.mark.parametrize("name", OFFERS)
def test_picker(world, name):
    def offered(person, held):
        situation = Situation(person.actor, world.limited.workflow, {"mailbox": held.mailbox})
        hints = {"table": getattr(held, "table_name", ""), "step": ""}
        with probing(world) as probe:
            try:
                probe.seen.append(PICKERS[name].choices(situation, hints, held.mailbox))
            except SparkError as error:
                probe.seen.append(error)
        return probe

    for person, held in world.people_outside:
        offered(person, held).must_find_nothing(held, person)
    offered(world.member, world.limited).must_find(world.limited, OFFERS[name], "A member")


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_notice(world, check):
    """A count gives no marker away, so outsiders must have fewer than a member, and no count."""
    members = list(check(world.member.actor))

    for person in (world.viewer, world.editor):
        theirs = list(check(person.actor))
        assert not markers_in(theirs)
        closed = [each for each in members if each not in theirs]
        assert bool(closed) == NOTICES[check.__name__]
        assert all(each in members for each in theirs)
    assert "personal" not in dict(markers_in(list(check(world.admin.actor))))


@pytest.mark.parametrize("kind", TOLD)
def test_notification_by_webhook(world, kind):
    def posted_to(name):
        posts = (each for each in world.told_by_post if each.path == f"/{name}")
        return [each.body for each in posts if json.loads(each.body)["type"] == kind]

    assert not markers_in(*posted_to("open-hook"))
    assert posted_to("limited-hook"), f"Make world.py raise {kind} in the limited vault."
    assert "personal" not in dict(markers_in(*posted_to("limited-hook")))
    Probe(posted_to("limited-hook")).must_find(world.limited, TOLD[kind], "The vault's webhook")


def test_notifications_by_email(world):
    """Everyone has subscribed to every kind, and the vault's workflows name them too."""

    def told(address):
        mailed = [each.raw for each in world.told_by_mail if address in each.recipients]
        assert mailed
        return markers_in(*mailed)

    assert told(OUTSIDE) == told(world.viewer.user.email) == told(world.editor.user.email) == set()
    assert told(world.root.email) >= {("limited", each) for each in " ".join(TOLD.values()).split()}
    assert "personal" not in dict(told(world.root.email))
    assert ("personal", "signedout") in told(world.bob.email)
