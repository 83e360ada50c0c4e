"""What every command needs: options made from settings, prompts, and safe output."""

import re
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, get_origin

import click

from common.errors import InvalidInput

if TYPE_CHECKING:
    from pydantic import BaseModel
    from pydantic.fields import FieldInfo

F = TypeVar("F", bound=Callable[..., Any])


def options_from(
    model: type["BaseModel"], skip: Collection[str] = (), **flags: str
) -> Callable[[F], F]:
    """An option for each setting. One that is not given is None. `flags` renames some."""

    def decorate(command: F) -> F:
        for name, field in reversed(model.model_fields.items()):
            if name not in skip:
                flag = flags.get(name, name.replace("_", "-"))
                command = _option(flag, name, field)(command)
        return command

    return decorate


def _option(flag: str, name: str, field: "FieldInfo") -> Callable[[F], F]:
    kind, text = field.annotation, field.description or f"{field.title}."
    extra = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
    if kind is bool:
        return click.option(
            f"--{flag}/--no-{flag}" if field.default else f"--{flag}",
            name,
            is_flag=True,
            default=None,
            help=text,
        )
    if extra.get("multiline"):
        path = click.Path(exists=True, dir_okay=False, path_type=Path)
        return click.option(f"--{flag}", name, type=path, callback=_file_text, help=text)
    if field.default and not field.is_required():
        text += f" Default: {field.default}."
    return click.option(
        f"--{flag}",
        name,
        type=click.Choice(get_args(kind)) if get_origin(kind) is Literal else None,
        multiple=get_origin(kind) is list,
        help=text,
    )


def _file_text(ctx: click.Context, option: click.Parameter, path: Path | None) -> str | None:
    return path.read_text("utf-8-sig", "ignore") if path else None


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, ())}


def ask(what: str, option: str, hidden: bool = False) -> str:
    if not sys.stdin.isatty():
        raise InvalidInput(f"There is no terminal to ask for the {what.lower()}. Give {option}.")
    return click.prompt(what, hide_input=hidden, err=True)


def read_secret(what: str, option: str, from_stdin: bool) -> str:
    """Never an argument, which other users of the machine could see."""
    if not from_stdin:
        return ask(what, option, hidden=True)
    if secret := sys.stdin.readline().rstrip("\r\n"):
        return secret
    raise InvalidInput(f"Standard input holds no {what.lower()}.")


# A subject must not be able to move the cursor or set the window's title.
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def inert(text: object) -> str:
    return CONTROLS.sub(" ", str(text))


def say(text: object) -> None:
    click.echo(inert(text))


def note(text: object) -> None:
    click.echo(inert(text), err=True)
