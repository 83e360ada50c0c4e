from django.contrib import admin
from django.urls import include, path, register_converter
from django.urls.converters import IntConverter

from spark.mcp.view import McpView


class IdConverter(IntConverter):
    regex = "[0-9]{1,18}"  # What a database can hold.


register_converter(IdConverter, "id")

PACKAGES = [
    "spark",
    "monitoring",
    "outbound",
    "ingestion",
    "tables",
    "workflows",
    "files",
    "vaults",
    "core",
]

urlpatterns = [
    *(path("", include(f"{package}.web.urls")) for package in PACKAGES),
    *(path("api/v1/", include(f"{package}.api.urls")) for package in PACKAGES[1:]),
    path("mcp", McpView.as_view(), name="api-mcp"),
    path("admin/", admin.site.urls),
]
