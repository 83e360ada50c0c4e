from typing import Any

from django.contrib import admin
from django.contrib.admin.models import ADDITION, CHANGE, DELETION, LogEntry
from django.contrib.auth.admin import UserAdmin
from django.db.models import QuerySet
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.http import HttpRequest

from core import audit
from core.models import AuditEntry, Event, Heartbeat, KeptAnswer, Token, User, Workspace


class ReadOnlyAdmin(admin.ModelAdmin):
    """For rows that only SPARK's services may write: an edit could lose or double an email."""

    # The way from a row to its vault, so that not even an admin sees into a personal one.
    vault_path = ""

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        rows = super().get_queryset(request)
        if not self.vault_path:
            return rows
        others = User.objects.exclude(pk=request.user.pk or 0)
        return rows.exclude(**{f"{self.vault_path}__owner__in": others})

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


def show(model: Any, *columns: str, **options: Any) -> None:
    admin.site.register(model, ReadOnlyAdmin, list_display=columns, **options)


@admin.register(User)
class RoleUserAdmin(UserAdmin):
    list_display = ("username", "email", "role", "is_active")
    list_filter = ("role", "is_active")
    fieldsets = [
        (None, {"fields": ("username", "email", "first_name", "last_name", "role", "is_active")})
    ]
    # Settings changes these, by rules such as keeping the last admin.
    readonly_fields = ("email", "role", "is_active")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(Workspace)
class WorkspaceAdmin(ReadOnlyAdmin):
    readonly_fields = ("allowed_folders",)  # Settings checks them.

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True


@receiver(post_save, sender=LogEntry)
def copy_to_audit_log(instance: LogEntry, **signal: object) -> None:
    verb = {ADDITION: "Added", CHANGE: "Changed", DELETION: "Deleted"}[instance.action_flag]
    kind = instance.content_type.name if instance.content_type else ""
    details = instance.get_change_message() if instance.is_change() else ""
    audit.record(f"{verb} in Django admin", f"{kind}: {instance.object_repr}. {details}".strip())


# It writes its log entries in bulk, with no signal.
admin.site.disable_action("delete_selected")
show(Event, "kind", "key", "pending", "created_at", list_filter=["kind"])
show(AuditEntry, "at", "actor", "action", "target")
show(Token, "name", "user", "scopes", "expires_at", "revoked_at", exclude=["secret_hash"])
show(KeptAnswer, "token", "status", "created_at", exclude=["body", "headers"])
show(Heartbeat, "role", "seen_at")
admin.site.site_header = admin.site.site_title = "SPARK admin"
