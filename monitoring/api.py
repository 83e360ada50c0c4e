"""The endpoints for expected deliveries, health, reconciliation and evidence."""

from django.http import StreamingHttpResponse
from django.urls import URLPattern, path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from core.api.pagination import page_of, whole_list_of
from core.api.views import ApiView, endpoint
from core.models import Scope
from core.output import Output, read
from monitoring.evidence.pack import pack_response
from monitoring.evidence.scope import Wanted
from monitoring.expectations import editing
from monitoring.expectations.board import WaivedDay, Waiver, WhichDay, most_urgent_first, standing
from monitoring.expectations.settings import ExpectationSettings
from monitoring.health.alarms import HealthOutput, health_for
from monitoring.models import Expectation, Reconciliation
from monitoring.output import (
    ExpectationOutput,
    ReconciliationDetailOutput,
    ReconciliationFailureOutput,
    ReconciliationOutput,
    StandingOutput,
)
from monitoring.reconciliation.action import ReconcileSettings
from monitoring.reconciliation.starting import failures_for, start_reconciling
from workflows.api.base import (
    answer_with_run,
    answers_with_run,
    as_parameters,
    from_query,
    validated,
)


class ExpectationsView(ApiView):
    scopes = {"GET": Scope.READ, "POST": Scope.MANAGE}

    @endpoint(
        "List expectations", whole_list_of(ExpectationOutput), operation_id="expectations_list"
    )
    def get(self, request: Request) -> object:
        return Expectation.objects.visible_to(self.actor).select_related(
            "mailbox__connection", "workflow"
        )

    @endpoint("Expect a delivery", ExpectationOutput, 201, request=ExpectationSettings)
    def post(self, request: Request) -> object:
        return editing.save_expectation(validated(ExpectationSettings, request.data), self.actor)


class _OneExpectationView(ApiView):
    def expectation(self, id: int) -> Expectation:
        return get_object_or_404(Expectation.objects.visible_to(self.actor), pk=id)


class ExpectationView(_OneExpectationView):
    scopes = {"GET": Scope.READ, "PUT": Scope.MANAGE, "DELETE": Scope.MANAGE}

    @endpoint("Read an expectation", ExpectationOutput)
    def get(self, request: Request, id: int) -> object:
        return self.expectation(id)

    @endpoint("Replace an expectation's settings", ExpectationOutput, request=ExpectationSettings)
    def put(self, request: Request, id: int) -> object:
        found, settings = self.expectation(id), validated(ExpectationSettings, request.data)
        return editing.save_expectation(settings, self.actor, found)

    @endpoint("Delete an expectation, with its history", None, 204)
    def delete(self, request: Request, id: int) -> None:
        editing.delete_expectation(self.expectation(id), self.actor)


class WaiveView(_OneExpectationView):
    scopes = {"POST": Scope.MANAGE}

    @endpoint("Waive one day's delivery", StandingOutput, request=Waiver)
    def post(self, request: Request, id: int) -> object:
        found, waiver = self.expectation(id), validated(Waiver, request.data)
        editing.waive(found, waiver.day, waiver.note, self.actor)
        return standing(found, self.actor, waiver.day)


class UnwaiveView(_OneExpectationView):
    scopes = {"POST": Scope.MANAGE}

    @endpoint("Remove one day's waiver", StandingOutput, request=WaivedDay)
    def post(self, request: Request, id: int) -> object:
        found, day = self.expectation(id), validated(WaivedDay, request.data).day
        editing.remove_waiver(found, day, self.actor)
        return standing(found, self.actor, day)


class TodayView(ApiView):
    @endpoint(
        "List the expected deliveries of a day, most urgent first",
        whole_list_of(StandingOutput),
        parameters=as_parameters(WhichDay),
    )
    def get(self, request: Request) -> object:
        day = from_query(request, WhichDay).day
        return most_urgent_first(self.actor, day)


class HealthView(ApiView):
    @endpoint("List what is wrong with SPARK now", HealthOutput)
    def get(self, request: Request) -> object:
        return health_for(self.actor)


# Reports show mail that was never saved, so reading them takes the scope of a live search.


class ReconciliationFailuresOutput(Output):
    failures: list[ReconciliationFailureOutput] = read(list)


class ReconciliationFailuresView(ApiView):
    scopes = {"GET": Scope.SAVE}

    @endpoint("List the mailboxes whose last reconciliation failed", ReconciliationFailuresOutput)
    def get(self, request: Request) -> object:
        return failures_for(self.actor)


class ReconciliationsView(ApiView):
    scopes = {"GET": Scope.SAVE, "POST": Scope.SAVE}

    @endpoint("List reconciliation reports, newest first", page_of(ReconciliationOutput))
    def get(self, request: Request) -> object:
        return Reconciliation.objects.visible_to(self.actor).defer("messages")

    @answers_with_run(request=ReconcileSettings, summary="Reconcile a mailbox")
    def post(self, request: Request) -> Response:
        """The run's `summary` has the counts, and the id of its `report`."""
        asked = validated(ReconcileSettings, request.data)
        return answer_with_run(request, start_reconciling(self.actor, asked.mailbox))


class ReconciliationView(ApiView):
    scopes = {"GET": Scope.SAVE}

    @endpoint("Read a reconciliation report", ReconciliationDetailOutput)
    def get(self, request: Request, id: int) -> object:
        return get_object_or_404(Reconciliation.objects.visible_to(self.actor), pk=id)


PARAMETERS = [
    OpenApiParameter(
        field.alias or name,
        OpenApiTypes.STR if name == "sender" else OpenApiTypes.DATE,
        description=field.description or "",
    )
    for name, field in Wanted.model_fields.items()
]


class EvidencePackView(ApiView):
    @extend_schema(
        operation_id="evidence_pack_download",
        summary="Download an evidence pack",
        description="A ZIP of emails, attachments, hashes, loaded rows and reconciliation reports. "
        "Days are those of the workspace's time zone. Put commas between senders. "
        "Its `problems.csv` names each stored file that is missing or altered.",
        parameters=PARAMETERS,
        responses={(200, "application/zip"): OpenApiTypes.BINARY},
    )
    def get(self, request: Request) -> StreamingHttpResponse:
        given = {name: ",".join(values) for name, values in request.query_params.lists()}
        return pack_response(self.actor, validated(Wanted, given))


urlpatterns: list[URLPattern] = [
    path("reconciliations/", ReconciliationsView.as_view(), name="api-reconciliations"),
    path(
        "reconciliations/failures/",
        ReconciliationFailuresView.as_view(),
        name="api-reconciliation-failures",
    ),
    path("reconciliations/<id:id>/", ReconciliationView.as_view(), name="api-reconciliation"),
    path("today/", TodayView.as_view(), name="api-today"),
    path("expectations/", ExpectationsView.as_view(), name="api-expectations"),
    path("expectations/<id:id>/", ExpectationView.as_view(), name="api-expectation"),
    path("expectations/<id:id>/waive/", WaiveView.as_view(), name="api-waive"),
    path("expectations/<id:id>/unwaive/", UnwaiveView.as_view(), name="api-unwaive"),
    path("health/", HealthView.as_view(), name="api-health"),
    path("evidence-pack/", EvidencePackView.as_view(), name="api-evidence-pack"),
]
