from django.urls import path

from core.api import feed, reference

urlpatterns = [
    path("", reference.reference, name="api-reference"),
    path("schema/", reference.schema, name="api-schema"),
    path("feed/", feed.FeedView.as_view(), name="api-feed"),
    # This package's routes are included last.
    path("<path:rest>", reference.NoEndpointView.as_view(), name="api-no-endpoint"),
]
