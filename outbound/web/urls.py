from django.urls import path

from core.web.settings_pages import SettingsPage, register_settings_page
from outbound.web import notifications, senders, sent

register_settings_page(SettingsPage("settings-sending", "Sending", "send", "Workspace"))

register_settings_page(SettingsPage("subscription-list", "Notifications", "bell", "You", 15))

urlpatterns = [
    path("sent/", sent.sent_list, name="sent-list"),
    path("sent/<id:pk>/delivered/", sent.mark_delivered, name="sent-delivered"),
    path("sent/<id:pk>/again/", sent.send_again, name="sent-again"),
    path("settings/sending/", senders.default_sender, name="settings-sending"),
    path("vaults/connections/<id:pk>/sending/", senders.sending, name="connection-sending"),
    path("vaults/connections/<id:pk>/send-test/", senders.send_test, name="connection-send-test"),
    path("settings/notifications/", notifications.subscription_list, name="subscription-list"),
    path(
        "settings/notifications/<id:pk>/end/",
        notifications.subscription_end,
        name="subscription-end",
    ),
    path(
        "settings/notifications/deliveries/",
        notifications.notification_list,
        name="notification-list",
    ),
    path(
        "settings/notifications/deliveries/dismiss/",
        notifications.notification_dismiss,
        name="notification-dismiss-all",
    ),
    path(
        "settings/notifications/deliveries/<id:pk>/dismiss/",
        notifications.notification_dismiss,
        name="notification-dismiss",
    ),
    path(
        "settings/notifications/deliveries/<id:pk>/retry/",
        notifications.notification_retry,
        name="notification-retry",
    ),
]
