from django.urls import path

from workflows.web import webhook

urlpatterns = [
    path("hooks/<slug:token>/", webhook.receive_webhook, name="webhook"),
]
