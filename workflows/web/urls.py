from django.urls import path

from workflows.web import lists, webhook

urlpatterns = [
    path("workflows/", lists.workflow_list, name="workflow-list"),
    path("workflows/<id:pk>/", lists.workflow_list, name="workflow-detail"),
    path("schedulers/", lists.workflow_list, name="schedulers"),
    path("hooks/<slug:token>/", webhook.receive_webhook, name="webhook"),
]
