"""What workflows are made of, and when they are due."""

from datetime import UTC

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from core.api.views import ApiView
from core.api.whole import whole_list, whole_list_of
from workflows.registry import TRIGGERS, workflow_actions
from workflows.schedules import schedulers


class PartSerializer(serializers.Serializer):
    name = serializers.CharField()
    label = serializers.CharField()
    description = serializers.CharField()
    settings = serializers.DictField(
        source="settings.model_json_schema", help_text="A JSON schema."
    )


class ActionSerializer(PartSerializer):
    group = serializers.CharField()
    branches = serializers.ListField(child=serializers.CharField())
    sends = serializers.BooleanField(help_text="Whether it needs the send scope.")


class TriggerSerializer(PartSerializer):
    variables = serializers.ListField(child=serializers.CharField())


class ScheduleSerializer(serializers.Serializer):
    workflow_id = serializers.IntegerField(source="workflow.pk")
    workflow = serializers.CharField(source="workflow.name")
    state = serializers.CharField(source="workflow.state")
    when = serializers.CharField(source="words")
    polls = serializers.BooleanField(help_text="It runs only if it then finds something new.")
    next_runs = serializers.ListField(child=serializers.DateTimeField(default_timezone=UTC))


class ActionsView(ApiView):
    @extend_schema(summary="List the actions of steps", responses=whole_list_of(ActionSerializer))
    def get(self, request: Request) -> Response:
        return whole_list(ActionSerializer, workflow_actions().values())


class TriggersView(ApiView):
    @extend_schema(summary="List the triggers", responses=whole_list_of(TriggerSerializer))
    def get(self, request: Request) -> Response:
        return whole_list(TriggerSerializer, TRIGGERS.values())


class SchedulesView(ApiView):
    @extend_schema(summary="List schedules", responses=whole_list_of(ScheduleSerializer))
    def get(self, request: Request) -> Response:
        """Soonest first. To change one, change its workflow's trigger."""
        return whole_list(ScheduleSerializer, schedulers())
