from django.urls import path

from files.web import downloads

urlpatterns = [
    path("files/<id:pk>/download/", downloads.download, name="file-download"),
]
