from typing import Any

from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.db.models import QuerySet
from django.http import HttpRequest

from core.models import AuditEntry, Event, Heartbeat, User, Workspace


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


@admin.register(Workspace)
class WorkspaceAdmin(ReadOnlyAdmin):
    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True


show(Event, "kind", "key", "pending", "created_at", list_filter=["kind"])
show(AuditEntry, "at", "actor", "action", "target")
show(Heartbeat, "role", "seen_at")
admin.site.site_header = admin.site.site_title = "SPARK admin"
