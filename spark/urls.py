from django.contrib import admin
from django.urls import include, path

from spark.mcp.view import McpView

PAGES = [
    "spark.web.urls",
    "drafting.web.views",
    "upkeep.web",
    "upkeep.reprocessing.web",
    "monitoring.web",
    "monitoring.thorough.web",
    "outbound.web",
    "ingestion.web.urls",
    "tables.web",
    "tables.checks.web",
    "tables.query.web",
    "tables.tracing.web",
    "tables.views.web",
    "tables.links.web",
    "workflows.web.urls",
    "records.web",
    "vaults.web.urls",
    "core.web.urls",
]
ENDPOINTS = [
    "drafting.api",
    "upkeep.api",
    "upkeep.reprocessing.api",
    "monitoring.api",
    "outbound.api",
    "ingestion.api.urls",
    "tables.api",
    "tables.checks.api",
    "tables.query.api",
    "workflows.api.urls",
    "files.api",
    "vaults.api",
    "core.api.urls",
]

admin.autodiscover()
urlpatterns = [
    *(path("", include(module)) for module in PAGES),
    *(path("api/v1/", include(module)) for module in ENDPOINTS),
    path("mcp", McpView.as_view(), name="api-mcp"),
    path("admin/", admin.site.urls),
]
