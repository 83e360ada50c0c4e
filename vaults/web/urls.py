from django.urls import path

from vaults.web import oauth

urlpatterns = [
    path("connect/<slug:app>/reply/", oauth.sign_in_reply, name="sign-in-reply"),
    path("connect/finish/<str:state>/", oauth.sign_in_finish, name="sign-in-finish"),
]
