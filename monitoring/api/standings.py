"""The shape of a delivery, for the API, MCP and the command."""

from collections.abc import Iterable
from datetime import UTC
from typing import Any

from rest_framework import serializers

from monitoring.expectations.board import Standing
from monitoring.models import DeliveryState
from records.models import SavedEmail


class DeliveredEmailSerializer(serializers.ModelSerializer):
    class Meta:
        model = SavedEmail
        fields = ["id", "subject", "from_address", "verdict", "held"]


class MarkSerializer(serializers.Serializer):
    day = serializers.DateField()
    state = serializers.ChoiceField(DeliveryState.values)


class StandingSerializer(MarkSerializer):
    """How an expectation stands on one day."""

    expectation = serializers.IntegerField(source="expectation.pk")
    name = serializers.CharField(source="expectation.name")
    reason = serializers.CharField(allow_blank=True)
    due_at = serializers.DateTimeField(default_timezone=UTC, allow_null=True)
    arrived_at = serializers.DateTimeField(default_timezone=UTC, allow_null=True)
    email = DeliveredEmailSerializer(allow_null=True)
    history = MarkSerializer(many=True, help_text="30 days, oldest first, ending with this one.")


def describe(standings: Iterable[Standing]) -> list[dict[str, Any]]:
    return [dict(StandingSerializer(each).data) for each in standings]
