"""A draft as a workflow, and a workflow as a draft."""

from typing import Any

from pydantic import ValidationError

from common.errors import InvalidInput, NotAllowed, NotFound, invalid
from common.schema import Schema
from core.accounts.actor import Actor
from core.models import Scope
from drafting.draft import Check, TableDraft, plain
from drafting.samples import Sample, mapping_of
from drafting.targets import table_named
from formats.fields.columns import TableOptions
from ingestion.saving.settings import Choice
from tables.loading.modes import ModeSettings
from tables.mapping.settings import MapSettings
from vaults import policy
from workflows.access import readable_definition, vaults_of
from workflows.definitions.editing import EditConflict
from workflows.definitions.schema import Definition
from workflows.models import Workflow, WorkflowState

READERS = {"table": "read_table", "values": "extract_fields"}
TRIGGER = "email_received"
_OF_VALUES = {"fields", "day_first", "decimal_mark"}
_AFTER_READING = ["map_columns", "check_rows", "save_rows"]
Step = dict[str, Any]


def workflow_numbered(number: int, actor: Actor) -> Workflow:
    if not (workflow := Workflow.objects.filter(pk=number).first()):
        raise NotFound("There is no such workflow. It may have been deleted.", field="workflow")
    policy.require(actor, Scope.READ, *vaults_of(workflow), subject=workflow)
    if readable_definition(actor, workflow.version) is None:
        raise NotAllowed("A token with limits cannot read a workflow. Use a token without limits.")
    return workflow


def workflow_of(draft: TableDraft, actor: Actor) -> Workflow | None:
    workflow = workflow_numbered(draft.workflow, actor) if draft.workflow else None
    if workflow and workflow.version.number != draft.version:
        raise EditConflict(f"{workflow} has been changed meanwhile. Open the email again.")
    return workflow


def definition_for(draft: TableDraft, workflow: Workflow | None = None) -> Definition:
    """Of an existing workflow, it changes only what the draft speaks of."""
    if not workflow and not (draft.mail and draft.load and draft.name):
        raise InvalidInput("The draft lacks `name`, `mail` or `load`. Have them proposed first.")
    if draft.file and not (workflow or draft.attachment):
        raise InvalidInput("Say which files to read, with `attachment`.", field="attachment")
    blank = {"name": f"Load {draft.name}", "steps": [{"action": READERS[draft.rows_from]}]}
    data: dict[str, Any] = workflow.version.parsed.as_data() if workflow else blank
    steps = data["steps"]
    at = _reader_in(steps)
    own = draft.read.model_dump(
        mode="json", exclude_defaults=True, include=None if draft.is_table else _OF_VALUES
    )
    if steps[at]["action"] != READERS[draft.rows_from]:
        steps[at] = {"action": READERS[draft.rows_from]}
    steps[at]["with"] = (
        _without(steps[at].get("with", {}), TableOptions, "attachment")
        | ({"attachment": draft.attachment} if draft.attachment else {})
        | own
    )
    _set(steps, at + 1, "map_columns", plain(mapping_of(draft)))
    if draft.mail and draft.load:
        data["trigger"] = _without(data.get("trigger", {}), Choice) | {"type": TRIGGER}
        data["trigger"] |= plain(draft.mail)
        rules = [each.rule for each in draft.checks if each.on]
        _set(steps, at + 2, "check_rows", {"rules": rules})
        saving = {"data_object": draft.name} | plain(draft.load)
        _set(steps, at + 3, "save_rows", saving, ModeSettings)
        if not rules:
            del steps[at + 2]
    try:
        return Definition.model_validate(data)
    except ValidationError as error:
        raise invalid(error) from None


def _reader_in(steps: list[Step]) -> int:
    for at, step in enumerate(steps):
        if step["action"] in READERS.values() and not {"file", "path"} & {*step.get("with", ())}:
            return at
    raise InvalidInput(
        "This workflow has no Read Table or Extract Fields that reads its mail, outside a branch. "
        "Change it on the canvas."
    )


def _set(
    steps: list[Step], at: int, action: str, given: dict[str, Any], clears: type[Schema] = Schema
) -> None:
    if at >= len(steps) or steps[at]["action"] != action:
        steps.insert(at, {"action": action})
    steps[at]["with"] = _without(steps[at].get("with", {}), clears) | given


def _names(model: type[Schema]) -> set[str]:
    return {key for name, info in model.model_fields.items() for key in (name, info.alias or name)}


def _without(settings: dict[str, Any], model: type[Schema], *more: str) -> dict[str, Any]:
    return {k: v for k, v in settings.items() if k not in {*_names(model), *more}}


def _only(settings: dict[str, Any], model: type[Schema]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in _names(model)}


def draft_of(workflow: Workflow, sample: Sample, actor: Actor) -> TableDraft:
    """Of one that has been active, or has other steps, only how it reads."""
    data = workflow.version.parsed.as_data()
    at = _reader_in(steps := data.get("steps", []))
    later = {each["action"]: each.get("with", {}) for each in steps[at + 1 :][::-1]}
    actions, reader = [each["action"] for each in steps[at + 1 :]], steps[at].get("with", {})
    name = str(later.get("save_rows", {}).get("data_object", ""))
    given = {
        "email": sample.mail.pk,
        "file": sample.file_id,
        "name": name,
        "rows_from": next(k for k, action in READERS.items() if action == steps[at]["action"]),
        "read": _only(reader, TableOptions),
        "attachment": reader.get("attachment", []),
        "workflow": workflow.pk,
        "version": workflow.version.number,
    }
    is_plain = not at and actions in (_AFTER_READING, _AFTER_READING[::2])
    if is_plain and workflow.state == WorkflowState.DRAFT and workflow.trigger_type == TRIGGER:
        given["mail"] = _only(data["trigger"], Choice)
        given["load"] = _only(later["save_rows"], ModeSettings)
        given["checks"] = [
            Check(rule=each) for each in later.get("check_rows", {}).get("rules", [])
        ]
    try:
        if actions[:1] == ["map_columns"]:
            given["columns"] = MapSettings.model_validate(later["map_columns"]).columns
        elif {*actions[: actions.index("save_rows") if name else None]} <= {"check_rows"} and name:
            table = table_named(name, sample, actor, workflow.pk)
            given["columns"] = [_only_kept(each) for each in table.columns] if table else []
        return TableDraft.model_validate(given)
    except ValidationError as error:
        raise invalid(error, f"{workflow} cannot be changed here") from None


def _only_kept(column: dict[str, Any]) -> dict[str, Any]:
    return {"name": column["name"], "type": column["type"]}
