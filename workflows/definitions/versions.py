"""Finding workflows, their versions, and the definition that a run follows."""

from collections.abc import Iterator

from django.db.models import OuterRef, QuerySet, Subquery

from common.errors import SparkError, listed
from core import prepared
from workflows.definitions.schema import (
    Definition,
    tidy_name,
)
from workflows.definitions.step_ids import ids_for
from workflows.definitions.validation import (
    references_of,
)
from workflows.models import (
    Run,
    Version,
    Workflow,
)
from workflows.references import Ref

# How far back a step that was taken out is still recognised.
VERSIONS_RECALLED = 20


def workflow_named(name: str) -> Workflow:
    if workflow := Workflow.objects.filter(name=tidy_name(name)).first():
        return workflow
    names = listed(Workflow.objects.values_list("name", flat=True))
    raise SparkError(f"There is no workflow named {name!r}. Workflows: {names}.", field="workflow")


def definition_of(workflow: Workflow) -> Definition:
    return workflow.version.parsed


def step_ids_for(definition: Definition, workflow: int, number: int = 0) -> dict[str, str]:
    """For a new version, for one that a run has pinned, or for edits that are not saved."""
    known = prepared.fetch(
        lambda pk: (
            Version.objects.filter(workflow=pk)
            .order_by("-number")
            .values_list("definition", "step_ids")[:VERSIONS_RECALLED]
        ),
        workflow,
    )
    return ids_for(definition.as_data(), number, known)


def definition_of_run(run: Run) -> Definition:
    return run.parsed.identified(run.version.step_ids if run.version else run.step_ids)


def latest_versions() -> QuerySet[Version]:
    """One for each workflow."""
    latest = Version.objects.filter(workflow=OuterRef("workflow")).order_by("-number")
    found = Version.objects.filter(number=Subquery(latest.values("number")[:1]))
    return found.select_related("workflow", "author")


def naming(ref: Ref, **which: object) -> Iterator[tuple[Version, list[str]]]:
    """The latest version of each workflow that names such things, and the names that it gives."""
    for version in latest_versions().filter(**which).order_by("workflow__name"):
        references = references_of(version.parsed)
        if names := [tidy_name(each.name) for each in references if each.ref is ref and each.name]:
            yield version, names
