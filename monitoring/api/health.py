from datetime import UTC

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from core.api.views import ApiView
from monitoring.health.alarms import KINDS
from monitoring.health.report import describe_health


class AlarmSerializer(serializers.Serializer):
    kind = serializers.CharField(help_text=f"One of {', '.join(f'`{kind}`' for kind in KINDS)}.")
    title = serializers.CharField()
    detail = serializers.CharField()
    since = serializers.DateTimeField(
        default_timezone=UTC, allow_null=True, help_text="When a check first saw it, if one has."
    )


class HealthSerializer(serializers.Serializer):
    ok = serializers.BooleanField(help_text="There is no alarm that this token may see.")
    checked_at = serializers.DateTimeField(
        default_timezone=UTC, allow_null=True, help_text="Of the last check that could notify."
    )
    alarms = AlarmSerializer(many=True)


class HealthView(ApiView):
    @extend_schema(summary="List what is wrong with SPARK now", responses=HealthSerializer)
    def get(self, request: Request) -> Response:
        return Response(HealthSerializer(describe_health(self.user)).data)
