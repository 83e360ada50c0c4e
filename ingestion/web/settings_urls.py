from django.urls import path

from core.web.settings_pages import SettingsPage, register_settings_page
from ingestion.web import settings_inbound as inbound
from ingestion.web import settings_mailbox as mailbox
from ingestion.web.settings_file_types import file_types

register_settings_page(SettingsPage("settings-mailbox", "Mailbox", "mail", "Extensions", 10))
register_settings_page(SettingsPage("settings-file-types", "File types", "file-check", "Workspace"))

urlpatterns = [
    path("settings/mailbox/", mailbox.mailbox_page, name="settings-mailbox"),
    path("settings/mailbox/change/", mailbox.change, name="settings-mailbox-change"),
    path("settings/mailbox/sample/", mailbox.sample, name="settings-mailbox-sample"),
    path("settings/mailbox/workflow/", mailbox.create_workflow, name="settings-mailbox-workflow"),
    path("settings/mailbox/services/<slug:name>/", inbound.set_up, name="settings-inbound"),
    path(
        "settings/mailbox/services/<slug:name>/off/", inbound.turn_off, name="settings-inbound-off"
    ),
    path("settings/file-types/", file_types, name="settings-file-types"),
    path(
        "vaults/connections/<id:pk>/workflow/",
        mailbox.create_workflow_for,
        name="connection-workflow",
    ),
]
