"""Typed references: the settings that name a connection, data object, file, workflow or step.

A setting's type gives it its picker and its check, tells which vaults a version uses, and lets
the version follow a rename.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, NamedTuple, get_args

from django.db.models import QuerySet
from pydantic import BaseModel, BeforeValidator, Field
from pydantic.fields import FieldInfo

from common.errors import SparkError, listed
from common.schema import Several
from core.accounts.actor import Actor
from files.models import File
from records.lookups import id_or_name
from records.models import DataObject
from vaults.models import RESERVED_NAME, Connection, Vault, visible_connection
from vaults.registry import kinds_with
from workflows.definitions.variables import FileValue


def _nowhere(name: str, actor: Actor) -> Iterable[int]:
    return ()


@dataclass(frozen=True)
class Ref:
    """Marks a setting as the name, or the names, of one kind of thing."""

    kind: str
    # The vaults of what has that name, as far as the actor can see.
    vaults: Callable[[str, Actor], Iterable[int]] = _nowhere
    # It is given the name and the setting's hints, and raises if a step could not use it.
    check: Callable[[str, Mapping[str, Any], Actor], object] | None = None
    # Filled from a variable, it could name something in any vault that the author can see.
    roams: bool = False
    # If the setting is a text with names in it, as a query is. Such a name cannot be renamed.
    names_in: Callable[[str], Iterable[str]] | None = None


@dataclass(frozen=True)
class Reference:
    """One such name in a step's settings, as they are written."""

    ref: Ref
    name: str
    setting: str
    hints: Mapping[str, Any]
    within: dict[str, Any]  # The settings, or the row of them, that hold it.

    def rename(self, new: str) -> None:
        old = self.within[self.setting]
        several = isinstance(old, list)
        self.within[self.setting] = [new if n == self.name else n for n in old] if several else new


class _Setting(NamedTuple):
    name: str
    field: FieldInfo
    refs: list[Ref]
    row_models: list[type[BaseModel]]


@cache
def _may_refer(model: type[BaseModel]) -> list[_Setting]:
    found = []
    for name, field in model.model_fields.items():
        refs = [each for each in field.metadata if isinstance(each, Ref)]
        types = field.annotation, *get_args(field.annotation)
        rows = [each for each in types if isinstance(each, type) and issubclass(each, BaseModel)]
        if refs or rows:
            found.append(_Setting(name, field, refs, rows))
    return found


def references_in(model: type[BaseModel], settings: dict[str, Any]) -> Iterator[Reference]:
    """A setting that is left empty gives one with no name."""
    for name, field, refs, row_models in _may_refer(model):
        key = field.alias if field.alias and field.alias in settings else name
        value = settings.get(key) or ""
        values = value if isinstance(value, list) else [value]
        hints = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
        for ref in refs:
            names = ref.names_in(str(value)) if ref.names_in and value else values
            yield from (Reference(ref, str(each), key, hints, settings) for each in names)
        for inner in row_models:
            for row in (each for each in values if isinstance(each, dict)):
                yield from references_in(inner, row)


def steps_named_in(model: type[BaseModel], settings: dict[str, Any]) -> list[Reference]:
    return [each for each in references_in(model, settings) if each.ref is STEP and each.name]


def shared_connection(name: str, actor: Actor) -> Connection | None:
    connection = visible_connection(name, actor)
    return connection if connection and not connection.vault.is_personal else None


def usable_connection(name: str, capability: str, actor: Actor) -> Connection:
    """Ask it when the step runs, too: a connection may have left the shared vaults."""
    kinds = kinds_with(capability)
    if (connection := shared_connection(name, actor)) and connection.kind in kinds:
        return connection
    usable = Connection.objects.visible_to(actor).filter(vault__owner=None, kind__in=kinds)
    names = listed(usable.values_list("name", flat=True))
    raise SparkError(
        f"No shared vault has a connection named {name!r} for this step. There are: {names}.",
        field="connection",
    )


def _vaults(found: QuerySet[Any]) -> Iterable[int]:
    return found.filter(vault__owner=None).values_list("vault", flat=True).distinct()


def _of_connection(name: str, actor: Actor) -> Iterable[int]:
    connection = shared_connection(name, actor)
    return [connection.vault_id] if connection else []


def _of_mailbox(name: str, actor: Actor) -> Iterable[int]:
    return [Vault.default().pk] if name.casefold() == RESERVED_NAME else _of_connection(name, actor)


def _of_data_object(name: str, actor: Actor) -> Iterable[int]:
    return _vaults(DataObject.objects.visible_to(actor).filter(name=name))


def _of_file(name: str, actor: Actor) -> Iterable[int]:
    return _vaults(File.objects.visible_to(actor).filter(id_or_name(name)))


def _of_attachment(name: str, actor: Actor) -> Iterable[int]:
    labelled = File.objects.visible_to(actor).filter(labels__name=name)
    return [*_of_file(name, actor), *_vaults(labelled)]


def _check_connection(name: str, hints: Mapping[str, Any], actor: Actor) -> None:
    usable_connection(name, hints["capability"], actor)


def _picked_from(picker: str) -> Any:
    return Field(json_schema_extra={"picker": picker})


def _file_by_id(given: Any) -> Any:
    return str(given.id) if isinstance(given, FileValue) else given


CONNECTION = Ref("connection", _of_connection, _check_connection, roams=True)
# With no name, it is the workspace's default sender.
SENDER = Ref("sender", _of_connection, roams=True)
MAILBOX = Ref("mailbox", _of_mailbox, roams=True)
WORKFLOW = Ref("workflow", roams=True)
STEP = Ref("step")
TARGET = Ref("target")
USER = Ref("user")
FILE = Ref("file", _of_file)
ATTACHMENT = Ref("attachment", _of_attachment)

# Give these the hint `capability`.
ConnectionRef = Annotated[str, CONNECTION, _picked_from("connection")]
SenderRef = Annotated[str, SENDER, _picked_from("connection")]
MailboxRef = Annotated[str, MAILBOX, _picked_from("mailbox")]
DataObjectRef = Annotated[
    str, Ref("data_object", _of_data_object, roams=True), _picked_from("data_object")
]
# One that a step saves into. It lies in the vault of what is saved, so it adds none.
TargetRef = Annotated[str, TARGET, _picked_from("data_object")]
# By id or name. It also takes a file variable, whose file only a person or a trigger can choose.
FileRef = Annotated[str, FILE, BeforeValidator(_file_by_id), _picked_from("file")]
AttachmentRef = Annotated[str, ATTACHMENT, _picked_from("attachment")]
WorkflowRef = Annotated[str, WORKFLOW, _picked_from("workflow")]
UsersRef = Annotated[Several, USER]
# An earlier step, whose table is a further input.
StepRef = Annotated[str, STEP, _picked_from("step")]
