from django.urls import path

from spark.web import home

urlpatterns = [
    path("", home.home, name="home"),
    path("healthz", home.healthz),
]
