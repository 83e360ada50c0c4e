"""Held mail, and its release or rejection."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from core.api.views import ApiView
from core.models import Scope
from ingestion.api.emails import OneEmailView
from ingestion.verifying import deciding
from records.models import SavedEmail


class HeldEmailSerializer(serializers.ModelSerializer):
    verdict = serializers.CharField(help_text="verified, failed, unknown, or empty until checked.")

    class Meta:
        model = SavedEmail
        fields = [
            *("id", "subject", "from_address", "received"),
            *("verdict", "verdict_reason", "held", "rejected"),
        ]


class HeldView(ApiView):
    serializer_class = HeldEmailSerializer

    def get_queryset(self) -> QuerySet[SavedEmail]:
        return deciding.held_emails(self.user)

    @extend_schema(summary="List held emails", responses=HeldEmailSerializer(many=True))
    def get(self, request: Request) -> Response:
        page = self.paginate_queryset(self.get_queryset())
        return self.get_paginated_response(HeldEmailSerializer(page, many=True).data)


class ReleaseView(OneEmailView):
    scopes = {"POST": Scope.RUN}

    @extend_schema(summary="Release a held email", request=None, responses=HeldEmailSerializer)
    def post(self, request: Request, id: int) -> Response:
        deciding.release(self.email())
        return Response(HeldEmailSerializer(self.email()).data)


class RejectView(OneEmailView):
    scopes = {"POST": Scope.RUN}

    @extend_schema(summary="Reject a held email", request=None, responses=HeldEmailSerializer)
    def post(self, request: Request, id: int) -> Response:
        deciding.reject(self.email())
        return Response(HeldEmailSerializer(self.email()).data)
