from django.urls import path

from outbound.api import notifications, sent

urlpatterns = [
    path("sent/", sent.SentView.as_view(), name="api-sent"),
    path("sent/<id:id>/delivered/", sent.DeliveredView.as_view(), name="api-sent-delivered"),
    path("sent/<id:id>/again/", sent.SendAgainView.as_view(), name="api-sent-again"),
    path("event-kinds/", notifications.EventKindsView.as_view(), name="api-event-kinds"),
    path("subscriptions/", notifications.SubscriptionsView.as_view(), name="api-subscriptions"),
    path(
        "subscriptions/<id:id>/", notifications.SubscriptionView.as_view(), name="api-subscription"
    ),
    path("notifications/", notifications.NotificationsView.as_view(), name="api-notifications"),
    path(
        "notifications/<id:id>/retry/",
        notifications.RetryNotificationView.as_view(),
        name="api-notification-retry",
    ),
    path(
        "notifications/<id:id>/dismiss/",
        notifications.DismissNotificationView.as_view(),
        name="api-notification-dismiss",
    ),
]
