from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class Schema(BaseModel):
    """Settings that a person writes. A misspelt one is an error, and an empty one is unset."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if any(isinstance(value, str) and "\0" in value for value in given.values()):
            raise ValueError("A setting cannot hold a NUL character")
        return {name: value for name, value in given.items() if value is not None}
