"""Short lists that come whole, in the shape of a page."""

from collections.abc import Iterable
from typing import Any

from drf_spectacular.utils import extend_schema_serializer
from rest_framework import serializers
from rest_framework.response import Response


def whole_list(kind: type[serializers.Serializer], items: Iterable[Any]) -> Response:
    return Response({"results": kind(list(items), many=True).data, "next": None})


def whole_list_of(kind: type[serializers.Serializer]) -> Any:
    fields = {"results": kind(many=True), "next": serializers.CharField(allow_null=True)}
    name = f"{kind.__name__.removesuffix('Serializer')}List"
    return extend_schema_serializer(many=False)(type(name, (serializers.Serializer,), fields))
