from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from core.views import sign_in_by_link
from files.views import download
from ingestion.mailbox.inbound.views import inbound
from spark import views
from vaults.views import sign_in_finish, sign_in_reply
from workflows.views import receive_webhook

urlpatterns = [
    path("", views.home, name="home"),
    path("healthz", views.healthz),
    path("sign-in/", LoginView.as_view(template_name="core/sign_in.html"), name="sign-in"),
    path("sign-in/link/", sign_in_by_link, name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("files/<int:pk>/download/", download, name="file-download"),
    path("connect/<slug:app>/reply/", sign_in_reply, name="sign-in-reply"),
    path("connect/finish/<str:state>/", sign_in_finish, name="sign-in-finish"),
    # Mailgun sends raw mail only to an address that ends in "mime".
    path("inbound/<slug:name>/mime", inbound, name="inbound"),
    path("hooks/<slug:token>/", receive_webhook, name="webhook"),
    path("admin/", admin.site.urls),
]
