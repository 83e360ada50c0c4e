from django.urls import path

from files.web import changes, downloads, pages

urlpatterns = [
    path("files/", pages.file_list, name="file-list"),
    path("files/upload/", changes.upload, name="file-upload"),
    path("files/labels/", changes.change_labels, name="file-labels"),
    path("files/labels/new/", changes.new_label, name="label-new"),
    path("files/<id:pk>/", pages.file_detail, name="file-detail"),
    path("files/<id:pk>/download/", downloads.download, name="file-download"),
    path("files/<id:pk>/image/", downloads.image, name="file-image"),
    path("files/<id:pk>/pdf/", downloads.page_of_pdf, name="file-pdf"),
]
