from django.urls import URLPattern, path

from monitoring.api import evidence
from monitoring.api.health import HealthView

urlpatterns: list[URLPattern] = [
    path("health/", HealthView.as_view(), name="api-health"),
    path("evidence-pack/", evidence.EvidencePackView.as_view(), name="api-evidence-pack"),
]
