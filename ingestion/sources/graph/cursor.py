from typing import Self

from pydantic import BaseModel, ValidationError


class Cursor(BaseModel):
    """What a run leaves for the next one about a folder."""

    # The ids from the top level down to the folder, which spare the next run a walk of the tree.
    trail: tuple[str, ...] = ()
    delta_link: str = ""

    @classmethod
    def read(cls, text: str) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            return cls()
