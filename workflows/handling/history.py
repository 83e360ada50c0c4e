"""What each workflow did with an email, and which have not had it."""

from collections.abc import Collection, Sequence

from pydantic import Field

from core.accounts.actor import Actor
from core.output import Output, UtcTime, read
from records.models import SavedEmail
from workflows.definitions.versions import latest_versions
from workflows.handling.attention import with_subjects, workflow_name
from workflows.handling.claims import State
from workflows.handling.sources import sources_of
from workflows.models import Handling, Workflow


class Handled(Output):
    id: str = read(lambda item: str(item.pk), "For retry and dismiss, while it needs attention.")
    workflow: str = read(workflow_name)
    workflow_id: int | None
    state: str = Field(description="waiting, running, done, attention or dismissed.")
    cause: str
    reason: str
    run: int | None = read("run_id")
    record: int | None = read("email_id", "The copy that it got.")
    file_name: str | None = read(
        lambda item: item.file and item.file.name, "If it took each file by itself."
    )
    at: UtcTime = read("updated_at")


def history_of(fingerprints: Collection[str], actor: Actor) -> list[Handled]:
    """Of every copy that the user may see."""
    copies = SavedEmail.objects.filter(fingerprint__in=fingerprints).values("pk")
    # Its copy was deleted. Only its run still tells whose that was.
    of_deleted = Handling.objects.filter(
        workflow__in=Workflow.objects.values("pk"), fingerprint__in=fingerprints, run__isnull=False
    )
    ids = Handling.objects.filter(email__in=copies).values("pk").union(of_deleted.values("pk"))
    found = with_subjects(Handling.objects.filter(pk__in=ids).visible_to(actor))
    return [Handled.of(each) for each in found.order_by("workflow__name", "pk")]


def workflows_to_offer(history: Sequence[Handled]) -> list[Workflow]:
    """Those that take mail, and have neither this email nor a Retry for it."""
    had = {each.workflow_id for each in history if each.state != State.DISMISSED}
    versions = latest_versions().select_related("workflow").order_by("workflow__name")
    return [
        version.workflow
        for version in versions
        if version.workflow_id not in had
        and any(not source.looks_up for source in sources_of(version.parsed))
    ]


def is_worth_reprocessing(workflow: Workflow, since: int) -> bool:
    """Whether it has had mail, and its steps or filters differ from those of that version."""
    before, now = workflow.versions.filter(number=since).first(), workflow.version
    telling = "trigger", "variables", "steps"
    if not before or all(before.definition.get(k) == now.definition.get(k) for k in telling):
        return False
    sources = sources_of(now.parsed)
    looks_up = (
        any(each.looks_up for each in sources) and workflow.runs.filter(did_work=True).exists()
    )
    return bool(sources) and (looks_up or workflow.handlings.filter(started=True).exists())
