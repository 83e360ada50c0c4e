from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from core.errors import SparkError
from core.models import User
from core.text import counted
from core.web.access import for_viewers
from core.web.paging import Page
from core.web.site import posted, user_of
from outbound.email.connections import default_sender
from outbound.models import Notification, Subscription
from outbound.models.notifications import NotificationQuerySet
from outbound.notifications import sending, subscriptions
from outbound.notifications.alerts import KINDS
from workflows.notify import usable_webhooks


def _form(request: HttpRequest, user: User) -> forms.Form:
    form = forms.Form(posted(request), label_suffix="")
    hooks = usable_webhooks(user).order_by("name") if user.can_edit else []
    ways = [("", "Email to me"), *((each.name, f"Webhook: {each.name}") for each in hooks)]
    kinds = [(kind, each.label) for kind, each in KINDS.items()]
    form.fields["kind"] = forms.ChoiceField(label="When", choices=kinds)
    form.fields["webhook"] = forms.ChoiceField(label="Send", choices=ways, required=False)
    return form


@for_viewers
def subscription_list(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    form = _form(request, user)
    if form.is_valid():
        try:
            subscriptions.subscribe(user, **form.cleaned_data)
            return redirect("subscription-list")
        except SparkError as error:
            form.add_error(error.field or None, str(error))
    found = Subscription.objects.visible_to(user).select_related("user").order_by("pk")
    rows = [(each, KINDS[each.kind].label if each.kind in KINDS else each.kind) for each in found]
    context = {"form": form, "subscriptions": rows, "can_email": default_sender() is not None}
    return render(request, "outbound/subscriptions.html", context)


@for_viewers
@require_POST
def subscription_end(request: HttpRequest, pk: int) -> HttpResponse:
    found = get_object_or_404(Subscription.objects.visible_to(user_of(request)), pk=pk)
    subscriptions.unsubscribe(found)
    return redirect("subscription-list")


def _visible(request: HttpRequest) -> NotificationQuerySet:
    return Notification.objects.visible_to(user_of(request))


@for_viewers
def notification_list(request: HttpRequest) -> HttpResponse:
    found = _visible(request).order_by("-pk")
    undelivered = "undelivered" in request.GET
    page: Page[Notification] = Page(request, found.in_trouble() if undelivered else found)
    context = {"page": page, "undelivered": undelivered}
    return render(request, "outbound/notifications.html", context)


@for_viewers
@require_POST
def notification_retry(request: HttpRequest, pk: int) -> HttpResponse:
    sending.retry(get_object_or_404(_visible(request), pk=pk))
    return redirect("notification-list")


@for_viewers
@require_POST
def notification_dismiss(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    chosen = _visible(request) if pk is None else _visible(request).filter(pk=pk)
    messages.success(request, f"Dismissed {counted(sending.dismiss(chosen), 'alert')}.")
    return redirect("notification-list")
