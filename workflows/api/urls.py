from django.urls import path

from workflows.api import catalogue, runs, workflows

urlpatterns = [
    path("runs/", runs.RunsView.as_view(), name="api-runs"),
    path("runs/<id:id>/", runs.RunView.as_view(), name="api-run"),
    path("runs/<id:id>/steps/", runs.StepsView.as_view(), name="api-run-steps"),
    path("runs/<id:id>/steps/<str:path>/output/", runs.OutputView.as_view(), name="api-run-output"),
    path("runs/<id:id>/cancel/", runs.CancelView.as_view(), name="api-run-cancel"),
    path("runs/<id:id>/resume/", runs.ResumeView.as_view(), name="api-run-resume"),
    path("runs/<id:id>/again/", runs.AgainView.as_view(), name="api-run-again"),
    path("runs/<id:id>/dismiss/", runs.DismissView.as_view(), name="api-run-dismiss"),
    path("workflows/", workflows.WorkflowsView.as_view(), name="api-workflows"),
    path("workflows/<id:id>/", workflows.WorkflowView.as_view(), name="api-workflow"),
    path("workflows/<id:id>/activate/", workflows.ActivateView.as_view(), name="api-activate"),
    path("workflows/<id:id>/pause/", workflows.PauseView.as_view(), name="api-pause"),
    path("workflows/<id:id>/run/", workflows.StartView.as_view(), name="api-start"),
    path(
        "workflows/<id:id>/dry-run/", workflows.StartView.as_view(dry_run=True), name="api-dry-run"
    ),
    path("schedules/", catalogue.SchedulesView.as_view(), name="api-schedules"),
    path("actions/", catalogue.ActionsView.as_view(), name="api-actions"),
    path("triggers/", catalogue.TriggersView.as_view(), name="api-triggers"),
]
