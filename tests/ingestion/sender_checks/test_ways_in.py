"""Each way by which an email or its files can reach a workflow is closed while it is held."""

import json

import pytest
from django.db import transaction
from django.utils import timezone

from common.errors import SparkError
from files.models import File
from ingestion.saving.later_files import Download, retry_locked
from ingestion.sender_checks.holds import hold
from ingestion.sender_checks.review import reject, release
from records.lookups import file_named, usable_files
from records.models import SavedEmail
from tests.ingestion.sender_checks.support import FILES, on_file, work
from tests.support.actors import SYSTEM
from tests.support.containers import add_password, zipped
from tests.support.mail import make_email
from tests.support.processes import HOST
from tests.support.saving import save_emails
from tests.support.signing import save_and_hold, signed
from tests.support.web_server import allow_addresses, web_server
from tests.support.workflows import activate, apply, logged, run

either_way = pytest.mark.parametrize("decide", [release, reject])


@either_way
def test_files_that_are_unlocked_meanwhile_wait(inbox, decide):
    on_file("extension: csv")
    inbox.receive(attachments={"pack.zip": zipped(FILES, "right")})
    [email] = save_and_hold()
    add_password("right")
    assert retry_locked() == 1
    work()
    assert logged() == []

    decide(email, SYSTEM)
    work()

    assert logged() == ["file"] * (decide is release)


@either_way
def test_a_file_that_is_downloaded_as_its_email_becomes_held_waits(inbox, monkeypatch, decide):
    def hold_and_attach(download, *more, attach=Download.attach):
        with transaction.atomic():
            hold(SavedEmail.objects.get(), "verified")
        attach(download, *more)

    monkeypatch.setattr(Download, "attach", hold_and_attach)
    on_file()
    allow_addresses(HOST)
    with web_server() as site:
        site.pages["/nav.csv"] = 200, {}, FILES["nav.csv"]
        inbox.receive(html=f'<a href="{site.url}/nav.csv">Get</a>')
        run(f"""
            name: Download
            steps:
              - {{action: save_emails, with: {{mailbox: ops}}}}
              - {{action: download_link, with: {{hosts: {HOST}, text_contains: Get}}}}
        """)
    work()
    assert (File.objects.count(), logged()) == (1, [])

    decide(SavedEmail.objects.get(), SYSTEM)
    work()

    assert logged() == ["file"] * (decide is release)


@either_way
def test_email_received_waits_for_the_verdict_or_a_person(inbox, decide):
    workflow = activate("""
        name: Watch
        trigger: {type: email_received, mailbox: ops, require_verified_sender: true, every: 1h}
        steps: [{action: log, with: {message: "{{subject}}"}}]
    """)
    inbox.receive(raw=signed(make_email("Signed")), at=timezone.now())
    inbox.receive("Unsigned", at=timezone.now())
    workflow.schedules.update(due_at=timezone.now())
    work()
    assert logged() == ["Signed"]

    decide(SavedEmail.objects.get(held=True), SYSTEM)
    work()

    assert logged() == ["Signed"] + ["Unsigned"] * (decide is release)


@either_way
def test_a_held_file_is_not_found_by_its_name_or_id(inbox, decide):
    inbox.receive(attachments=FILES)
    save_emails()
    inbox.receive(attachments={"nav.csv": b"Fund,NAV\nForged,9\n"})
    [email] = save_and_hold()
    genuine, forged = File.objects.order_by("pk")

    assert (file_named("nav.csv", SYSTEM), list(usable_files(SYSTEM))) == (genuine, [genuine])
    with pytest.raises(SparkError, match="held or was rejected"):
        file_named(str(forged.pk), SYSTEM)

    decide(email, SYSTEM)

    assert file_named("nav.csv", SYSTEM) == (forged if decide is release else genuine)


def step(action, **settings):
    return {"action": action, "with": settings}


def log(message):
    return step("log", message=message)


def saving():
    save = step("save_emails", mailbox="ops", subject_contains="NAV", require_verified_sender=True)
    return [log("before"), save, log("got {{$rows}}")]


def logged_on_release():
    before = len(logged())
    release(SavedEmail.objects.get(held=True), SYSTEM)
    work()
    return logged()[before:]


def run_after_a_save(inbox, nest):
    inbox.receive("Cash")
    inbox.receive("Cash")
    inbox.receive("NAV")
    steps = [step("save_emails", mailbox="ops", subject_contains="Cash"), nest, log("end")]
    assert run(json.dumps({"name": "Outer", "steps": steps})).error == ""


def test_released_mail_goes_on_in_the_branch_that_held_it(inbox):
    choice = step("if", value="{{$rows}}", compare_to="2")
    run_after_a_save(inbox, choice | {"then": saving(), "else": [log("else")]})

    assert logged_on_release() == ["got 1"]


def test_released_mail_repeats_no_other_turn_of_a_loop(inbox):
    run_after_a_save(inbox, {"action": "for_each", "steps": saving()})

    assert logged_on_release() == ["got 1"]


def test_released_mail_goes_on_in_todays_version_of_the_nested_workflow_that_held_it(inbox):
    apply(json.dumps({"name": "Inner", "steps": saving()}))
    run_after_a_save(inbox, step("run_workflow", workflow="Inner"))
    apply(json.dumps({"name": "Inner", "steps": [*saving()[:2], log("has {{$rows}}")]}))

    assert logged_on_release() == ["has 1", "end"]
