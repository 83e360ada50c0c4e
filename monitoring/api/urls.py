from django.urls import URLPattern, path

from monitoring.api import evidence, expectations, reconciliations
from monitoring.api.health import HealthView

urlpatterns: list[URLPattern] = [
    path(
        "reconciliations/",
        reconciliations.ReconciliationsView.as_view(),
        name="api-reconciliations",
    ),
    path(
        "reconciliations/failures/",
        reconciliations.ReconciliationFailuresView.as_view(),
        name="api-reconciliation-failures",
    ),
    path(
        "reconciliations/<id:id>/",
        reconciliations.ReconciliationView.as_view(),
        name="api-reconciliation",
    ),
    path("today/", expectations.TodayView.as_view(), name="api-today"),
    path("expectations/", expectations.ExpectationsView.as_view(), name="api-expectations"),
    path("expectations/<id:id>/", expectations.ExpectationView.as_view(), name="api-expectation"),
    path("expectations/<id:id>/waive/", expectations.WaiveView.as_view(), name="api-waive"),
    path("health/", HealthView.as_view(), name="api-health"),
    path("evidence-pack/", evidence.EvidencePackView.as_view(), name="api-evidence-pack"),
]
