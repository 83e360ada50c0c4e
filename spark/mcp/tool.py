"""What a tool is, and calling one within a token's scopes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from django.utils import timezone
from mcp import types
from pydantic import Field, ValidationError

from common.errors import InvalidInput, invalid, listed
from common.schema import Schema
from core.accounts.actor import Actor
from core.models import Scope, Workspace
from spark.mcp.replies import Reply

A = TypeVar("A", bound=Schema)

Offset = Annotated[
    int, Field(ge=0, le=2**31, description="To go on, the `next_offset` of the last reply.")
]
# For a list that changes while it is read, in which an offset would skip or repeat some.
After = Annotated[str, Field(description="To go on, the `next_after` of the last reply.")]
Limit = Annotated[int, Field(ge=1, le=500, description="The most to give. Fewer may fit.")]


@dataclass(frozen=True)
class Caller:
    actor: Actor
    # Is given the runs that a tool starts, to do the work where there may be no worker.
    attend: Callable[..., None] = lambda *runs: None


@dataclass(frozen=True)
class Tool(Generic[A]):
    name: str
    description: str
    arguments: type[A]
    answer: Callable[[A, Caller], Reply]
    scope: Scope = Scope.READ
    read_only: bool = True
    reaches_out: bool = False  # To a mail server, or wherever a workflow goes.

    def declaration(self) -> types.Tool:
        return types.Tool(
            name=self.name,
            title=self.name.replace("_", " ").capitalize(),
            description=self.description,
            input_schema=self.arguments.model_json_schema(),
            annotations=types.ToolAnnotations(
                read_only_hint=self.read_only,
                # A save only adds or archives. A workflow can do anything.
                destructive_hint=not self.read_only and self.scope != Scope.SAVE,
                open_world_hint=self.reaches_out,
            ),
        )

    def call(self, given: Mapping[str, Any], caller: Caller) -> Reply:
        caller.actor.require(self.scope)
        self._refuse_unknown(given)
        zone = Workspace.current().time_zone
        with timezone.override(zone):
            try:
                return self.answer(self.arguments.model_validate(given), caller)
            except ValidationError as error:
                raise invalid(error) from None

    def _refuse_unknown(self, given: Mapping[str, Any]) -> None:
        fields = self.arguments.model_fields
        names = [info.alias or name for name, info in fields.items()]
        if unknown := sorted(given.keys() - {*names, *fields}):
            raise InvalidInput(
                f"{self.name} has no argument {unknown[0][:60]!r}. Arguments: {listed(names)}."
            )
