from django.urls import path

from files.api import files, text

urlpatterns = [
    path("files/", files.FilesView.as_view(), name="api-files"),
    path("files/<id:id>/", files.FileView.as_view(), name="api-file"),
    path("files/<id:id>/download/", files.DownloadView.as_view(), name="api-file-download"),
    path("files/<id:id>/text/", text.FileTextView.as_view(), name="api-file-text"),
    path("files/<id:id>/labels/", files.FileLabelsView.as_view(), name="api-file-labels"),
    path("labels/", files.LabelsView.as_view(), name="api-labels"),
]
