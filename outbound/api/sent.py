from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from core.api.views import ApiView, checked
from core.models import Scope
from outbound.email import sent
from outbound.models import SentEmail, SentState


class SentFilterSerializer(serializers.Serializer):
    state = serializers.ChoiceField(SentState.values, default="")
    run = serializers.IntegerField(min_value=1, max_value=2**53, default=None, help_text="Its id.")
    q = serializers.CharField(max_length=200, default="", help_text="In a recipient or subject.")


class SentEmailSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    run = serializers.IntegerField(allow_null=True, help_text="Null for a notification.")
    connection = serializers.CharField(allow_null=True)
    recipient = serializers.CharField()
    subject = serializers.CharField()
    state = serializers.CharField(help_text=f"One of: {', '.join(SentState.values)}.")
    reply = serializers.CharField(help_text="The server's answer, or why there is none.")
    updated = serializers.DateTimeField()


class SentView(ApiView):
    serializer_class = SentEmailSerializer
    queryset = SentEmail.objects.none()

    @extend_schema(
        operation_id="sent_list",
        summary="List the delivery log, newest first",
        parameters=[SentFilterSerializer],
        responses=SentEmailSerializer(many=True),
    )
    def get(self, request: Request) -> Response:
        query = checked(SentFilterSerializer, request.query_params)
        found = sent.sent_for(self.user, query["state"], query["run"], query["q"])
        page = map(sent.describe, self.paginate_queryset(found) or [])
        return self.get_paginated_response(SentEmailSerializer(page, many=True).data)


class DecisionView(ApiView):
    scopes = {"POST": Scope.SEND}

    def entry(self) -> SentEmail:
        return sent.entry_numbered(self.kwargs["id"], self.user)

    def answer(self) -> Response:
        return Response(SentEmailSerializer(sent.describe(self.entry())).data)


class DeliveredView(DecisionView):
    @extend_schema(
        summary="Mark an uncertain email as delivered", request=None, responses=SentEmailSerializer
    )
    def post(self, request: Request, id: int) -> Response:
        sent.mark_delivered(self.entry(), self.user)
        return self.answer()


class SendAgainView(DecisionView):
    @extend_schema(
        summary="Send an uncertain email again", request=None, responses=SentEmailSerializer
    )
    def post(self, request: Request, id: int) -> Response:
        """If SPARK has no copy of it, it becomes `failed`, and resuming its run sends it."""
        sent.send_again(self.entry(), self.user)
        return self.answer()
