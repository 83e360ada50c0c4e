"""A run's variables. They are stored as JSON: text, exact numbers and ISO dates as strings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from common.errors import InvalidInput, SparkError, listed
from common.schema import Schema
from core.accounts.actor import Actor
from files.models import File
from records.lookups import file_named

NUMBER = re.compile(r"[+-]?\d{1,60}(\.\d{1,60})?", re.ASCII)
RELATIVE_DATES = ("today", "yesterday", "previous business day", "last successful run")


@dataclass(frozen=True)
class Days:
    """What relative dates are relative to."""

    today: date
    last_success: date

    def named(self, name: str) -> date:
        if name == "last successful run":
            return self.last_success
        day = self.today - timedelta(days=name != "today")
        while name == "previous business day" and day.weekday() > 4:
            day -= timedelta(days=1)
        return day


class FileValue(str):
    """A file variable in a setting. As text it is the file's name."""

    id: int


def file_value(file: File) -> dict[str, Any]:
    return {"file": file.pk, "name": file.name}


def loaded(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    value = FileValue(stored["name"])
    value.id = stored["file"]
    return value


def _words(text: str) -> str:
    return text.strip().lower().replace("_", " ").removeprefix("the ")


class Variable(Schema):
    name: str = Field(max_length=100, pattern=r"^\w[\w \-]*$", title="Name")
    type: Literal["text", "number", "date", "file"] = Field("text", title="Type")
    default: str | None = Field(
        None,
        title="Default",
        description="A date can also be " + ", ".join(RELATIVE_DATES) + ".",
    )

    @model_validator(mode="after")
    def _default_fits(self) -> Self:
        try:
            if self.type != "file":
                self.value_from(
                    self.default, Days(date(2000, 1, 1), date(2000, 1, 1)), Actor.system()
                )
        except SparkError as error:
            raise ValueError(str(error)) from None
        return self

    def value_from(self, given: str | None, days: Days, actor: Actor) -> Any:
        if given is None or self.type == "text":
            return given
        if not (text := given.strip()):
            return None
        if self.type == "file":
            return file_value(file_named(text, actor))
        if self.type == "date":
            return self._date(text, days).isoformat()
        if not NUMBER.fullmatch(text):
            raise self._unfit(text, "a number like 1234.5")
        return text

    def is_as_usual(self, value: Any, days: Days) -> bool:
        """Whether a run with this value does all that one with the default would."""
        if self.type == "file" or self.default is None:
            return True
        usual = self.value_from(self.default, days, Actor.system())
        if self.type == "date" and _words(self.default) == "last successful run":
            return bool(value and value <= usual)
        return bool(value == usual)

    def _date(self, text: str, days: Days) -> date:
        words = _words(text)
        try:
            return days.named(words) if words in RELATIVE_DATES else date.fromisoformat(text)
        except ValueError:
            raise self._unfit(
                text, f"a date like 2026-03-02, or {listed(RELATIVE_DATES)}"
            ) from None

    def _unfit(self, text: str, wanted: str) -> InvalidInput:
        return InvalidInput(f"{self.name} must be {wanted}, not {text[:60]!r}.", field=self.name)


def values_for(
    declared: list[Variable], given: Mapping[str, str], days: Days, actor: Actor
) -> dict[str, Any]:
    names = [variable.name for variable in declared]
    if unknown := next((name for name in given if name not in names), None):
        raise InvalidInput(
            f"There is no variable {unknown!r}. Variables: {listed(names)}.", field=unknown
        )
    if any("\0" in value for value in given.values()):
        raise InvalidInput("A variable cannot hold a NUL character.")
    return {
        each.name: each.value_from(given.get(each.name, each.default), days, actor)
        for each in declared
    }
