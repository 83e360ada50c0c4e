import pytest

from core.models import AuditEntry
from tests.support.api_client import api_client
from tests.support.workflows import activate, apply, logged, settle
from workflows.models import Run, Workflow

pytestmark = pytest.mark.django_db

GREET = {
    "name": "Greet",
    "variables": [{"name": "who", "default": "nobody"}],
    "steps": [{"action": "log", "with": {"message": "Hello {{who}}"}}],
}


@pytest.fixture
def api():
    return api_client("read", "run", "manage")


def create(api, definition=GREET):
    return f"workflows/{api.post('workflows/', definition).json()['id']}/"


def test_a_workflow_is_created_activated_listed_and_paused(api):
    url = create(api)

    assert api.get(url).json()["definition"] == GREET
    assert api.post(f"{url}activate/").json()["state"] == "active"
    assert api.post(f"{url}pause/").json()["state"] == "paused"
    (listed,) = api.get("workflows/", name="Greet").json()["results"]
    assert (listed["trigger"], listed["variables"]) == ("manual", GREET["variables"])
    assert api.get("workflows/", name="Other").json()["results"] == []
    assert "token" in AuditEntry.objects.get(action="Paused a workflow").actor


def test_an_update_does_not_overwrite_a_later_version(api):
    url = create(api)

    first = api.put(url, {"version": 1, "definition": GREET | {"description": "first"}})
    second = api.put(url, {"version": 1, "definition": GREET | {"description": "second"}})

    assert (first.json()["version"], second.status_code) == (2, 409)
    assert api.get(url).json()["description"] == "first"


@pytest.mark.parametrize(
    ("change", "field"),
    [({"stepz": []}, "stepz"), ({"steps": [{"action": "log", "with": {"mesage": "x"}}]}, "mesage")],
)
def test_a_mistake_names_its_field_and_is_not_saved(api, change, field):
    answer = api.post("workflows/", GREET | change)

    assert (answer.status_code, answer.json()["error"]["field"]) == (400, field)
    assert not Workflow.objects.exists()


def test_an_incomplete_draft_tells_its_problems_and_cannot_be_activated(api):
    url = create(api, {"name": "Empty"})

    assert api.get(url).json()["problems"] == ["It has no steps. Add one."]
    assert api.post(f"{url}activate/").status_code == 409


def test_a_run_is_polled_at_its_location(api):
    started = api.post(f"{create(api)}run/", {"variables": {"who": "Ann"}})
    assert (started.status_code, started.json()["status"]) == (202, "queued")

    settle()

    polled = api.get(started["Location"], wait=5).json()
    assert (polled["status"], polled["steps"][0]["log"]) == ("succeeded", ["Hello Ann"])
    assert logged() == ["Hello Ann"]


def test_a_dry_run_is_marked_as_one(api):
    assert api.post(f"{create(api)}dry-run/").json()["dry_run"] is True


@pytest.mark.parametrize(
    ("query", "body", "field"), [("?wait=31", {}, "wait"), ("", {"variables": {"x": "1"}}, "x")]
)
def test_a_bad_request_starts_nothing(api, query, body, field):
    answer = api.post(f"{create(api)}run/{query}", body)

    assert (answer.json()["error"]["field"], Run.objects.count()) == (field, 0)


def test_schedules_say_when_they_are_next_due(api):
    activate("""
        name: Hourly
        trigger: {type: schedule, every: 1h}
        steps: [{action: log, with: {message: hi}}]
    """)
    apply("name: By hand")

    (schedule,) = api.get("schedules/").json()["results"]

    assert (schedule["when"], len(schedule["next_runs"])) == ("Every hour", 3)


def test_actions_and_triggers_come_with_the_schemas_of_their_settings(api):
    actions = {each["name"]: each for each in api.get("actions/").json()["results"]}
    triggers = {each["name"]: each for each in api.get("triggers/").json()["results"]}

    assert actions["save_emails"]["settings"]["properties"]["max_emails"]["maximum"] == 100
    assert "save_chosen_emails" not in actions
    assert triggers["email_received"]["settings"]["required"] == ["mailbox"]
