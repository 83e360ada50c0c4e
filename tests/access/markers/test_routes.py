"""Every page and endpoint, with each of its methods."""

import json
from dataclasses import dataclass, field
from urllib.parse import urlencode

import pytest
from django.contrib import admin
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import reverse

from tables.writer import EXPORT_FORMATS, WRITERS
from tests.access.markers.probes import assert_covered, markers_in, probing, shown_by
from tests.access.routes import routes
from tests.support.workflows import settle
from workflows.definitions.drafts import Draft
from workflows.web.commands import COMMANDS


@dataclass
class Case:
    of: str = ""  # The thing whose id is in the path.
    shows: str = ""  # The markers that a member finds.
    query: dict = field(default_factory=dict)
    body: dict = field(default_factory=dict)
    changes: bool = False  # A member's request changes the vault.
    shared: bool = False  # It leaves personal vaults out, even for their owners.


def post(of="", query=None, shared=False, **body):
    return Case(of, query=query or {}, body=body, changes=True, shared=shared)


def get(shows, of="", shared=False, **query):
    return Case(of, shows, query, shared=shared)


MAILBOX = {"mailbox": "{mailbox}"}
LIVE = MAILBOX | {"folder": "INBOX", "message": "{message}"}
EXPECTED = {"name": "New", "subject_contains": "Pay", "due_time": "09:00", **MAILBOX}
WAIVER = {"day": "2026-03-02", "note": "Not today"}
ITEMS = ["{item.pk}", "unsaved-{failure.pk}"]
ACCEPT = {"decision": "accept", "note": "Fine"}
UPLOAD = "(a file)"
NOTHING = [Case()]
SAMPLE = {"email": "{email.pk}", "file": "{file.pk}"}
DRAFT = SAMPLE | {"name": "New", "attachment": ["*.csv"], "columns": [{"name": "Pay"}]}
DRAFT |= {"mail": MAILBOX, "load": {"mode": "append"}}
QUERIES = [
    Case(shows=shows, body={"query": query})
    for query, shows in {
        'select *, _file from "{table_name}"': "column cell attachment",
        'select * from "{vault.name}"."{object_name}"': "subject body attachment",
        "select * from nothing": "object",
    }.items()
]

# They tell of no vault. They are walked all the same.
PLAIN_PAGES = """
    healthz metrics settings-holidays holiday-remove evidence subscription-end settings-mailbox
    settings-mailbox-change settings-mailbox-sample settings-mailbox-workflow settings-inbound
    settings-inbound-off settings-file-types settings-sending inbound webhook workflow-list
    workflow-new schedulers label-new user-delete vault-new connection-new connection-connect
    settings-connectors settings-connector settings-connector-off sign-in-reply sign-in-finish
    settings settings-general settings-account token-list token-new token-revoke user-list user-new
    user-detail user-active user-link sign-in sign-in-link sign-out api-reference api-schema
    api-no-endpoint shown-once
"""
PAGES = dict.fromkeys(PLAIN_PAGES.split(), NOTHING) | {
    "home": [get("subject sender account signedout missing")],
    "home-create-workflow": [Case(body={"from": "{mailbox}"})],
    "workflow-first-run": [post("idle")],
    "home-retry": [post(email="{failure.pk}"), post()],
    "home-dismiss": [post(email="{failure.pk}")],
    "attention": [get("subject error", shared=True), get("held", cause="held")],
    "attention-retry": [post(id=ITEMS), post(all="", seen_at="2026-03-03T00:00Z")],
    "attention-dismiss": [post(id=ITEMS), post(all="", seen_at="2026-03-03T00:00Z")],
    "data-retention": [Case("object", "object", body={"legal_hold": "on"}, changes=True)],
    "email-delete": [Case("email", "subject", body={"confirm": ""}, changes=True)],
    "reconciliation-list": NOTHING,
    "reconciliation-start": [post(**MAILBOX)],
    "reconciliation-detail": [get("held", "report")],
    "today": [get("missing late held")],
    "expectation-new": [post(shared=True, **EXPECTED)],
    "expectation-edit": [Case("expectation", "missing", body=EXPECTED, changes=True)],
    "expectation-delete": [post("expectation")],
    "expectation-waive": [post("expectation", **WAIVER)],
    "expectation-unwaive": [post("expectation", day="2026-03-03")],
    "file-delete": [Case("upload", "upload", body={"confirm": ""}, changes=True)],
    "email-expect": [post("email", shared=True)],
    "settings-health": [get("signedout")],
    "settings-audit": [get("upload")],
    "evidence-download": [get("subject sender attachment cell", received_from="2026-03-01")],
    "sent-list": [get("missing"), get("recipient note", state="uncertain")],
    "sent-delivered": [post("sent")],
    "sent-again": [post("sent")],
    "connection-sending": [Case("sender", "outbox", body={"bcc": "a@x.example"}, changes=True)],
    "connection-send-test": [post("sender", to="a@x.example")],
    "subscription-list": [Case(body={"kind": "run.failed", "webhook": "limited-gone"})],
    "notification-list": [get("signedout")],
    "notification-dismiss-all": [post(shared=True)],
    "notification-dismiss": [post("notification", shared=True)],
    "notification-retry": [post("notification", shared=True)],
    "connection-workflow": [Case("connection")],
    "email-detail": [get("subject sender body attachment unpacked object", "email")],
    "email-html": [get("body", "email")],
    "email-original": [get("subject body cell", "email")],
    "email-send": [post("email", workflow="{on_mail.pk}")],
    "email-release": [post("held")],
    "email-reject": [post("held")],
    "table-draft": [
        get("subject attachment cell", shared=True, **SAMPLE),
        get("body", shared=True, email="{email.pk}", file="body"),
        Case(query={"file": "{pdf.pk}"}),
        Case(query=SAMPLE | {"workflow": "{workflow.pk}"}),
    ],
    "table-draft-trial": [Case(query={"runs": "{dry_run.pk}"})],
    "table-draft-looking": [Case("run")],
    "table-draft-done": [Case("workflow")],
    "table-draft-message": [Case(query=LIVE)],
    "held-list": [get("held")],
    "explorer": [Case(), Case(query=MAILBOX)],
    "explorer-folders": [get("folder", **MAILBOX)],
    "explorer-messages": [get("live subject", **MAILBOX)],
    "explorer-message": [get("live", **LIVE)],
    "explorer-html": [get("live", **LIVE)],
    "explorer-send": [Case(query=LIVE, body={"workflow": "{idle.pk}"})],
    "explorer-save": [post(query=LIVE, data_object="{object_name}")],
    "run-saving-message": [Case("run", query=LIVE), Case("run", query={"mailbox": "open-mail"})],
    "data-list": [get("object table")],
    "data-detail": [get("subject sender", "object"), get("column cell", "table")],
    "data-export": [
        *(get("subject body", "object", format=each) for each in WRITERS),
        *(get("column cell", "table", format=each) for each in EXPORT_FORMATS),
    ],
    "data-query": [
        get("object"),
        get("table column", shared=True),
        Case(query={"from": "{table.pk}"}),
        *(Case(body=each.body) for each in QUERIES),
        *(Case(body=QUERIES[0].body | {"format": each}) for each in ("csv", "xlsx")),
    ],
    "cell-source": [get("column cell attachment subject sender", "load")],
    "data-view": [get("column cell", "table"), get("cell", "table", format="xlsx")],
    "view-new": [post("table", name="New", settings="_total=Pay")],
    "saved-view": [get("view cell", "view"), get("cell", "view", format="csv")],
    "view-change": [post("view", name="Taken", settings="_total=Pay")],
    "view-delete": [post("view")],
    "data-link": [post("table"), post("object"), post("table", {"_total": "Pay"})],
    "view-link": [post("view")],
    "query-link": [Case(body=each.body) for each in QUERIES],
    "link-list": [get("view table", shared=True)],
    "link-keep": [post("link", **{"for": "7d"})],
    "link-revoke": [post("link")],
    "excel-link": NOTHING,  # It is tried below, with its secret.
    "load-list": [get("attachment upload", "table")],
    "load-checks": [get("attachment column note", "checked")],
    "review-detail": [
        Case("review", "subject cell", body=ACCEPT, changes=True),
        Case("approval", "cell", body=ACCEPT, changes=True),
        post("approval", decision="reject"),
    ],
    "review-again": [post("review")],
    "load-undo": [post("load")],
    "search": [get("subject", q="Figures"), get("document", q="zq{kind}textqz")],
    "workflow-detail": [
        *(Case("workflow", query={"step": step}) for step in "135"),
        get("hook", "hook", step="trigger"),
    ],
    "workflow-edit": NOTHING,  # Each of its commands is tried below.
    "workflow-versions": [Case("workflow")],
    "workflow-reprocess": [
        Case("mended", "subject", body={"first": "2026-03-01"}, changes=True),
        post("mended", recent=""),
    ],
    "reprocess-detail": [get("attachment table note", of) for of in ("preview", "reprocess")],
    "reprocess-again": [post("preview", apply=""), post("reprocess")],
    "reprocess-undo": [post("reprocess")],
    "workflow-delete": [post("draft")],
    "run-answer": [get("live", "dry_run", path="1")],
    "older-mail": [Case(query={"looks": "{dry_run.pk}"})],
    "run-list": [get("error")],
    "run-detail": [get("subject", "run"), get("note cell", "loading"), get("error", "failing")],
    "run-step": [get("subject", "run"), get("note", "loading", path="4", log="")],
    "run-cancel": [post("queued")],
    "run-resume": [post("stopped")],
    "run-again": [post("stopped")],
    "run-retry": [post("failing")],
    "run-dismiss": [post("failing")],
    "file-list": [get("attachment unpacked upload")],
    "file-upload": [post(vault="{vault.pk}", files=UPLOAD)],
    "file-labels": [
        post(file="{file.pk}", label="New"),
        post(file="{file.pk}", label="Pay", remove=""),
    ],
    "file-detail": [get("subject", "file"), get("text", "pdf")],
    "file-download": [get("bytes unpacked", "unpacked")],
    "file-preview": [get("cell", "file"), get("document", "pdf", shared=True)],
    "vault-list": [get("account outbox signedout")],
    "vault-edit": [post("vault", name="Taken")],
    "vault-remove": [Case("vault")],
    "connection-detail": [get("account", "connection")],
    "connection-edit": [get("account", "connection")],
    "connection-thorough": [Case("connection"), post("sender", send_to="a@x.example")],
    "connection-test": [Case("connection", "sender")],
    "connection-filters": [post("connection", subject_contains="Pay")],
    "connection-debug": [post("connection", switch="on")],
    "connection-move": [post("connection", **{"connection-vault": "{open.pk}"})],
    "connection-remove": [post("sender")],
}

PLAIN_ENDPOINTS = """
    get:api-event-kinds get:api-subscriptions delete:api-subscription get:api-schedules
    get:api-actions get:api-triggers get:api-labels post:api-labels get:api-workflows
    get:api-reconciliation-failures post:api-mcp post:api-workflows
"""
CHOSEN = [post(ids=["unsaved-{failure.pk}"]), post(ids=["{item.pk}"]), post(all=True)]
SAY = {"action": "log", "with": {"message": "Taken"}}
SAVE = MAILBOX | {"subject_contains": "Unsaved", "data_object": "{object_name}"}
# Open mail, into a closed data object.
SAVE_INTO = Case(body={"mailbox": "open-mail", "data_object": "{object_name}"})
ENDPOINTS = dict.fromkeys(PLAIN_ENDPOINTS.split(), NOTHING) | {
    "get:api-retention": [Case("object")],
    "put:api-retention": [post("object", keep_days=None, legal_hold=True)],
    "post:api-email-delete": [post("email", confirm=True)],
    "get:api-reconciliations": NOTHING,
    "post:api-reconciliations": [post(**MAILBOX)],
    "get:api-reconciliation": [get("held", "report")],
    "get:api-today": [get("missing late")],
    "get:api-expectations": [get("missing")],
    "post:api-expectations": [post(shared=True, **EXPECTED)],
    "get:api-expectation": [get("missing", "expectation")],
    "put:api-expectation": [post("expectation", **EXPECTED)],
    "delete:api-expectation": [post("expectation")],
    "post:api-waive": [post("expectation", **WAIVER)],
    "post:api-unwaive": [post("expectation", day="2026-03-03")],
    "post:api-file-delete": [post("upload", confirm=True)],
    "get:api-health": [get("signedout")],
    "get:api-evidence-pack": [get("subject cell", received_from="2026-03-01")],
    "get:api-sent": [get("missing"), get("recipient note", state="uncertain")],
    "post:api-sent-delivered": [post("sent")],
    "post:api-sent-again": [post("sent")],
    "post:api-subscriptions": [Case(body={"kind": "run.failed", "webhook": "limited-gone"})],
    "get:api-notifications": [get("signedout")],
    "post:api-notification-retry": [post("notification", shared=True)],
    "post:api-notification-dismiss": [post("notification", shared=True)],
    "get:api-email": [get("subject sender body attachment", "email")],
    "get:api-email-original": [get("subject cell", "email")],
    "post:api-email-send": [post("email", workflow="{on_mail.pk}")],
    "get:api-attention": [get("subject error", shared=True), get("held")],
    "post:api-attention-retry": CHOSEN,
    "post:api-attention-dismiss": CHOSEN,
    "get:api-file-contents": [get("column", "file")],
    "get:api-email-contents": [get("subject", "email")],
    "post:api-table-draft": [Case(shows="column cell", body=SAMPLE, shared=True)],
    "post:api-table-draft-trial": [Case(shows="subject", body={"draft": DRAFT}, shared=True)],
    "get:api-table-draft-trial": [Case(query={"run": "{dry_run.pk}"})],
    "post:api-table-draft-save": [Case(body={"draft": DRAFT})],
    "get:api-held": [get("held")],
    "post:api-held-release": [post("held")],
    "post:api-held-reject": [post("held")],
    "get:api-mailboxes": [get("account")],
    "get:api-folders": [get("folder", "mailbox")],
    "get:api-messages": [get("live", "mailbox")],
    "get:api-message": [get("live", "mailbox", folder="INBOX", id="{message}")],
    "post:api-save": [post(**SAVE), SAVE_INTO],
    "post:api-save-dry": [post(**SAVE)],
    "post:api-save-all": [post(**SAVE)],
    "post:api-save-all-dry": [post(**SAVE)],
    "get:api-data-objects": [get("object"), get("table column", shared=True)],
    "get:api-data-object": [get("object", "object")],
    "get:api-records": [get("subject", "object"), get("cell", "table")],
    "post:api-query": QUERIES,
    "get:api-loads": [get("attachment", "table")],
    "get:api-load-checks": [get("column cell note", "checked")],
    "get:api-reviews": [get("attachment cell", shared=True)],
    "get:api-review": [get("column cell", "review"), get("cell", "approval")],
    "get:api-review-rows": [get("cell", "review")],
    "post:api-review-decide": [post("review", **ACCEPT), post("approval", **ACCEPT)],
    "post:api-load-undo": [post("load")],
    "get:api-runs": [get("error")],
    "get:api-run": [get("subject", "run"), get("live", "dry_run"), get("error", "failing")],
    "get:api-run-steps": [get("note", "loading")],
    "get:api-run-output": [get("subject", "run")],
    "post:api-run-cancel": [post("queued")],
    "post:api-run-resume": [post("stopped")],
    "post:api-run-again": [post("stopped")],
    "post:api-run-dismiss": [post("failing")],
    "get:api-workflow": [Case("hook")],
    "put:api-workflow": [post("idle", version=1, definition={"name": "Taken", "steps": [SAY]})],
    "post:api-activate": [post("draft")],
    "post:api-pause": [post("idle")],
    "post:api-start": [post("hook")],
    "post:api-dry-run": [post("hook")],
    "post:api-reprocess-start": [
        post("mended", emails=["{email.pk}"], dry_run=True),
        post("mended", to="2026-03-09"),
    ],
    "get:api-reprocesses": NOTHING,
    "get:api-reprocess": [get("subject attachment note", of) for of in ("preview", "reprocess")],
    "post:api-reprocess-undo": [post("reprocess")],
    "get:api-files": [get("attachment upload"), get("document", search="zq{kind}textqz")],
    "post:api-files": [post(vault="{vault.name}", file=UPLOAD, shared=True)],
    "get:api-file": [get("attachment", "file")],
    "get:api-file-download": [get("cell", "file")],
    "get:api-file-text": [get("text", "pdf")],
    "post:api-file-labels": [post("file", remove=["Pay"])],
    "get:api-connections": [get("account signedout")],
    "get:api-feed": [get("subject attachment", shared=True)],
}
# Everyone may read a workflow, and some pages refuse with a message, after a redirect.
NOT_REFUSED = {
    "workflow-reprocess",
    "workflow-first-run",
    "workflow-delete",
    "run-cancel",
    "workflow-detail",
    "workflow-versions",
    "api-workflow",
    "notification-dismiss",
}

ROUTES = {route.name: route for route in routes() if not route.in_admin}
WITH_TOKEN = [
    f"{method}:{name}" for name, route in ROUTES.items() if route.is_api for method in route.methods
]


def test_every_route_has_a_case():
    assert len(ROUTES) == sum(not route.in_admin for route in routes()), "Name each route."
    pages = [name for name, route in ROUTES.items() if not route.is_api]
    assert_covered(pages, PAGES, "page", "PAGES")
    assert_covered(WITH_TOKEN, ENDPOINTS, "endpoint", "ENDPOINTS")


def send(world, person, route, method, case, held):
    """None if this vault has no such thing."""
    try:
        thing = vars(held)[case.of] if case.of else 1
        query, body = held.fill(case.query), held.fill(case.body)
    except KeyError:
        assert held is world.personal
        return None
    path = route.path(getattr(thing, "pk", thing))
    files = {name: SimpleUploadedFile("a.txt", b"a") for name in body if body[name] == UPLOAD}
    client, options = person.api, {"content_type": "application/json"}
    if not route.is_api:
        client = person.api if route.name == "metrics" else person.browser
        options = {"headers": {"Authorization": "Bearer metrics", "Referer": "/settings/holidays/"}}
    with probing(world) as probe:
        probe.typed += [query, body]
        call, url = getattr(client, method), f"{path}?{urlencode(query)}"
        if method == "get":
            reply = call(url, headers=options.get("headers"))
        else:
            reply = call(url, body | files, **({} if files else options))
        probe.status = reply.status_code
        probe.seen += shown_by(reply)
        probe.seen += getattr(reply.wsgi_request, "_messages", ())
        probe.seen.append(dict(getattr(reply.wsgi_request, "session", {})))
        probe.seen.append(probe.seen.pop(1))
        if "workflows_run" in probe.tables and held in world.closed_to(person):
            settle()
    return probe


def walk(world, route, methods, cases, outsiders):
    for case in cases:
        for person, held in outsiders:
            if world.within_limits(person, case.of):
                continue
            for method in methods:
                if not (probe := send(world, person, route, method, case, held)):
                    continue
                who = f"By {method.upper()} with {case}, {person}"
                for closed in world.closed_to(person):
                    probe.must_find_nothing(closed, who)
                if case.of and route.name not in NOT_REFUSED:
                    assert probe.status in (400, 403, 404, 405), f"{who} got {probe.status}"
        control(world, route, methods, case)


def control(world, route, methods, case):
    for_admins = route.rule == "admin" or route.name == "api-retention"
    person = world.admin if for_admins else world.member
    for held in [world.limited] + [world.personal] * (not case.shared and not for_admins):
        if case.shows and (probe := send(world, person, route, methods[0], case, held)):
            if probe.status == 405:
                probe = send(world, person, route, methods[-1], case, held)
            probe.must_find(held, case.shows, person)
        if case.changes and (probe := send(world, person, route, methods[-1], case, held)):
            assert probe.changed[held], (
                f"The probe is blind: with {case}, {person} changed nothing in the {held.kind} "
                f"vault, and got {probe.status} {probe.seen[1:-1]} {probe.seen[-1][:300]}"
            )


@pytest.mark.parametrize("name", PAGES)
def test_page(world, name):
    walk(world, ROUTES[name], ["get", "post"], PAGES[name], world.people_outside)


def test_a_link_for_excel_shows_nothing_once_its_maker_has_left_the_vault(world):
    held = world.limited
    with probing(world) as probe:
        probe.seen += shown_by(Client().get(held.link_address))
    probe.must_find(held, "column cell", "Its holder")

    with probing(world) as probe:
        held.vault.members.remove(world.bob)
        probe.seen.append(Client().get(held.link_address).content)

    assert b"can no longer see" in probe.seen[0]
    assert not markers_in(*probe.seen)


@pytest.mark.parametrize("key", ENDPOINTS)
def test_endpoint(world, key):
    method, name = key.split(":")
    outsiders = world.tokens_outside
    if name == "api-connections":  # A limit on mailboxes leaves a member their other connections.
        outsiders = [each for each in outsiders if each[0] is not world.limited_member]
    walk(world, ROUTES[name], [method], ENDPOINTS[key], outsiders)


@pytest.mark.parametrize("command", sorted({*COMMANDS, "press:rotate"}))
def test_command_of_the_editor(world, command):
    held = world.limited

    def give(person, workflow, step):
        draft = Draft.of(workflow.version.parsed)
        draft.data["description"] = "Edited"
        state = {"draft": draft.as_json(), "based_on": "1", "tab": "step", "step": step}
        state["do"] = f"{command}:{step}" if command == "select" else command
        with probing(world) as probe:
            url = reverse("workflow-edit", args=[workflow.pk])
            probe.seen += shown_by(person.browser.post(url, {"state": json.dumps(state)}))
            if "workflows_run" in probe.tables:
                settle()
        return probe

    for workflow, step in ((held.hook, "trigger"), (held.workflow, "3")):
        probe = give(world.editor, workflow, step)
        # A dry run of one's own is filed under the workflow.
        probe.changed[held] = [each for each in probe.changed[held] if each != "Run"]
        probe.must_find_nothing(held, "An editor")
    if command in ("save", "run", "activate", "pause", "press:rotate"):
        assert give(world.member, held.hook, "trigger").changed[held]
    if command == "refresh":
        give(world.member, held.hook, "trigger").must_find(held, "hook", "A member")


# By model, the markers that an admin finds of the limited vault.
PLAIN_MODELS = """
    Group User Workspace Token KeptAnswer Heartbeat PeriodicTask LoadChunk Snapshot RowCounter
    Label Blob FileWords Removal RemovalPause
    Delivery InboundEndpoint InboundReceipt Folder Listed MailboxCheck Watch Turn Outage Lock
    Deferred Reconciliation Holiday HealthCheck Symptom Copy KeptMessage Subscription Mailbox
    EmailWords DeletedEmail Vault ConnectorApp PendingSignIn Pace Workflow Version Schedule Firing
    ExcelLink Effect SetAside Correction Handling Reprocess ReprocessItem
"""
ADMIN = dict.fromkeys(PLAIN_MODELS.split(), "") | {
    "Event": "missing",
    "AuditEntry": "upload",
    "File": "attachment",
    "FileText": "text",
    "Ledger": "object",
    "Outcome": "object",
    "Expectation": "missing",
    "DueDay": "missing",
    "Fault": "signedout",
    "Notification": "signedout",
    "SentEmail": "recipient",
    "SavedEmail": "subject",
    "Attachment": "attachment",
    "DataObject": "object",
    "Load": "attachment",
    "Review": "cell",
    "CheckResult": "attachment",
    "LoadChange": "table",
    "TableState": "column",
    "SavedView": "view",
    "Connection": "account",
    "Run": "object",
    "StepRun": "object",
    "LogLine": "note",
    "TableChunk": "subject",
}


admin.autodiscover()


def test_every_model_in_django_admin_has_a_case():
    assert_covered([each.__name__ for each in admin.site._registry], ADMIN, "model", "ADMIN")


@pytest.mark.parametrize("model", admin.site._registry, ids=lambda model: model.__name__)
def test_model_in_django_admin(world, model):
    prefix = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
    wanted = set(ADMIN.get(model.__name__, "").split())
    # One row for each set of markers that rows hold.
    rows = {
        frozenset(markers_in(row)): row[model._meta.pk.attname] for row in model.objects.values()
    }
    personal = [pk for found, pk in rows.items() if "personal" in dict(found)]
    limited = [pk for found, pk in rows.items() if wanted & {place for _, place in found}]

    with probing(world) as probe:
        probe.seen += shown_by(world.admin.browser.get(prefix, {"all": ""}))
        for pk in {*personal, *limited[:1]}:
            probe.seen += shown_by(world.admin.browser.get(f"{prefix}{pk}/change/"))
        for pk in personal[:1]:
            probe.seen += shown_by(world.admin.browser.get(f"{prefix}{pk}/history/"))
            for page in ("change", "delete"):
                probe.seen += shown_by(
                    world.admin.browser.post(f"{prefix}{pk}/{page}/", {"post": 1})
                )

    probe.must_find_nothing(world.personal, "An admin")
    probe.must_find(world.limited, " ".join(wanted), "An admin")
