"""Runs inside an installation, by `spark shell`: fills it, or describes what it holds."""

import io
import json
import zipfile
from contextlib import redirect_stdout
from datetime import date
from pathlib import Path

from django.apps import apps
from django.conf import settings

from core.models import User, Workspace
from core.search.index import having_words
from core.search.words import terms_of
from files.labels import create_label
from files.models import File, FileWords
from ingestion.mailbox import address
from ingestion.mailbox.delivery import deliver
from monitoring.expectations.checking import check
from monitoring.expectations.editing import save_expectation
from monitoring.expectations.settings import ExpectationSettings
from monitoring.health.check import set_ping_address
from monitoring.models import Expectation, Holiday
from outbound.models import Copy, KeptMessage, SentEmail
from outbound.notifications.announcing import announce
from records.models import EmailWords, SavedEmail
from spark.cli import cli
from tests.support.actors import SYSTEM
from tests.support.mail import make_email
from upkeep.backup.database import lasting_models
from vaults.models import Connection, ConnectorApp, Vault
from workflows.definitions import editing
from workflows.definitions.versions import definition_of
from workflows.definitions.yaml_files import read_workflows
from workflows.engine.dispatch import dispatch
from workflows.models import UNFINISHED, Run, Schedule, Workflow
from workflows.runs import control
from workflows.runs.starting import start_workflow

WORKFLOWS = b"""
name: Save mail
trigger: {type: schedule, cron: "0 6 1 1 *", time_zone: Europe/London}
steps:
  - action: save_emails
    with: {mailbox: workspace, data_object: Mail, labels: [NAV]}
---
name: Tell ops
steps:
  - action: send_email
    with: {connection: relay, to: ops@fund.example, subject: Loaded, body: Done}
---
name: Load NAV
trigger: {type: file_received, extension: csv}
steps:
  - action: read_table
  - action: save_rows
    with: {data_object: NAV, mode: replace, scope: [Fund]}
    on_success:
      - action: run_workflow
        with: {workflow: Tell ops}
---
name: Broken
steps:
  - action: read_table
    with: {path: absent.csv}
"""


def command(*arguments):
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with redirect_stdout(out):
        cli.main(arguments, standalone_mode=False)
    return out.buffer.getvalue().decode()


def fill():
    """It needs an SMTP connection named relay."""
    _people()
    _settings()
    for definition in read_workflows(WORKFLOWS):
        editing.activate(editing.save_workflow(definition, SYSTEM), SYSTEM)
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as container:
        container.writestr("positions.txt", "Woodgrove holds 12 lots")
    receive("NAV für März 基金", {"nav.csv": b"Fund,NAV\r\nAlpha,1.50\r\nBeta,2.25\r\n"})
    receive("Positions", {"positions.zip": zipped.getvalue()})
    save_and_trigger()
    control.see_through(start_workflow(Workflow.objects.get(name="Broken"), actor=SYSTEM))
    given = {"name": "Daily NAV", "mailbox": "workspace", "from": "fabrikam.example"}
    check(save_expectation(ExpectationSettings.model_validate(given), SYSTEM))
    command("reconcile", "workspace")
    command("notifications", "subscribe", "ann", "run.failed")
    announce()
    kept = KeptMessage.objects.create(raw=b"Subject: \xff\0\r\n\r\n", sender="spark@fund.example")
    doubt = {"key": "alone", "subject": "Lost", "recipient": "cfo@fund.example", "kept": kept}
    SentEmail.objects.create(vault=Vault.default(), state="uncertain", **doubt)
    Copy.objects.create(key="0" * 64, destination="exchange", path="nav.csv")


def _people():
    command("login")
    ann = User.objects.create_user("ann", "ann@fund.example", "a long password", role="editor")
    Vault.objects.create(name="Ann's", owner=ann)
    command("vault", "set", "Finance", "--member", "ann")
    command("token", "reports")


def _settings():
    address.turn_on(SYSTEM)
    create_label("NAV", SYSTEM)
    Workspace.objects.update(allowed_addresses="127.0.0.1")
    Holiday.objects.create(day=date(2026, 12, 25), name="Christmas")
    set_ping_address("http://127.0.0.1:9/ping", SYSTEM)
    app = ConnectorApp(name="gmail", config={"client_id": "made-up"})
    app.secret = {"client_secret": "made up"}
    app.save()
    notes = Path(settings.HOME, "exchange", "in", "notes.txt")
    notes.parent.mkdir(parents=True)
    notes.write_text("Left for a workflow")


def receive(subject, attachments):
    own = address.address_of(address.workspace_mailbox())
    deliver(make_email(subject, attachments=attachments), "nav@fabrikam.example", own)


def save_and_trigger():
    control.see_through(start_workflow(Workflow.objects.get(name="Save mail"), actor=SYSTEM))
    work_off()


def work_off():
    """What a server would do by itself."""
    dispatch()
    for run in Run.objects.filter(status__in=UNFINISHED):
        control.see_through(run)
    announce()


def _found(rows, index, search):
    return [str(row) for row in having_words(rows.order_by("pk"), index, terms_of(search))]


def describe():
    """As users meet it, so that it holds whatever becomes of the models."""
    told = {
        "emails": list(map(json.loads, command("export", "Mail").splitlines())),
        "rows": list(map(json.loads, command("export", "NAV").splitlines())),
        "runs": json.loads(command("runs", "--json")),
        "subscriptions": json.loads(command("notifications", "subscriptions", "--json")),
        "mailbox": address.workspace_mailbox().local_part,
        "users": [[u.username, u.role, u.tokens.count()] for u in User.objects.order_by("pk")],
        "signs_in": User.objects.get(username="ann").check_password("a long password"),
        "members": {v.name: list(map(str, v.members.all())) for v in Vault.objects.all()},
        "secrets": {each.name: each.secret for each in Connection.objects.all()},
        "workflows": {w.name: definition_of(w).as_data() for w in Workflow.objects.all()},
        "schedules": [str(each) for each in Schedule.objects.all()],
        "sent": [[e.recipient, e.state] for e in SentEmail.objects.order_by("pk")],
        "kept": [bytes(each.raw).hex() for each in KeptMessage.objects.all()],
        "expected": [each.settings.sender for each in Expectation.objects.all()],
        "found": _found(SavedEmail.objects, EmailWords, "marz 基金")
        + _found(File.objects, FileWords, "positions"),
        "verified": json.loads(command("verify", "--json")),
        "exchange": Path(settings.HOME, "exchange", "in", "notes.txt").read_text(),
    }
    print(json.dumps(told))


def every_row():
    """Each table's values, as Django reads them."""
    tables = {
        table: [dict(row) for row in model._base_manager.order_by("pk").values()]
        for table, model in lasting_models(apps).items()
    }
    print(json.dumps(tables, default=lambda v: v.hex() if isinstance(v, bytes) else str(v)))
