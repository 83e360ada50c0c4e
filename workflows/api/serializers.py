"""Runs and their steps, as the API shows them."""

from datetime import UTC
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from workflows.models import TRIGGER_PATH, Run, StepRun
from workflows.runs import result_of, summary_of_run
from workflows.table import Table

FIRST_STEPS = 100
LAST_LINES = 100


def listed_steps(run: Run) -> Any:
    """Without the tables that only carry a trigger's or a loop's rows."""
    steps = run.steps.exclude(path=TRIGGER_PATH).exclude(path__endswith=f".{TRIGGER_PATH}")
    return steps.select_related("passes_on")


class StepSerializer(serializers.ModelSerializer):
    started = serializers.DateTimeField(default_timezone=UTC, source="started_at")
    finished = serializers.DateTimeField(
        default_timezone=UTC, source="finished_at", allow_null=True
    )
    result = serializers.SerializerMethodField()
    rows = serializers.SerializerMethodField(help_text="How many its output has.")
    log = serializers.SerializerMethodField(help_text=f"Its last {LAST_LINES} lines.")

    class Meta:
        model = StepRun
        fields = (
            *("path", "action", "name", "status", "error", "ignored", "started", "finished"),
            *("done", "total", "rows", "result", "log"),
        )

    def get_result(self, step: StepRun) -> dict[str, Any]:
        """What it reported, without the definition of a workflow that it ran."""
        return result_of(step)

    def get_rows(self, step: StepRun) -> int:
        return len(Table(step))

    def get_log(self, step: StepRun) -> list[str]:
        return list(step.log.reverse().values_list("message", flat=True)[:LAST_LINES])[::-1]


class ListedRunSerializer(serializers.ModelSerializer):
    workflow = serializers.CharField(source="name")
    workflow_id = serializers.IntegerField(allow_null=True)
    created = serializers.DateTimeField(default_timezone=UTC, source="created_at")
    started = serializers.DateTimeField(default_timezone=UTC, source="started_at", allow_null=True)
    finished = serializers.DateTimeField(
        default_timezone=UTC, source="finished_at", allow_null=True
    )

    class Meta:
        model = Run
        fields: tuple[str, ...] = (
            *("id", "workflow", "workflow_id", "status", "partial", "error", "trigger"),
            *("dry_run", "created", "started", "finished", "follows", "redone_by"),
        )


class RunSerializer(ListedRunSerializer):
    variables = serializers.DictField()
    can_resume = serializers.BooleanField()
    steps = serializers.SerializerMethodField(help_text=f"The first {FIRST_STEPS}.")
    summary = serializers.SerializerMethodField(
        help_text="Of a finished save: what `spark save-emails --json` prints."
    )

    class Meta(ListedRunSerializer.Meta):
        fields = (*ListedRunSerializer.Meta.fields, "variables", "can_resume", "steps", "summary")

    @extend_schema_field(StepSerializer(many=True))
    def get_steps(self, run: Run) -> Any:
        return StepSerializer(listed_steps(run)[:FIRST_STEPS], many=True).data

    def get_summary(self, run: Run) -> dict[str, Any] | None:
        return summary_of_run(run)
