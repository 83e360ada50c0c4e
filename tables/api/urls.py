from django.urls import path

from tables.api.data_objects import DataObjectsView, DataObjectView, RecordsView

urlpatterns = [
    path("data-objects/", DataObjectsView.as_view(), name="api-data-objects"),
    path("data-objects/<id:id>/", DataObjectView.as_view(), name="api-data-object"),
    path("data-objects/<id:id>/records/", RecordsView.as_view(), name="api-records"),
]
