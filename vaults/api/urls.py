from django.urls import path

from vaults.api.connections import ConnectionsView

urlpatterns = [path("connections/", ConnectionsView.as_view(), name="api-connections")]
