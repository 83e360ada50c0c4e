from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from common.schema import ADVANCED, Schema, Several, Zone
from core.models import Role
from outbound.email.transport import TransportKind
from workflows.references import AttachmentRef, SenderRef, UsersRef
from workflows.tags import RENDERED_BY_ACTION, Template, tags_in

LONGEST_SUBJECT = 998
MOST_SOURCES = 20

# A workflow file can also give a list.
Recipients = Annotated[
    Template,
    Field(max_length=4000),
    BeforeValidator(lambda given: ", ".join(map(str, given)) if isinstance(given, list) else given),
]


class AttachmentSource(Schema):
    type: Literal["file", "label", "server_folder", "step", "variable", "table"] = Field(
        "file", title="Attach"
    )
    name: AttachmentRef = Field(
        "",
        max_length=1000,
        title="Name",
        description="Of the file, label, earlier step or file variable; a server path like "
        "reports/*.pdf; or what to call the input table, like rows.xlsx.",
    )


def _people(title: str, picker: str) -> Any:
    return Field([], title=title, json_schema_extra={**ADVANCED, "picker": picker})


class SendEmailSettings(Schema):
    connection: SenderRef = Field(
        "",
        title="Connection",
        description="Empty means the workspace's default sender. Its defaults fill what you leave "
        "empty here.",
        json_schema_extra={"capability": TransportKind.capability},
    )
    sender: Recipients = Field("", alias="from", title="From", json_schema_extra=ADVANCED)
    to: Recipients = Field(
        "",
        title="To",
        description="Addresses or tags, with commas, semicolons or line breaks between them.",
    )
    cc: Recipients = Field("", title="Cc")
    bcc: Recipients = Field("", title="Bcc")
    to_users: UsersRef = _people("To users", "user")
    to_roles: Several = _people("To roles", "role")
    cc_users: UsersRef = _people("Cc users", "user")
    cc_roles: Several = _people("Cc roles", "role")
    bcc_users: UsersRef = _people("Bcc users", "user")
    bcc_roles: Several = _people("Bcc roles", "role")
    subject: Template = Field("", max_length=LONGEST_SUBJECT, title="Subject")
    header: Template = Field(
        "",
        max_length=100_000,
        title="Header",
        description="Text that is put before the body.",
        json_schema_extra={**ADVANCED, "multiline": True},
    )
    format: Literal["text", "html"] = Field("text", title="Format")
    body: Template = Field(
        "",
        max_length=100_000,
        title="Body",
        json_schema_extra={"multiline": True, "widget": "outbound/formatted_text.html"},
    )
    attachments: Annotated[list[AttachmentSource], RENDERED_BY_ACTION] = Field(
        [], max_length=MOST_SOURCES, title="Attachments"
    )
    time_zone: Zone = Field(
        "",
        title="Time zone",
        description="For the date and time tags. Empty means the workspace's.",
        json_schema_extra={**ADVANCED, "picker": "time_zone", "starts_empty": True},
    )
    folder: str = Field(
        "",
        max_length=1000,
        title="Folder",
        description="A folder of the sender's mailbox that gets a copy of each email.",
        json_schema_extra=ADVANCED,
    )

    @field_validator("subject")
    @classmethod
    def _one_line(cls, subject: str) -> str:
        if len(subject.splitlines()) > 1:
            raise ValueError("The subject must be one line")
        return subject

    @field_validator("sender", "to", "cc", "bcc", "subject", "header", "attachments")
    @classmethod
    def _no_table(cls, value: Any, info: ValidationInfo) -> Any:
        texts = [each.name for each in value] if info.field_name == "attachments" else value
        if "$table" in tags_in(texts):
            raise ValueError("{{$table}} can be used only in the body")
        return value

    @field_validator("to_roles", "cc_roles", "bcc_roles")
    @classmethod
    def _known_roles(cls, roles: list[str]) -> list[str]:
        for role in roles:
            if role.lower() not in Role.values:
                raise ValueError(f"There is no role {role!r}. Roles: {', '.join(Role.values)}")
        return [role.lower() for role in roles]

    @model_validator(mode="after")
    def _no_source_twice(self) -> Self:
        named = [each for each in self.attachments if each.name]
        if twice := next((each for each in named if named.count(each) > 1), None):
            raise ValueError(f"{twice.name!r} is attached twice. Remove one")
        return self
