"""Reading a request's query and body."""

from typing import Any, TypeVar, get_origin

from drf_spectacular.utils import OpenApiParameter
from pydantic import ValidationError
from rest_framework.request import Request

from core.errors import invalid
from core.schema import Schema

S = TypeVar("S", bound=Schema)
# Of a setting's JSON schema, what is not meant for forms.
KEPT = {"type", "format", "items", "minimum", "maximum"}


def validated(model: type[S], given: Any) -> S:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise invalid(error) from None


def as_parameters(model: type[Schema]) -> list[OpenApiParameter]:
    return [
        OpenApiParameter(
            name,
            {key: value for key, value in each.get("anyOf", [each])[0].items() if key in KEPT},
            description=each.get("description", each["title"]),
        )
        for name, each in model.model_json_schema()["properties"].items()
    ]


def from_query(request: Request, model: type[S]) -> S:
    """The settings that `as_parameters` describes."""
    query, fields = request.query_params, model.model_fields
    lists = {
        info.alias or name: get_origin(info.annotation) is list for name, info in fields.items()
    }
    given = {
        name: ",".join(query.getlist(name)) if is_list else query[name]
        for name, is_list in lists.items()
        if name in query
    }
    return validated(model, given)
