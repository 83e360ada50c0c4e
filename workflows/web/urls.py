from django.urls import path

from workflows.web import lists, runs, runs_actions, webhook

urlpatterns = [
    path("workflows/", lists.workflow_list, name="workflow-list"),
    path("workflows/<id:pk>/", lists.workflow_list, name="workflow-detail"),
    path("schedulers/", lists.workflow_list, name="schedulers"),
    path("runs/", runs.run_list, name="run-list"),
    path("runs/<id:pk>/", runs.run_detail, name="run-detail"),
    path("runs/<id:pk>/step/", runs.run_step, name="run-step"),
    path("runs/<id:pk>/cancel/", runs_actions.cancel, name="run-cancel"),
    path("runs/<id:pk>/resume/", runs_actions.resume, name="run-resume"),
    path("runs/<id:pk>/again/", runs_actions.again, name="run-again"),
    path("runs/<id:pk>/dismiss/", runs_actions.dismiss, name="run-dismiss"),
    path("hooks/<slug:token>/", webhook.receive_webhook, name="webhook"),
]
