import json

import pytest
from django.test import Client

from core.models import AuditEntry
from files.models import File, Label
from files.uploads import upload
from tests.support.actors import SYSTEM
from tests.support.editor import EditorPage, sign_in
from tests.support.workflows import activate, apply, logged, settle
from vaults.models import Vault
from workflows.definitions.versions import definition_of
from workflows.models import Run, Workflow

LOG = "name: NAV\nsteps: [{action: log, with: {message: hello}}]"
TREE = """
    name: NAV
    steps:
    - {action: log, with: {message: first}}
    - {action: if, with: {value: x}, then: [{action: filter_rows, with: {column: A}}]}
"""


def saved():
    return definition_of(Workflow.objects.get(name="NAV")).as_data()


def test_edits_survive_moving_between_steps_even_when_wrong(edit):
    page = edit(TREE)
    page.do("select:2", {"with.message": "changed", "options.retries": "many"})
    page.do("show:variables").do("select:1")

    assert (page.value("with.message"), page.value("options.retries")) == ("changed", "many")
    assert "Give a whole number" in page.error("options.retries")
    assert page.text("saved-state") == "Unsaved changes"
    assert saved()["steps"][0]["with"] == {"message": "first"}


def test_save_goes_to_the_first_mistake_and_keeps_the_rest(edit):
    page = edit(TREE).do("select:2", {"options.time_limit": "soon"}).do("save")
    assert (page.value("step"), page.toast[:10]) == ("1", "Not saved.")

    page.do("save", {"options.time_limit": "5m"})
    assert (page.text("saved-state"), saved()["steps"][0]["time_limit"]) == ("Version 2", "5m")


def test_looking_at_every_panel_changes_nothing(edit):
    page = edit("""
        name: NAV
        trigger: {type: schedule, cron: "0 7 * * *"}
        variables: [{name: since, type: date, default: today}]
        steps:
        - {action: save_emails, with: {mailbox: gone, file_name: ["a,b.csv"], max_emails: 25}}
        - {action: log, with: {message: "two\\nlines"}, on_exception: ignore}
    """)
    for command in ("select:trigger", "select:2", "show:variables", "show:about", "select:1"):
        assert page.do(command).text("saved-state") == "Version 1"


def test_a_step_shifts_into_each_branch_and_out_again(edit):
    page = edit(TREE)
    down = [page.do("shift:down").value("step") for _ in range(5)]
    up = [page.do("shift:up").value("step") for _ in range(5)]

    assert down == ["1.then.1", "1.then.2", "1.else.1", "2", "2"]
    assert up == ["1.else.1", "1.then.2", "1.then.1", "1", "1"]
    assert page.text("saved-state") == "Version 1"


def test_steps_are_added_moved_and_removed(edit):
    page = edit(TREE).do("place:1.on_failure.1").do("add:for_each").do("move:2:1")
    whole = {"1": "If", "1.then.1": "Filter Rows", "2": "Log", "2.on_failure.1": "For Each"}
    assert page.cards == whole

    assert [*page.do("remove").cards.values()] == ["Log", "For Each"]


@pytest.mark.parametrize(
    "command", ["move:2:2.then.1", "move:9:1", "move:1:7", "add:log:1.then.1", "add:import_emails"]
)
def test_an_impossible_move_is_refused_and_loses_nothing(edit, command):
    page = edit(TREE)
    before = page.cards
    assert page.do(command).toast
    assert page.do("refresh").cards == before


def test_nesting_stops_at_the_limit(edit):
    page = edit()
    for depth in range(12):
        page.do(f"add:for_each:{'1.steps.' * depth}1")
    assert "nested 10 deep" in page.toast
    assert len(page.cards) == 11


@pytest.mark.parametrize(
    "state",
    [
        "",
        "[]",
        json.dumps({"draft": '{"steps": 1}', "based_on": "1"}),
        json.dumps({"draft": '{"trigger": {"type": "\\u0000"}}', "based_on": "1"}),
    ],
)
def test_an_unreadable_post_gets_a_message(edit, state):
    page = edit()
    reply = page.client.post(page.url, {"state": state}, headers={"HX-Request": "true"})
    assert (reply.status_code, "danger" in reply["HX-Trigger"]) == (204, True)


def test_two_peoples_edits_do_not_overwrite_each_other_unasked(edit):
    ann = edit(LOG)
    EditorPage(sign_in(Client(), "bob"), Workflow.objects.get()).do("save", {"with.message": "Bob"})

    ann.do("save", {"with.message": "Ann"})
    assert "bob saved version 2 while you were editing" in ann.text()
    assert (ann.value("with.message"), saved()["steps"][0]["with"]) == ("Ann", {"message": "Bob"})

    assert ann.do("save:2").text("saved-state") == "Version 3"
    assert saved()["steps"][0]["with"] == {"message": "Ann"}


@pytest.mark.parametrize("command", ["save", "select:1", "remove", "prepare_run", "activate"])
def test_an_untouched_page_moves_on_to_a_colleagues_version(edit, command):
    ann = edit(LOG)
    EditorPage(sign_in(Client(), "bob"), Workflow.objects.get()).do("save", {"with.message": "Bob"})

    ann.do(command)
    assert "bob saved version 2 since this page was opened" in ann.text()
    assert "Save mine over it" not in ann.text()
    assert (ann.value("with.message"), ann.text("saved-state")) == ("Bob", "Version 2")
    assert (Workflow.objects.get().state, Run.objects.count()) == ("draft", 0)


def test_the_same_edit_in_two_tabs_is_no_conflict(edit):
    one, other = edit(LOG), edit(LOG)
    one.do("save", {"with.message": "Same"})
    assert other.do("save", {"with.message": "Same"}).text("saved-state") == "Version 2"


def test_a_workflow_that_was_deleted_meanwhile_can_be_saved_anew(edit):
    page = edit(LOG).do("refresh", {"with.message": "Mine"})
    form = page.form
    Workflow.objects.all().delete()

    assert "This workflow has been deleted" in page.do("save").text()
    page.form = form  # The page shows the notice, and keeps the rest.
    reply = page.do("save_as_new").reply
    assert reply["HX-Redirect"] == f"/workflows/{Workflow.objects.get().pk}/"
    assert saved()["steps"][0]["with"] == {"message": "Mine"}


def test_cards_name_files_and_rows_and_mark_steps_that_run_otherwise(edit):
    file = upload("prices.csv", b"A\n1\n", Vault.default(), SYSTEM)
    columns = json.dumps([{"name": name} for name in "ABCDEF"])
    page = edit(f"""
        name: NAV
        steps:
        - {{action: read_table, with: {{file: "{file.pk}"}}}}
        - {{action: map_columns, with: {{columns: {columns}}}, on_exception: ignore}}
        - {{action: log, with: {{message: x}}, execute_if_error: true}}
    """)
    assert "File: prices.csv" in page.text("card-1")
    assert "Columns: A, B, C, D and 2 more" in page.text("card-2")
    assert "Errors ignored" in page.text("card-2")
    assert ["after an error" in page.text(f"card-{n}") for n in "123"] == [False, False, True]

    File.objects.update(vault=Vault.objects.create(name="Closed", limited=True))
    assert "prices.csv" not in page.do("refresh").reply.text
    assert "closed to you" in page.text("card-1")


def test_a_label_is_made_from_the_panel(edit):
    page = edit("name: NAV\nsteps: [{action: save_emails, with: {mailbox: workspace}}]")
    page.do("refresh", {"with.labels": "Q: NAV"})
    (command,) = page.form.xpath("//@data-do[starts-with(., 'make:')]")

    assert "Make the label" not in page.do(command).text()
    assert (Label.objects.get().name, page.value("with.labels")) == ("Q: NAV", "Q: NAV")


def test_an_active_workflow_is_not_saved_broken_and_can_be_paused(edit):
    page = edit(LOG).do("prepare_activation").do("activate").do("select:1")
    page.do("save", {"with.message": ""})
    assert page.error("with.message") == "This is required."

    page.do("pause").do("save")
    assert Workflow.objects.get().state == "paused"
    assert [*AuditEntry.objects.filter(actor="ann").order_by("pk").values_list("action")] == [
        ("Activated a workflow",),
        ("Paused a workflow",),
        ("Saved a workflow",),
    ]


def test_several_schedules_are_shown_in_words_and_armed(edit):
    page = edit(LOG).do("trigger:schedule").do("add_row:with.schedules")
    assert "either cron or every" in page.error("with.schedules.1")

    page.do("refresh", {"with.schedules.1.cron": "0 7 * * *"})
    assert "Every 10 minutes; At 07:00 every day (UTC)" in page.text("card-trigger")
    page.do("prepare_activation").do("activate")
    assert Workflow.objects.get().schedules.count() == 2


def test_the_webhook_address_can_be_changed_and_is_not_a_viewers_to_see(edit):
    page = edit(f"{LOG}\ntrigger: webhook", step="trigger")
    old = Workflow.objects.get().hook_token
    assert old in page.reply.text
    assert old not in page.do("press:rotate").reply.text

    workflow = Workflow.objects.get()
    viewer = EditorPage(sign_in(Client(), "vic", "viewer"), workflow, step="trigger")
    assert workflow.hook_token in page.reply.text
    assert workflow.hook_token not in viewer.reply.text


def test_a_viewer_reads_the_settings_and_has_no_controls(client, db):
    page = EditorPage(sign_in(client, "vic", "viewer"), apply(TREE), step="2.then.1")
    assert "ColumnA" in page.text("side")
    assert page.form.xpath("//*[@id='editor']//*[self::input or self::button[@data-do]]") == []


def test_a_viewer_sees_what_the_variables_stand_for(client, db):
    workflow = apply(f"{LOG}\nvariables: [{{name: since, type: date, default: yesterday}}]")
    assert "sinceyesterday" in EditorPage(sign_in(client, "vic", "viewer"), workflow).text("side")


def test_run_asks_for_the_variables_and_saves_first(edit):
    page = edit(f"{LOG}\nvariables: [{{name: n, type: number}}]")
    page.do("prepare_run", {"with.message": "got {{n}}"}).do("run", {"given.n": "seven"})
    assert "must be a number" in page.error("given.n")

    page.do("run", {"given.n": "7"})
    settle()
    assert page.reply["HX-Redirect"] == f"/runs/{Run.objects.get().pk}/"
    assert logged() == ["got 7"]


def test_a_rename_keeps_clear_of_other_workflows(edit):
    page = edit(LOG)
    activate("name: Caller\nsteps: [{action: run_workflow, with: {workflow: NAV}}]")

    page.do("show:about").do("save", {"workflow.name": "Caller"})
    assert "Another workflow is named" in page.error("workflow.name")
    page.do("save", {"workflow.name": "Daily"})

    assert {each.name for each in Workflow.objects.all()} == {"Caller", "Daily"}


def test_an_old_version_is_brought_back_by_saving_it(edit):
    apply(LOG)
    page = edit(TREE, version=1).do("save")
    assert (page.text("saved-state"), len(saved()["steps"])) == ("Version 3", 1)
