from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from core.models import Scope
from tables.api.data_objects import DataView
from tables.loading.loads import describe_load, undo
from tables.models import Load


class LoadSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    data_object = serializers.IntegerField()
    state = serializers.CharField(help_text="`loaded` or `undone`.")
    mode = serializers.CharField()
    rows = serializers.IntegerField()
    name = serializers.CharField(help_text="Of what the rows were read from.")
    file = serializers.IntegerField(allow_null=True)
    email = serializers.IntegerField(allow_null=True)
    run = serializers.IntegerField(allow_null=True)
    arrived = serializers.DateTimeField()


class LoadsView(DataView):
    @extend_schema(
        operation_id="loads_list",
        summary="List a table's loads, latest arrival first",
        responses=LoadSerializer(many=True),
    )
    def get(self, request: Request, id: int) -> Response:
        page = self.paginate_queryset(self.source.loads.visible_to(self.user).order_by("-rank"))
        return self.get_paginated_response([describe_load(load) for load in page])


class UndoLoadView(DataView):
    scopes = {"POST": Scope.MANAGE}

    @extend_schema(summary="Undo a load", request=None, responses=LoadSerializer)
    def post(self, request: Request, id: int) -> Response:
        """Its rows leave the table, and those that it superseded come back."""
        load = get_object_or_404(Load.objects.visible_to(self.user), pk=id)
        undo(load)
        return Response(describe_load(load))
