"""A settings model as a tree of controls."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from core.web.forms import choice_label, extra_of, label_of
from workflows.tags import TAG
from workflows.web.controls import (
    Control,
    Group,
    Json,
    OneOf,
    Pairs,
    Parent,
    Rows,
    Several,
    Switch,
    YesNo,
    values_of,
)
from workflows.web.hooks import PICKERS, Choice


def form_for(
    model: type[BaseModel], name: str, values: Mapping[str, Any], only: Collection[str] = ()
) -> Group:
    children = [
        _control(
            Control(f"{name}.{key}", label_of(key, info), values.get(key), info.annotation, info)
        )
        for key, info in _fields_of(model).items()
        if not extra_of(info).get("hidden") and (key in only or not only)
    ]
    return Group(name, "", dict(values), model, children=children)


def initial_values(kind: Any) -> dict[str, Any]:
    """For a new step or row."""
    fields = _fields_of(kind) if _is_a(kind := _bare(kind), BaseModel) else {}
    pickers = {key: PICKERS.get(extra_of(info).get("picker", "")) for key, info in fields.items()}
    return {key: value for key, each in pickers.items() if each and (value := each.initial())}


def _fields_of(model: type[BaseModel]) -> dict[str, FieldInfo]:
    return {info.alias or name: info for name, info in model.model_fields.items()}


def _control(plain: Control) -> Control:
    kind, shown = _bare(plain.kind), plain.shown
    plain = replace(plain, kind=kind)
    if isinstance(shown, str) and TAG.search(shown) and not _is_list(kind):
        return plain
    if kind is bool and not isinstance(shown, str):
        if plain.info.annotation == bool | None:
            return YesNo(**vars(replace(plain, choices=[Choice("on", "Yes"), Choice("off", "No")])))
        return Switch(**vars(plain))
    if values_of(kind):
        choices = [Choice(str(each), choice_label(each)) for each in values_of(kind)]
        return OneOf(**vars(replace(plain, choices=choices)))
    if _is_list(kind) and not _is_nested(get_args(kind)[0]):
        return Several(**vars(plain))
    if (
        _is_nested(kind)
        and "widget" not in plain.hints
        and (parent := _parent(plain, shown or None))
    ):
        return parent
    return Json(**vars(plain)) if _is_nested(kind) or isinstance(shown, list | dict) else plain


def _parent(plain: Control, shown: Any) -> Parent | None:
    kind, name = plain.kind, plain.name
    if _is_a(kind, BaseModel) and isinstance(shown, dict | None):
        return Group(**vars(plain), children=form_for(kind, name, shown or {}).children)
    if _is_list(kind) and isinstance(shown, list | None):
        rows = [("", row) for row in shown or []]
        return Rows(
            **vars(plain),
            children=_items(name, rows, get_args(kind)[0]),
            new_row=initial_values(get_args(kind)[0]),
        )
    if get_origin(kind) is dict and isinstance(shown, dict | None):
        return Pairs(
            **vars(plain), children=_items(name, [*(shown or {}).items()], get_args(kind)[1])
        )
    return None


def _items(name: str, items: list[tuple[str, Any]], kind: Any) -> list[Control]:
    return [
        _control(Control(f"{name}.{index}", "Value", value, kind, key=key))
        for index, (key, value) in enumerate(items)
    ]


def _bare(kind: Any) -> Any:
    """Without annotations, and without None."""
    if get_origin(kind) is Annotated:
        return _bare(get_args(kind)[0])
    others = [each for each in get_args(kind) if each is not NoneType]
    return _bare(others[0]) if get_origin(kind) in (Union, UnionType) and len(others) == 1 else kind


def _is_a(kind: Any, base: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


def _is_list(kind: Any) -> bool:
    return get_origin(kind) is list


def _is_nested(kind: Any) -> bool:
    kind = _bare(kind)
    if get_origin(kind) in (Union, UnionType):
        return any(map(_is_nested, get_args(kind)))
    return _is_a(kind, BaseModel) or (get_origin(kind) or kind) in (list, dict, tuple, set)
