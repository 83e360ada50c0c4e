from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from core.errors import SparkError
from core.web.access import for_admins
from core.web.site import posted, user_of
from monitoring.health import ping
from monitoring.health.report import alarms_for
from monitoring.models import HealthCheck


class PingForm(forms.Form):
    address = forms.CharField(
        label="Address to ping",
        max_length=2000,
        widget=forms.URLInput({"autocomplete": "off"}),
        help_text="Your monitoring service gives you one. It is kept secret, and not shown again.",
    )


@for_admins
def health_settings(request: HttpRequest) -> HttpResponse:
    form = PingForm(posted(request))
    if "off" in request.POST:
        ping.set_ping_address("")
        messages.success(request, "The outside ping is off.")
        return redirect("settings-health")
    if form.is_valid():
        try:
            ping.set_ping_address(form.cleaned_data["address"])
        except SparkError as error:
            form.add_error("address", str(error))
        else:
            messages.success(request, "The address is saved.")
            return redirect("settings-health")
    context = {
        "form": form,
        "alarms": alarms_for(user_of(request)),
        "check": HealthCheck.current(),
        "host": ping.ping_host(),
    }
    return render(request, "monitoring/settings_health.html", context)
