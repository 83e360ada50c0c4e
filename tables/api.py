"""The endpoints for data objects, their records and their loads."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.urls import path
from drf_spectacular.utils import OpenApiParameter
from pydantic import Field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from common.errors import InvalidInput
from core.api.pagination import PlaceSerializer, page_of
from core.api.views import ApiView, checked, endpoint
from core.models import Scope
from core.output import LocalTime, Output, read
from core.search.words import LONGEST_SEARCH
from records.models import DataObject
from tables.filters import Query, as_it_stood, filter_names, find_records
from tables.kinds import KINDS, all_as_seen_by, as_seen_by
from tables.loading.loads import LoadOutput, find_loads, undo
from tables.models import Load
from workflows.output import ColumnOutput

NOT_FILTERS = {"search", "archived", "sort", "cursor", "limit"}


class ListedDataObjectOutput(Output):
    id: int
    name: str
    kind: str
    group: str
    vault: str = read("vault.name")
    columns: list[ColumnOutput]
    created_at: LocalTime


class DataObjectOutput(ListedDataObjectOutput):
    count: int = Field(description="Of its records that you may see.")
    filters: list[str] = read(
        lambda source: sorted(filter_names(source) - NOT_FILTERS), "Those that its records take."
    )
    sorts: list[str] = read(lambda source: KINDS[source.kind].sorts(source))


class DataObjectFilterSerializer(serializers.Serializer):
    name = serializers.CharField(required=False, help_text="The whole name.")
    kind = serializers.CharField(required=False)


class RecordQuerySerializer(serializers.Serializer):
    search = serializers.CharField(
        default="", max_length=LONGEST_SEARCH, help_text="Words that must all occur."
    )
    archived = serializers.BooleanField(default=False, help_text="The archived ones instead.")
    sort = serializers.CharField(default="", help_text="One of its `sorts`. A minus reverses it.")


class RecordPageOutput(Output):
    results: list[dict[str, Any]] = Field(description="Each by column.")
    next: str | None


FILTERS = OpenApiParameter(
    "filters",
    {"type": "object", "additionalProperties": {"type": "string"}},
    style="form",
    explode=True,
    description="Each is a parameter of its own, like `subject__icontains=nav` or "
    "`received__date__gte=2026-03-01`. The data object lists its `filters`. A list column "
    "matches if one of its items does. Days are those of the workspace's time zone.",
)


class DataView(ApiView):
    def visible(self) -> QuerySet[DataObject]:
        return DataObject.objects.visible_to(self.actor).select_related("vault")

    @cached_property
    def source(self) -> DataObject:
        return as_seen_by(get_object_or_404(self.visible(), pk=self.kwargs["id"]), self.actor)


class DataObjectsView(DataView):
    @endpoint(
        "List data objects",
        page_of(ListedDataObjectOutput),
        parameters=[DataObjectFilterSerializer],
    )
    def get(self, request: Request) -> object:
        wanted = checked(DataObjectFilterSerializer, request.query_params)
        page = self.paginate_queryset(self.visible().filter(**wanted).order_by("pk"))
        seen = [ListedDataObjectOutput.of(each).data for each in all_as_seen_by(page, self.actor)]
        return self.get_paginated_response(seen)


class DataObjectView(DataView):
    @endpoint("Get a data object", DataObjectOutput)
    def get(self, request: Request, id: int) -> object:
        count = find_records(self.source, Query(), self.actor).count()
        return DataObjectOutput.of(self.source, count=count)


class RecordsView(DataView):
    def known_parameters(self) -> Collection[str]:
        source = as_it_stood(self.source, self.request.query_params.dict(), self.actor)
        return NOT_FILTERS | filter_names(source)

    @endpoint(
        "Filter and search a data object's records",
        RecordPageOutput,
        parameters=[RecordQuerySerializer, PlaceSerializer, FILTERS],
    )
    def get(self, request: Request, id: int) -> Response:
        asked = checked(RecordQuerySerializer, request.query_params)
        records = find_records(self.source, Query(filters=self._filters(), **asked), self.actor)
        return self.get_paginated_response(self.paginator.paginate(records.page, request))

    def _filters(self) -> dict[str, Any]:
        given = dict(self.request.query_params.lists())
        for name in given.keys() - NOT_FILTERS:
            if len(given[name]) > 1 or not given[name][0].strip():
                raise InvalidInput(f"Give {name} one value, or leave it out.", field=name)
        return {name: given[name][0] for name in given.keys() - NOT_FILTERS}


class LoadFilterSerializer(serializers.Serializer):
    sender = serializers.CharField(
        required=False, max_length=LONGEST_SEARCH, help_text="Part of its email's From."
    )
    since = serializers.DateField(required=False, help_text="The first day of arrival.")
    until = serializers.DateField(required=False, help_text="The last.")


class LoadsView(DataView):
    @endpoint(
        "List a table's loads, latest arrival first",
        page_of(LoadOutput),
        operation_id="loads_list",
        parameters=[LoadFilterSerializer],
    )
    def get(self, request: Request, id: int) -> object:
        return find_loads(
            self.source, self.actor, **checked(LoadFilterSerializer, request.query_params)
        )


class UndoLoadView(DataView):
    scopes = {"POST": Scope.MANAGE}

    @endpoint("Undo a load", LoadOutput)
    def post(self, request: Request, id: int) -> object:
        """Its rows leave the table, and those that it superseded come back."""
        load = get_object_or_404(Load.objects.visible_to(self.actor), pk=id)
        undo(load, self.actor)
        return load


urlpatterns = [
    path("data-objects/", DataObjectsView.as_view(), name="api-data-objects"),
    path("data-objects/<id:id>/", DataObjectView.as_view(), name="api-data-object"),
    path("data-objects/<id:id>/records/", RecordsView.as_view(), name="api-records"),
    path("data-objects/<id:id>/loads/", LoadsView.as_view(), name="api-loads"),
    path("loads/<id:id>/undo/", UndoLoadView.as_view(), name="api-load-undo"),
]
