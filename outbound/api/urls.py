from django.urls import path

from outbound.api import sent

urlpatterns = [
    path("sent/", sent.SentView.as_view(), name="api-sent"),
    path("sent/<id:id>/delivered/", sent.DeliveredView.as_view(), name="api-sent-delivered"),
    path("sent/<id:id>/again/", sent.SendAgainView.as_view(), name="api-sent-again"),
]
