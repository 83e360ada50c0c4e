from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from core.api.views import ApiView, checked
from core.api.whole import whole_list, whole_list_of
from core.models import Scope
from outbound.models import Notification, Subscription
from outbound.notifications import sending, subscriptions
from outbound.notifications.alerts import KINDS
from outbound.notifications.serializers import NotificationSerializer, SubscriptionSerializer


class EventKindSerializer(serializers.Serializer):
    kind = serializers.CharField()
    description = serializers.CharField()


class NotificationFilterSerializer(serializers.Serializer):
    undelivered = serializers.BooleanField(default=False, help_text="Only those in trouble.")


class EventKindsView(ApiView):
    @extend_schema(
        summary="List the events that can be subscribed to",
        responses=whole_list_of(EventKindSerializer),
    )
    def get(self, request: Request) -> Response:
        kinds = ({"kind": kind, "description": each.label} for kind, each in KINDS.items())
        return whole_list(EventKindSerializer, kinds)


class SubscriptionsView(ApiView):
    scopes = {"GET": Scope.READ, "POST": Scope.SEND}

    @extend_schema(summary="List subscriptions", responses=whole_list_of(SubscriptionSerializer))
    def get(self, request: Request) -> Response:
        found = Subscription.objects.visible_to(self.user).select_related("user").order_by("pk")
        return whole_list(SubscriptionSerializer, found)

    @extend_schema(
        summary="Subscribe to a kind of event",
        request=SubscriptionSerializer,
        responses={201: SubscriptionSerializer},
    )
    def post(self, request: Request) -> Response:
        made = subscriptions.subscribe(self.user, **checked(SubscriptionSerializer, request.data))
        return Response(SubscriptionSerializer(made).data, 201)


class SubscriptionView(ApiView):
    scopes = {"DELETE": Scope.SEND}

    @extend_schema(summary="End a subscription", responses={204: None})
    def delete(self, request: Request, id: int) -> Response:
        found = get_object_or_404(Subscription.objects.visible_to(self.user), pk=id)
        subscriptions.unsubscribe(found)
        return Response(status=204)


class NotificationsView(ApiView):
    @extend_schema(
        summary="List notifications, and what became of each",
        parameters=[NotificationFilterSerializer],
        responses=NotificationSerializer(many=True),
    )
    def get(self, request: Request) -> Response:
        found = Notification.objects.visible_to(self.user).order_by("-pk")
        if checked(NotificationFilterSerializer, request.query_params)["undelivered"]:
            found = found.in_trouble()
        page = self.paginate_queryset(found)
        return self.get_paginated_response(NotificationSerializer(page, many=True).data)


class RetryNotificationView(ApiView):
    scopes = {"POST": Scope.SEND}

    @extend_schema(
        summary="Try a notification again, if it is known not to have arrived",
        request=None,
        responses=NotificationSerializer,
    )
    def post(self, request: Request, id: int) -> Response:
        found = get_object_or_404(Notification.objects.visible_to(self.user), pk=id)
        sending.retry(found)
        found.refresh_from_db()
        return Response(NotificationSerializer(found).data)


class DismissNotificationView(ApiView):
    scopes = {"POST": Scope.SEND}

    @extend_schema(
        summary="Give up on a notification that has not arrived",
        request=None,
        responses=NotificationSerializer,
    )
    def post(self, request: Request, id: int) -> Response:
        """It leaves Home, and is not tried again. One that is in no trouble is left as it is."""
        chosen = Notification.objects.visible_to(self.user).filter(pk=id)
        sending.dismiss(chosen)
        return Response(NotificationSerializer(get_object_or_404(chosen)).data)
