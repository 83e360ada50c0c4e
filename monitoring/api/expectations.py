from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from core.api.views import ApiView
from core.api.whole import whole_list, whole_list_of
from core.models import Scope
from monitoring.api.standings import StandingSerializer
from monitoring.expectations import editing
from monitoring.expectations.board import standing
from monitoring.expectations.settings import ExpectationSettings
from monitoring.models import Expectation
from monitoring.today import Waiver, WhichDay, gravest_first
from workflows.api.inputs import as_parameters, from_query, validated


class ExpectationSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    name = serializers.CharField()
    settings = serializers.SerializerMethodField(help_text="As a POST or a PUT takes them.")

    def get_settings(self, expectation: Expectation) -> dict[str, Any]:
        return expectation.settings.model_dump(mode="json", exclude_defaults=True)


class ExpectationsView(ApiView):
    scopes = {"GET": Scope.READ, "POST": Scope.MANAGE}

    @extend_schema(
        operation_id="expectations_list",
        summary="List expectations",
        responses=whole_list_of(ExpectationSerializer),
    )
    def get(self, request: Request) -> Response:
        return whole_list(ExpectationSerializer, Expectation.objects.visible_to(self.user))

    @extend_schema(
        summary="Expect a delivery",
        request=ExpectationSettings,
        responses={201: ExpectationSerializer},
    )
    def post(self, request: Request) -> Response:
        made = editing.save_expectation(validated(ExpectationSettings, request.data), self.user)
        return Response(ExpectationSerializer(made).data, 201)


class _OneExpectationView(ApiView):
    def expectation(self, id: int) -> Expectation:
        return get_object_or_404(Expectation.objects.visible_to(self.user), pk=id)


class ExpectationView(_OneExpectationView):
    scopes = {"GET": Scope.READ, "PUT": Scope.MANAGE, "DELETE": Scope.MANAGE}

    @extend_schema(summary="Read an expectation", responses=ExpectationSerializer)
    def get(self, request: Request, id: int) -> Response:
        return Response(ExpectationSerializer(self.expectation(id)).data)

    @extend_schema(
        summary="Replace an expectation's settings",
        request=ExpectationSettings,
        responses=ExpectationSerializer,
    )
    def put(self, request: Request, id: int) -> Response:
        found, settings = self.expectation(id), validated(ExpectationSettings, request.data)
        saved = editing.save_expectation(settings, self.user, found)
        return Response(ExpectationSerializer(saved).data)

    @extend_schema(summary="Delete an expectation, with its history", responses={204: None})
    def delete(self, request: Request, id: int) -> Response:
        editing.delete_expectation(self.expectation(id), self.user)
        return Response(status=204)


class WaiveView(_OneExpectationView):
    scopes = {"POST": Scope.MANAGE}

    @extend_schema(summary="Waive one day's delivery", request=Waiver, responses=StandingSerializer)
    def post(self, request: Request, id: int) -> Response:
        found, waiver = self.expectation(id), validated(Waiver, request.data)
        editing.waive(found, waiver.day, waiver.note, self.user)
        return Response(StandingSerializer(standing(found, self.user, waiver.day)).data)


class TodayView(ApiView):
    @extend_schema(
        summary="Say how each expected delivery stands, the gravest first",
        parameters=as_parameters(WhichDay),
        responses=whole_list_of(StandingSerializer),
    )
    def get(self, request: Request) -> Response:
        day = from_query(request, WhichDay).day
        return whole_list(StandingSerializer, gravest_first(self.user, day))
