from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from core.web.access import public
from core.web.settings_pages import settings
from core.web.sign_in import sign_in_by_link

urlpatterns = [
    path("settings/", settings, name="settings"),
    path("sign-in/", public(LoginView.as_view(template_name="core/sign_in.html")), name="sign-in"),
    path("sign-in/link/", sign_in_by_link, name="sign-in-link"),
    path("sign-out/", public(LogoutView.as_view()), name="sign-out"),
]
