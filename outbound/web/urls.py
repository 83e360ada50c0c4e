from django.urls import path

from core.web.settings_pages import SettingsPage, register_settings_page
from outbound.web import senders, sent

register_settings_page(SettingsPage("settings-sending", "Sending", "send", "Workspace"))

urlpatterns = [
    path("sent/", sent.sent_list, name="sent-list"),
    path("sent/<id:pk>/delivered/", sent.mark_delivered, name="sent-delivered"),
    path("sent/<id:pk>/again/", sent.send_again, name="sent-again"),
    path("settings/sending/", senders.default_sender, name="settings-sending"),
    path("vaults/connections/<id:pk>/sending/", senders.sending, name="connection-sending"),
    path("vaults/connections/<id:pk>/send-test/", senders.send_test, name="connection-send-test"),
]
