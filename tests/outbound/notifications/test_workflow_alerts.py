from datetime import timedelta

import pytest
from django.utils import timezone

from common.errors import SparkError
from core.models import Event, User
from outbound.notifications.sending import notify
from records.models import SavedEmail
from spark.notices import notices_for
from tests.outbound.notifications.conftest import FAILING, run_and_notify, told
from tests.support.actors import acting
from tests.support.editor import EditorPage
from tests.support.workflows import activate, apply, run, settle
from vaults.models import Connection, Vault
from workflows.definitions.activation import cautions
from workflows.definitions.versions import definition_of
from workflows.definitions.yaml_files import read_workflows, write_workflow
from workflows.engine.sweeper import prune
from workflows.models import Schedule

SAVING = """
    name: Save
    steps: [{action: save_emails, with: {mailbox: ops}}]
"""


def come_due(**which):
    Schedule.objects.filter(**which).update(due_at=timezone.now())
    settle()
    notify()


def titles(user):
    return [notice.title for notice in notices_for(acting(user))]


def test_the_owner_hears_once_of_a_repeating_failure_and_once_of_recovery(relay, ann, mended):
    workflow = activate(FAILING, ann)
    for _ in range(3):
        run_and_notify(workflow)
    assert "NAV failed" in titles(ann)
    assert "down" in relay.messages[0].get_content()

    mended.add("down")
    for _ in range(2):
        run_and_notify(workflow)
    assert "NAV failed" not in titles(ann)

    mended.clear()
    run_and_notify(workflow)
    assert told(relay) == [("ann", f"NAV {what}") for what in ("failed", "has recovered", "failed")]


def test_the_admins_own_a_workflow_with_no_author(relay, ann):
    User.objects.create_user("root", "root@fund.example", role="admin")
    run_and_notify(activate(FAILING))
    assert told(relay) == [("root", "NAV failed")]


def test_a_draft_a_dry_run_and_a_silenced_owner_tell_nobody(relay, ann):
    run_and_notify(apply(FAILING, ann))
    run_and_notify(activate(FAILING + "    notify_owner: false", ann))
    run(FAILING + "    notify: [{to: ann}]", dry_run=True)
    notify()
    assert told(relay) == []
    assert "NAV failed" in titles(ann)


def test_success_and_an_empty_result_are_told_apart(relay, inbox):
    workflow = activate(
        SAVING
        + "    notify: [{to: a@x.example, on_success: true}, {to: b@x.example, on_empty: true}]"
    )
    inbox.receive()
    run_and_notify(workflow)
    run_and_notify(workflow)
    assert told(relay) == [("a", "Save succeeded"), ("b", "Save had an empty result")]


def test_a_run_that_saves_only_its_own_notification_sends_no_other(relay, inbox):
    workflow = activate(SAVING + "    notify: [{to: a@x.example, on_success: true}]")
    inbox.receive()
    run_and_notify(workflow)
    inbox.account.deliver(relay.received[0].raw)
    run_and_notify(workflow)
    assert SavedEmail.objects.filter(run_id=workflow.runs.latest("pk").pk).count() == 1
    assert len(relay.received) == 1


def test_a_rule_for_one_schedule_leaves_out_the_others(relay):
    activate("""
        name: NAV
        trigger: {type: schedule, schedules: [{every: 1h}, {cron: "0 7 * * *"}]}
        steps: [{action: log, with: {message: hi}}]
        notify: [{to: a@x.example, on_success: true, schedule: "0 7 * * *"}]
    """)
    come_due(timing__every="1h")
    assert told(relay) == []
    come_due(timing__cron="0 7 * * *")
    assert told(relay) == [("a", "NAV succeeded")]


TWO_SCHEDULES = FAILING + "    trigger: {type: schedule, schedules: [{every: 1h}, {every: 2h}]}\n"


def test_one_schedules_success_does_not_pass_for_anothers_recovery(relay, ann, mended):
    activate(TWO_SCHEDULES, ann)
    for _ in range(2):
        mended.clear()
        come_due(timing__every="2h")
        mended.add("down")
        come_due(timing__every="1h")
    assert "NAV failed (schedule 2h)" in titles(ann)
    come_due(timing__every="2h")
    assert told(relay) == [
        ("ann", "NAV failed (schedule 2h)"),
        ("ann", "NAV has recovered (schedule 2h)"),
    ]


def test_a_run_of_two_schedules_is_told_of_once_and_one_by_hand_recovers_both(relay, ann, mended):
    workflow = activate(TWO_SCHEDULES + "    notify: [{to: b@x.example, schedule: 2h}]", ann)
    come_due()
    come_due()
    mended.add("down")
    run_and_notify(workflow)
    assert told(relay) == [
        (who, f"NAV {what} (schedule {every})")
        for what in ("failed", "has recovered")
        for who, every in (("ann", "1h"), ("b", "2h"))
    ]


def test_the_fault_of_a_schedule_that_was_removed_ends_with_the_next_success(relay, ann, mended):
    activate(TWO_SCHEDULES, ann)
    come_due(timing__every="2h")
    activate(TWO_SCHEDULES.replace("2h", "3h"), ann)
    mended.add("down")
    come_due(timing__every="1h")
    assert told(relay)[1:] == [("ann", "NAV has recovered (schedule 2h)")]


def test_a_failing_check_is_a_failing_workflow_and_an_idle_one_writes_nothing(relay, ann, inbox):
    activate(FAILING + "    trigger: {type: email_received, mailbox: ops}", ann)
    come_due()
    assert Event.objects.count() == 0

    for name in ("gone", "gone", "ops", "ops"):
        Connection.objects.filter(pk=inbox.connection.pk).update(name=name)
        come_due()
    assert told(relay) == [
        ("ann", "NAV failed to check for mail"),
        ("ann", "NAV checks for mail again"),
    ]
    assert Event.objects.count() == 3


def test_only_those_who_may_see_the_vault_get_the_error(relay, ann, inbox):
    User.objects.create_user("bob", "bob@fund.example")
    vault = inbox.connection.vault = Vault.objects.create(name="Payroll", limited=True)
    vault.members.add(ann)
    inbox.connection.save()
    text = """
        name: Pay
        steps: [{action: save_emails, with: {mailbox: ops}}, {action: fail, with: {message: WAGE}}]
        notify: [{to: [bob, out@x.example, ANN@fund.example]}]
    """
    run_and_notify(activate(text, ann))
    heard = sorted((each.recipients[0][:3], b"WAGE" in each.raw) for each in relay.received)
    assert heard == [("ann", True), ("bob", False), ("out", False)]


def test_notify_round_trips_without_a_secret(receiver, ann):
    workflow = apply(FAILING + "    notify: [{to: ann, webhook: pager, on_empty: true}]")
    text = write_workflow(definition_of(workflow))
    assert read_workflows(text.encode()) == [definition_of(workflow)]
    assert "notify:\n- to:\n  - ann\n  webhook: pager\n  on_empty: true\n" in text


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("{on_success: true}", "Say whom"),
        ("{to: nobody}", "neither a user's name nor an address"),
        ("{webhook: pager}", "no Webhook connection"),
        ("{to: a@x.example, schedule: 1h}", "no schedule '1h'"),
    ],
)
def test_a_rule_that_could_tell_nobody_is_refused(db, rule, message):
    with pytest.raises(SparkError, match=message):
        activate(FAILING + f"    notify: [{rule}]")


def test_with_no_sender_home_and_activation_say_so(client, ann, start_smtp):
    client.force_login(ann)
    page = EditorPage(client, apply(FAILING, ann)).do("show:activate")
    assert "Nobody will be alerted" in page.text()
    workflow = activate(FAILING, ann)
    assert "Nobody will be alerted if NAV fails" in client.get("/").text

    start_smtp().connect(default=True)
    assert "Nobody will be alerted" not in client.get("/").text
    assert cautions(definition_of(workflow), acting(ann)) == []


def test_the_tab_edits_the_rules(client, ann):
    client.force_login(ann)
    workflow = apply(FAILING + "    notify: [{to: ann}]", ann)
    page = EditorPage(client, workflow).do("show:notifications")
    assert "neither" in page.do("save", {"workflow.notify.0.to": "zed"}).error(
        "workflow.notify.0.to"
    )
    page.do("save", {"workflow.notify.0.to": "ann, b@x.example"})
    assert workflow.version.definition["notify"] == [{"to": ["ann", "b@x.example"]}]


def test_old_outcomes_are_pruned_only_once_they_are_told(db):
    run(FAILING)
    Event.objects.update(created_at=timezone.now() - timedelta(days=8))
    prune()
    assert Event.objects.count() == 1
    notify()
    prune()
    assert Event.objects.count() == 0


@pytest.mark.parametrize(
    "names_him",
    [
        "steps: [{action: send_email, with: {to_users: 'ann, bob', subject: NAV}}]",
        "steps: [{action: approve, with: {by: [bob]}}]",
        "steps: [{action: log, with: {message: Hi}}], notify: [{to: [bob, a@x.example]}]",
    ],
)
def test_home_names_the_workflows_of_someone_who_has_left(relay, ann, names_him):
    User.objects.create(username="bob", email="bob@fund.example")
    activate(f"{{name: NAV, {names_him}}}", ann)
    assert "active user" not in " ".join(titles(ann))

    User.objects.filter(username="bob").update(is_active=False)

    assert "bob is not an active user, but is named in 1 workflow" in titles(ann)


def test_an_alert_for_someone_who_has_left_reaches_nobody(relay, ann):
    User.objects.create(username="bob", email="bob@fund.example")
    activate(FAILING + "    notify: [{to: bob}]\n    notify_owner: false", ann)

    User.objects.filter(username="bob").update(is_active=False)

    assert "Nobody will be alerted if NAV fails" in titles(ann)
