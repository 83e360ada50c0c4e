"""The workflows whose trigger names an expectation."""

from collections.abc import Iterator

from django.urls import reverse
from pydantic import ValidationError

from core import audit
from core.errors import SparkError, listed
from core.limits import within_limits
from core.models import User
from core.notices import Notice
from monitoring.expectations.events import TRIGGER_TYPES, DeliverySettings
from monitoring.models import Expectation
from workflows.editing import latest_versions
from workflows.models import Version, Workflow, WorkflowState


def _naming(**which: object) -> Iterator[tuple[Version, list[str]]]:
    """The latest version of each, and the names that it gives."""
    versions = latest_versions().filter(workflow__trigger_type__in=TRIGGER_TYPES, **which)
    for version in versions.order_by("workflow__name"):
        try:
            names = DeliverySettings.model_validate(version.parsed.trigger_settings).expectations
        except ValidationError:  # A draft may be incomplete.
            continue
        yield version, names


def follow_rename(old: str, new: str) -> None:
    """Call it in a transaction. Each new version keeps its author, whose access it runs with."""
    locked = Workflow.objects.filter(trigger_type__in=TRIGGER_TYPES).order_by("pk")
    list(locked.select_for_update(no_key=True).values_list("pk"))
    for version, names in _naming():
        if old not in names:
            continue
        renamed = [new if name == old else name for name in names]
        trigger = version.definition["trigger"] | {"expectations": renamed}
        saved = version.workflow.versions.create(
            number=version.number + 1,
            definition=version.definition | {"trigger": trigger},
            step_ids=version.step_ids,
            author=version.author,
        )
        audit.record("Saved a workflow", f"{version.workflow.name}, version {saved.number}")


def refuse_if_named(expectation: Expectation) -> None:
    active = _naming(workflow__state=WorkflowState.ACTIVE)
    if users := [version.workflow.name for version, names in active if expectation.name in names]:
        raise SparkError(
            f"{expectation} cannot be deleted while an active workflow waits for it. "
            f"First pause or change {listed(users)}."
        )


def dangling_notices(user: User) -> Iterator[Notice]:
    """An expectation also goes with its connection."""
    visible = within_limits(Workflow.objects.filter(state=WorkflowState.ACTIVE), user)
    for version, names in _naming(workflow__in=visible):
        known = Expectation.objects.visible_to(version.author).values_list("name", flat=True)
        if gone := set(names).difference(known):
            yield Notice(
                f"{version.workflow.name} waits for an expectation that is gone",
                f"It never starts for {listed(gone)}. Choose another in its trigger.",
                action="Open" if user.can_edit else "",
                url=reverse("workflow-detail", args=[version.workflow_id]),
            )
