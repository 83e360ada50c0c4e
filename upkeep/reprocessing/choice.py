"""Which emails and files a person asks to have reprocessed."""

from datetime import UTC, datetime, time
from typing import Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from common.errors import listed
from common.schema import Addresses, Id, Schema
from common.text import counted, is_from
from core.models import Workspace
from ingestion.saving.filters import Day

MOST_NAMED = 500


class Choice(Schema):
    """All that is given must hold."""

    first: Day = Field(None, alias="from", title="From", description="The first day of arrival.")
    last: Day = Field(None, alias="to", title="To", description="That day counts too.")
    senders: Addresses = Field([], title="Senders", description="Addresses or domains.")
    emails: list[Id] = Field(
        [], max_length=MOST_NAMED, description="Ids of saved emails. The filters do not apply."
    )
    files: list[Id] = Field(
        [], max_length=MOST_NAMED, description="Ids of files. Each stands for its email, if any."
    )

    @model_validator(mode="after")
    def _says_which(self) -> Self:
        if not (self.first or self.last or self.senders or self.names_items):
            raise ValueError("Say which mail: give a first day, senders, emails or files")
        if self.first and self.last and self.first > self.last:
            raise ValueError("From is after To, so nothing could match")
        for day in filter(None, [self.first, self.last]):
            if not 1 < day.year < 9999:
                raise ValueError(f"{day} is too far off. Leave it empty for no limit")
        return self

    @property
    def names_items(self) -> bool:
        return bool(self.emails or self.files)

    @property
    def window(self) -> tuple[datetime, datetime]:
        """The days are those of the workspace's time zone."""
        zone = ZoneInfo(Workspace.current().time_zone)
        start, end = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
        return (
            datetime.combine(self.first, time.min, zone) if self.first else start,
            datetime.combine(self.last, time.max, zone) if self.last else end,
        )

    def takes_sender(self, address: str) -> bool:
        return not self.senders or any(is_from(address.lower(), each) for each in self.senders)

    def __str__(self) -> str:
        parts = [
            self.first and f"from {self.first}",
            self.last and f"up to {self.last}",
            self.senders and f"sent by {listed(self.senders)}",
            self.emails and f"{counted(len(self.emails), 'chosen email')}",
            self.files and f"{counted(len(self.files), 'chosen file')}",
        ]
        return ", ".join(each for each in parts if each)


class Asked(Choice):
    """By a program."""

    dry_run: bool = Field(False, description="Only show what would change.")
    send: bool = Field(False, description="Also send, copy and change mail, for each one again.")
    version: Id | None = Field(None, description="Refuse unless the workflow is at this one.")
