from django.urls import path

from ingestion.mailbox.inbound.views import inbound

urlpatterns = [
    # Mailgun sends raw mail only to an address that ends in "mime".
    path("inbound/<slug:name>/mime", inbound, name="inbound"),
]
