"""A cursor holds the sort keys of a page's last row, so new rows shift no later page.

DRF's own takes only a plain field, and counts its way through ties.
"""

import json
from collections.abc import Callable
from functools import partial
from types import GenericAlias
from typing import Any

from django.core import signing
from django.db.models import QuerySet
from pydantic import create_model
from rest_framework import serializers
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from common.errors import InvalidInput
from core.db import page_after
from core.output import Output, read

USUAL, MOST = 50, 200


class LimitSerializer(serializers.Serializer):
    limit = serializers.IntegerField(min_value=1, max_value=MOST, default=USUAL)


class PlaceSerializer(LimitSerializer):
    cursor = serializers.CharField(required=False, help_text="From `next`.")


class CursorPagination(BasePagination):
    """In the view's `ordering`, or else the rows' own. It must end in a unique key."""

    def paginate_queryset(self, queryset: QuerySet, request: Request, view: Any = None) -> list:
        own = getattr(view, "ordering", None)
        return self.paginate(
            partial(page_after, queryset.order_by(own) if own else queryset), request
        )

    def paginate(self, fetch: Callable[[Any, int], tuple[list, Any]], request: Request) -> list:
        """`fetch` is like `page_after`."""
        asked = LimitSerializer(data=request.query_params)
        asked.is_valid(raise_exception=True)
        listed = f"{request.path} {request.query_params.get('sort', '')}"
        cursor, self.next = request.query_params.get("cursor"), None
        place = place_in(cursor, listed) if cursor else None
        if cursor and place is None:
            message = "That is no cursor of this list. Follow a page's `next`."
            raise InvalidInput(message, field="cursor")
        found, last = fetch(place, asked.validated_data["limit"])
        if last is not None:
            cursor = cursor_for(last, listed)
            self.next = replace_query_param(request.build_absolute_uri(), "cursor", cursor)
        return found

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.next})

    def get_schema_operation_parameters(self, view: Any) -> list[dict[str, Any]]:
        limit = {"type": "integer", "minimum": 1, "maximum": MOST, "default": USUAL}
        cursor = {"type": "string", "description": "From `next`."}
        return [
            {"name": "cursor", "in": "query", "schema": cursor},
            {"name": "limit", "in": "query", "schema": limit},
        ]


def cursor_for(place: object, listed: str) -> str:
    """`listed` names the list and its order, in which alone the cursor holds."""
    return signing.Signer(salt=listed).sign_object(json.dumps(place, default=str))


def place_in(cursor: str, listed: str) -> list[Any] | None:
    try:
        return json.loads(signing.Signer(salt=listed).unsign_object(cursor))
    except signing.BadSignature:
        return None


class Page(Output):
    """The base of the lists that take `cursor` and `limit`."""


def _list_of(model: type[Output], name: str, base: type[Output]) -> type[Output]:
    fields: dict[str, Any] = {
        "results": (GenericAlias(list, model), read(list)),
        "next": (str | None, read(lambda items: None, "The address of the next page.")),
    }
    return create_model(name.format(model.__name__.removesuffix("Output")), __base__=base, **fields)


def page_of(model: type[Output]) -> type[Output]:
    return _list_of(model, "Paginated{}List", Page)


def whole_list_of(model: type[Output]) -> type[Output]:
    return _list_of(model, "{}List", Output)
