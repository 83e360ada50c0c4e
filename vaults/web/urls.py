from django.urls import path

from core.web.settings_pages import SettingsPage, register_settings_page
from vaults.web import connecting, connection, connectors, departures, oauth, vaults

register_settings_page(SettingsPage("settings-connectors", "Connectors", "plug", "Extensions", 20))

urlpatterns = [
    path("settings/users/<id:pk>/delete/", departures.delete, name="user-delete"),
    path("vaults/", vaults.vault_list, name="vault-list"),
    path("vaults/new/", vaults.edit, name="vault-new"),
    path("vaults/<id:pk>/", vaults.edit, name="vault-edit"),
    path("vaults/<id:pk>/remove/", vaults.remove, name="vault-remove"),
    path("vaults/connect/", connecting.choose, name="connection-new"),
    path("vaults/connect/<slug:kind>/", connecting.connect, name="connection-connect"),
    path("vaults/connections/<id:pk>/", connection.detail, name="connection-detail"),
    path("vaults/connections/<id:pk>/edit/", connecting.edit, name="connection-edit"),
    path("vaults/connections/<id:pk>/test/", connection.test, name="connection-test"),
    path("vaults/connections/<id:pk>/filters/", connection.filters, name="connection-filters"),
    path("vaults/connections/<id:pk>/debug/", connection.debug, name="connection-debug"),
    path("vaults/connections/<id:pk>/move/", connection.move, name="connection-move"),
    path("vaults/connections/<id:pk>/remove/", connection.remove, name="connection-remove"),
    path("settings/connectors/", connectors.connector_list, name="settings-connectors"),
    path("settings/connectors/<slug:name>/", connectors.activate, name="settings-connector"),
    path(
        "settings/connectors/<slug:name>/off/", connectors.deactivate, name="settings-connector-off"
    ),
    path("connect/<slug:app>/reply/", oauth.sign_in_reply, name="sign-in-reply"),
    path("connect/finish/<str:state>/", oauth.sign_in_finish, name="sign-in-finish"),
]
