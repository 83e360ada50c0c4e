from django.urls import path

from tables.web import data, search

urlpatterns = [
    path("data/", data.data_list, name="data-list"),
    path("data/<id:pk>/", data.data_detail, name="data-detail"),
    path("data/<id:pk>/export/", data.data_export, name="data-export"),
    path("search/", search.search, name="search"),
]
