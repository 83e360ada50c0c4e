"""The API and the command activate as the page does."""

from datetime import UTC, datetime

import pytest
from click.testing import CliRunner
from django.utils import timezone

from core.errors import SparkError
from core.models import User, Workspace
from ingestion.mailbox import address
from spark.cli.workflow import workflow as command
from tests.support.api_client import api_client
from tests.support.workflows import apply
from workflows.editing import definition_of, pause
from workflows.models import Workflow

pytestmark = pytest.mark.django_db

NAV = "{name: NAV, steps: [{action: save_emails, with: {mailbox: workspace}}]}"


@pytest.fixture(autouse=True)
def _mailbox(db):
    address.turn_on()


def by_api(start=None):
    url = f"workflows/{Workflow.objects.get().pk}/activate/"
    answer = api_client("manage").post(url, {} if start is None else {"start": start}).json()
    if "error" in answer:
        raise SparkError(answer["error"]["message"])
    return " ".join(answer["warnings"])


def by_command(start=None):
    options = [] if start is None else ["--start", start]
    return CliRunner().invoke(command, ["activate", "NAV", *options], catch_exceptions=False).stderr


@pytest.fixture(params=[by_api, by_command])
def activate(request):
    """Gives the warnings."""
    return request.param


def state_and_start():
    workflow = Workflow.objects.get()
    return workflow.state, definition_of(workflow).steps[0].settings.get("received_from")


@pytest.mark.parametrize(
    ("start", "saved"), [("today", "2026-03-02"), ("2026-02-10", "2026-02-09"), ("beginning", None)]
)
def test_the_start_is_a_day_of_the_workspace(activate, monkeypatch, start, saved):
    Workspace.objects.filter(pk=Workspace.current().pk).update(time_zone="Asia/Tokyo")
    monkeypatch.setattr(timezone, "now", lambda: datetime(2026, 3, 3, 5, tzinfo=UTC))
    apply(NAV)

    assert "no start day" not in activate(start)
    assert state_and_start() == ("active", saved)


def test_with_no_start_it_changes_nothing_and_warns(activate):
    workflow = apply(NAV)

    warnings = activate()

    assert "saves old mail too" in warnings
    assert "Nobody will be alerted" in warnings
    assert (state_and_start(), workflow.version.number) == (("active", None), 1)


@pytest.mark.parametrize("start", ["", "soon", "2026-02-30"])
def test_a_start_that_is_no_day_activates_nothing(activate, start):
    apply(NAV)

    with pytest.raises(SparkError, match=r"day like|blank"):
        activate(start)
    assert state_and_start() == ("draft", None)


def test_a_start_that_would_skip_a_pause_is_refused(activate):
    apply(NAV)
    activate()
    pause(Workflow.objects.get())

    with pytest.raises(SparkError, match="only to a first activation"):
        activate("today")
    assert state_and_start() == ("paused", None)


def test_the_command_keeps_the_author_and_says_that_the_file_is_behind():
    ann = User.objects.create_user("ann", role="editor")
    workflow = apply(NAV, ann)

    assert "Version 2 sets received_from" in by_command("today")
    assert workflow.version.author == ann
