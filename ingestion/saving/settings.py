from pydantic import Field

from core.schema import Schema, Several
from ingestion.saving.filters import MailFilter


class Place(Schema):
    mailbox: str = Field(
        min_length=1,
        title="Mailbox",
        description="`workspace`, or the name of a connection in a shared vault.",
    )
    folder: str = Field("", title="Folder", description="Empty means the Inbox.")
    include_subfolders: bool = Field(False, title="Include subfolders")


class Keeping(Schema):
    """What is done with the emails that are chosen."""

    data_object: str = Field(
        "",
        max_length=200,
        title="Data object",
        description="Where records go. Empty means the mailbox's own.",
    )
    save_attachments: bool = Field(True, title="Save attachments")
    skip_already_saved: bool = Field(
        True,
        alias="skip_emails_already_saved",
        title="Skip emails already saved",
        description="Off: the old record is archived and the email is saved anew.",
    )
    labels: Several = Field([], title="Labels", description="Put on each saved file.")


class Selection(Keeping, MailFilter, Place):
    """What Save Emails and Save All Emails share."""


class SaveEmailsSettings(Selection):
    max_emails: int = Field(
        25,
        ge=1,
        le=100,
        title="Max emails",
        description="Newest first. Only new saves count.",
    )


class _Backfill(Schema):
    trigger_workflows: bool = Field(
        False,
        title="Trigger workflows",
        description="Let the saved files and emails start other workflows.",
    )


class SaveAllEmailsSettings(_Backfill, Selection):
    pass


class ImportSettings(_Backfill, Keeping):
    paths: list[str]  # As file: URIs, which can hold a name in any encoding.
