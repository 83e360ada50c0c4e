from django.urls import include, path

from ingestion.mailbox.inbound.views import inbound
from ingestion.web import emails

urlpatterns = [
    path("", include("ingestion.web.settings_urls")),
    path("data/emails/<id:pk>/", emails.email_detail, name="email-detail"),
    path("data/emails/<id:pk>/html/", emails.email_html, name="email-html"),
    path("data/emails/<id:pk>/original/", emails.email_original, name="email-original"),
    # Mailgun sends raw mail only to an address that ends in "mime".
    path("inbound/<slug:name>/mime", inbound, name="inbound"),
]
