from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from core.admin import show
from vaults.models import Connection, ConnectorApp, Pace, PendingSignIn, Vault


@admin.register(Vault)
class SharedVaultAdmin(admin.ModelAdmin):
    list_display = ("name", "limited")
    fields = ("name", "limited", "members")

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return Vault.objects.shared()


show(Connection, "name", "kind", "vault", "state", exclude=["sealed_secret"], vault_path="vault")
show(ConnectorApp, "name", exclude=["sealed_secret"])
show(PendingSignIn, "user", "created_at", fields=["user", "created_at"])
show(Pace, "key", "until")
