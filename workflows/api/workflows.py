from typing import Any

from django.db import transaction
from pydantic import Field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from common.errors import NotFound
from common.schema import Schema
from core.api.pagination import page_of
from core.api.views import ApiView, checked, endpoint
from core.models import Scope
from workflows.access import readable_definition
from workflows.api.base import answer_with_run, answers_with_run, validated
from workflows.definitions import activation, editing
from workflows.definitions.schema import Definition
from workflows.definitions.validation import problems_of
from workflows.definitions.versions import latest_versions
from workflows.models import Workflow
from workflows.output import ListedWorkflowOutput
from workflows.runs.starting import start_by_hand


class WorkflowChange(Schema):
    version: int = Field(ge=1, description="The one that you read. A later one is not overwritten.")
    definition: Definition


class RunRequest(Schema):
    variables: dict[str, str] = Field({}, description="By name. A file is given by its id.")


class WorkflowOutput(ListedWorkflowOutput):
    definition: dict[str, Any] | None = Field(
        description="As in a workflow file. Null for a token with limits."
    )
    problems: list[str] = Field(description="What keeps you from running it.")


class ActivatedWorkflowOutput(WorkflowOutput):
    warnings: list[str] = Field(description="Such as that nobody will be alerted.")


class ActivationSerializer(serializers.Serializer):
    start = serializers.CharField(
        required=False,
        help_text="`today`, `beginning` or a day: where Save Emails starts, on the first "
        "activation. By default mail from before today is saved, and goes no further.",
    )


class WorkflowFilterSerializer(serializers.Serializer):
    name = serializers.CharField(default="", help_text="The whole name.")


class WorkflowApiView(ApiView):
    def workflow(self, *, lock: bool = False) -> Workflow:
        """Once locked, it cannot gain a step that sends before the transaction ends."""
        rows = Workflow.objects.select_for_update(no_key=True) if lock else Workflow.objects.all()
        if workflow := rows.filter(pk=self.kwargs["id"]).first():
            return workflow
        raise NotFound("There is no workflow with that id. /api/v1/workflows/ lists them.")

    def shown(
        self, workflow: Workflow, model: type[WorkflowOutput] = WorkflowOutput, **more: Any
    ) -> WorkflowOutput:
        version = workflow.version
        definition = readable_definition(self.actor, version)
        problems = [str(problem) for problem in problems_of(version.parsed, self.actor)]
        return model.of(version, definition=definition, problems=problems, **more)


class WorkflowsView(WorkflowApiView):
    scopes = {"GET": Scope.READ, "POST": Scope.MANAGE}
    ordering = "workflow_id"

    @endpoint(
        "List workflows", page_of(ListedWorkflowOutput), parameters=[WorkflowFilterSerializer]
    )
    def get(self, request: Request) -> object:
        name, found = (
            checked(WorkflowFilterSerializer, request.query_params)["name"],
            latest_versions(),
        )
        return found.filter(workflow__name=name) if name else found

    @endpoint("Create a workflow, as a draft", WorkflowOutput, 201, request=Definition)
    def post(self, request: Request) -> object:
        """/api/v1/actions/ and /api/v1/triggers/ describe the settings."""
        definition = validated(Definition, request.data)
        return self.shown(editing.create_workflow(definition, self.actor))


class WorkflowView(WorkflowApiView):
    scopes = {"GET": Scope.READ, "PUT": Scope.MANAGE}

    @endpoint("Get a workflow", WorkflowOutput)
    def get(self, request: Request, id: int) -> object:
        return self.shown(self.workflow())

    @endpoint("Save a new version", WorkflowOutput, request=WorkflowChange)
    def put(self, request: Request, id: int) -> object:
        change = validated(WorkflowChange, request.data)
        workflow = self.workflow()
        return self.shown(
            editing.save_workflow(
                change.definition,
                self.actor,
                workflow=workflow,
                based_on=change.version,
                take_over=True,
            )
        )


class ActivateView(WorkflowApiView):
    scopes = {"POST": Scope.MANAGE}

    @endpoint("Let its trigger start it", ActivatedWorkflowOutput, request=ActivationSerializer)
    @transaction.atomic
    def post(self, request: Request, id: int) -> object:
        workflow, start = (
            self.workflow(lock=True),
            checked(ActivationSerializer, request.data).get("start"),
        )
        warnings = activation.activate(workflow, self.actor, start)
        return self.shown(workflow, model=ActivatedWorkflowOutput, warnings=warnings)


class PauseView(WorkflowApiView):
    scopes = {"POST": Scope.MANAGE}

    @endpoint("Pause its trigger", WorkflowOutput)
    @transaction.atomic
    def post(self, request: Request, id: int) -> object:
        workflow = self.workflow(lock=True)
        editing.pause(workflow, self.actor)
        return self.shown(workflow)


class StartView(WorkflowApiView):
    scopes = {"POST": Scope.RUN}
    dry_run = False

    @answers_with_run(request=RunRequest)
    def post(self, request: Request, id: int) -> Response:
        """Run a workflow. A dry run goes through every step, and saves and sends nothing."""
        given = validated(RunRequest, request.data).variables
        with transaction.atomic():
            workflow = self.workflow(lock=True)
            run = start_by_hand(workflow, given, self.actor, self.dry_run)
        return answer_with_run(request, run)
