from django.urls import path

from workflows.web import editor_views, lists, runs, runs_actions, webhook

urlpatterns = [
    path("workflows/", lists.workflow_list, name="workflow-list"),
    path("workflows/new/", lists.workflow_new, name="workflow-new"),
    path("workflows/<id:pk>/", editor_views.workflow_detail, name="workflow-detail"),
    path("workflows/<id:pk>/edit/", editor_views.workflow_edit, name="workflow-edit"),
    path("workflows/<id:pk>/versions/", lists.workflow_versions, name="workflow-versions"),
    path("workflows/<id:pk>/delete/", lists.workflow_delete, name="workflow-delete"),
    path("workflows/dry-runs/<id:pk>/", editor_views.dry_run_answer, name="run-answer"),
    path("workflows/older-mail/", editor_views.older_mail, name="older-mail"),
    path("schedulers/", lists.schedulers, name="schedulers"),
    path("runs/", runs.run_list, name="run-list"),
    path("runs/<id:pk>/", runs.run_detail, name="run-detail"),
    path("runs/<id:pk>/step/", runs.run_step, name="run-step"),
    path("runs/<id:pk>/cancel/", runs_actions.cancel, name="run-cancel"),
    path("runs/<id:pk>/resume/", runs_actions.resume, name="run-resume"),
    path("runs/<id:pk>/again/", runs_actions.again, name="run-again"),
    path("runs/<id:pk>/retry/", runs_actions.retry, name="run-retry"),
    path("runs/<id:pk>/dismiss/", runs_actions.dismiss, name="run-dismiss"),
    path("hooks/<slug:token>/", webhook.receive_webhook, name="webhook"),
]
