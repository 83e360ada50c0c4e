"""How the events of the packages below are put into words."""

from django.urls import reverse

from core.models import Event
from files.models import File
from outbound.notifications.alerts import Alert
from records.models import SavedEmail
from tables.loading.loads import LOADED, describe_load
from tables.models import Load


def describe_email(event: Event) -> Alert | None:
    email = SavedEmail.objects.filter(pk=event.payload["email"]).select_related("object").first()
    if not email:
        return None
    return Alert(
        f"Email saved: {email}",
        f"From {email.sender}, into {email.object.name}.",
        reverse("email-detail", args=[email.pk]),
        [email.object.vault_id],
        {"email": email.pk, "subject": email.subject, "from_address": email.from_address},
    )


def describe_file(event: Event) -> Alert | None:
    file = File.objects.filter(pk=event.payload["file"]).first()
    if not file:
        return None
    url, data = reverse("file-detail", args=[file.pk]), {"file": file.pk, "name": file.name}
    return Alert(f"File received: {file.name}", "", url, [file.vault_id], data)


def describe_rows(event: Event) -> Alert | None:
    if not (load := Load.objects.filter(pk=event.payload["load"]).first()):
        return None
    return Alert(
        f"{'Rows loaded into' if event.kind == LOADED else 'Load undone in'} {load.object.name}",
        str(load),
        reverse("load-list", args=[load.object_id]),
        [load.object.vault_id],
        {"load": describe_load(load)},
    )


def describe_held(event: Event) -> Alert | None:
    held = SavedEmail.objects.filter(pk=event.payload["email"], held=True)
    if not (email := held.select_related("object").first()):
        return None
    return Alert(
        f"Email held: {email}",
        f"It claims to be from {email.from_address}. {email.verdict_reason} "
        "Release or reject it, and any others that are held.",
        reverse("held-list"),
        [email.object.vault_id],
        {"email": email.pk, "from_address": email.from_address, "verdict": email.verdict},
    )
