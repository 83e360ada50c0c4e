from typing import Any

from django.contrib import admin
from django.db.models import QuerySet

from core.admin import ReadOnlyAdmin, show
from outbound.models import Copy, Fault, KeptMessage, Notification, SentEmail, Subscription

show(Copy, "path", "destination", "run", "created_at", vault_path="run__vaults")
show(KeptMessage, "id", fields=["id"])
show(Subscription, "kind", "user", "webhook")
show(Fault, "key", "title", "since", vault_path="vaults")
show(Notification, "title", "recipient", "state", "created_at", vault_path="vaults")


@admin.register(SentEmail)
class SentEmailAdmin(ReadOnlyAdmin):
    list_display = ("recipient", "subject", "state", "run", "updated_at")

    def get_queryset(self, request: Any) -> QuerySet[SentEmail]:
        return SentEmail.objects.visible_to(request.user)
