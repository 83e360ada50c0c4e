"""Django admin, which is mostly for looking."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.models import ADDITION, CHANGE, DELETION, LogEntry
from django.contrib.auth.admin import UserAdmin
from django.db.models import QuerySet
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.http import HttpRequest

from core.accounts import audit
from core.accounts.actor import Actor
from core.models import (
    AuditEntry,
    Event,
    Heartbeat,
    KeptAnswer,
    PeriodicTask,
    Token,
    User,
    Workspace,
)
from core.web.requests import actor_of
from files.models import Blob, File, FileText, FileWords, Label, Removal, RemovalPause
from ingestion.models import (
    Deferred,
    Delivery,
    Folder,
    InboundEndpoint,
    InboundReceipt,
    Ledger,
    Listed,
    Lock,
    MailboxCheck,
    Outage,
    Outcome,
    Turn,
    Watch,
)
from monitoring.models import DueDay, Expectation, HealthCheck, Holiday, Reconciliation, Symptom
from outbound.models import Copy, Fault, KeptMessage, Notification, SentEmail, Subscription
from records.models import Attachment, DataObject, DeletedEmail, EmailWords, Mailbox, SavedEmail
from tables.models import (
    CheckResult,
    ExcelLink,
    Load,
    LoadChange,
    LoadChunk,
    RowCounter,
    SavedView,
    Snapshot,
    TableState,
)
from vaults.models import Connection, ConnectorApp, Pace, PendingSignIn, Vault
from workflows.models import (
    Correction,
    Effect,
    Firing,
    Handling,
    LogLine,
    Reprocess,
    ReprocessItem,
    Review,
    Run,
    Schedule,
    SetAside,
    StepRun,
    TableChunk,
    Version,
    Workflow,
)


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

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> tuple[str, ...]:
        """Workflows name whom they notify, and who may approve."""
        return (*self.readonly_fields, *(["username"] if obj else []))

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
    audit.record(
        Actor.of(User.objects.get(pk=instance.user_id)),
        f"{verb} in Django admin",
        f"{kind}: {instance.object_repr}. {details}".strip(),
    )


# It writes its log entries in bulk, with no signal.
admin.site.disable_action("delete_selected")
show(Event, "kind", "key", "pending", "created_at", list_filter=["kind"])
show(AuditEntry, "at", "actor", "action", "target")
show(Token, "name", "user", "scopes", "expires_at", "revoked_at", exclude=["secret_hash"])
show(KeptAnswer, "token", "status", "created_at", exclude=["body", "headers"])
show(Heartbeat, "role", "seen_at")
show(PeriodicTask, "name", "called_at")
admin.site.site_header = admin.site.site_title = "SPARK admin"

admin.site.register(Label)
show(Blob, "sha256", "size")
show(File, "name", "content_type", "created_at", search_fields=["name"], vault_path="vault")
show(FileWords, "pk", vault_path="file__vault")
show(FileText, "file", "note", "failed", vault_path="file__vault")
show(Removal, "sha256", "generation", "owed")
show(RemovalPause, "until")

show(Delivery, "id", "received", "mail_from", exclude=["recipient"])
show(InboundEndpoint, "service", "last_success_at", "last_error", exclude=["sealed_secret"])
show(InboundReceipt, "key", "stored", "expires_at")
show(Folder, "mailbox", "name", exclude=["cursor"], vault_path="mailbox__connection__vault")
show(
    Listed,
    "provider_id",
    "folder",
    "received",
    "gone",
    vault_path="folder__mailbox__connection__vault",
)
show(Ledger, "folder", "object", vault_path="object__vault")
show(
    Outcome,
    "provider_id",
    "ledger",
    "fate",
    "reason",
    "retry_at",
    list_filter=["fate"],
    vault_path="ledger__object__vault",
)
show(Lock, "file", "email", exclude=["tried"], vault_path="email__vault")
show(Deferred, "id", "email", vault_path="email__vault")
show(MailboxCheck, "mailbox", exclude=["cursors"], vault_path="mailbox__connection__vault")
show(Watch, "workflow", "mailbox", "up_to_date", vault_path="mailbox__connection__vault")
show(Turn, "connection", "step", "asked_at", vault_path="connection__vault")
show(Outage, "connection", "failures", exclude=["login"], vault_path="connection__vault")

show(
    Reconciliation,
    "mailbox_name",
    "created_at",
    "unaccounted",
    exclude=["folders", "reasons", "messages", "problems"],
    vault_path="mailbox__connection__vault",
)

show(Expectation, "name", "mailbox", vault_path="mailbox__connection__vault")
show(DueDay, "expectation", "day", "state", vault_path="expectation__mailbox__connection__vault")
show(Holiday, "day", "name")

show(HealthCheck, "checked_at", "pinged_at", "ping_error", exclude=["sealed_secret"])
show(Symptom, "key", "since", "announced")

show(Copy, "path", "destination", "run", "created_at", vault_path="run__vaults")
show(KeptMessage, "id", fields=["id"])
show(Subscription, "kind", "user", "webhook")
show(Fault, "key", "title", "since", vault_path="vaults")
show(Notification, "title", "recipient", "state", "created_at", vault_path="vaults")


@admin.register(SentEmail)
class SentEmailAdmin(ReadOnlyAdmin):
    list_display = ("recipient", "subject", "state", "run", "updated_at")

    def get_queryset(self, request: Any) -> QuerySet[SentEmail]:
        return SentEmail.objects.visible_to(actor_of(request))


show(Mailbox, "name", "kind", exclude=["local_part"], vault_path="connection__vault")
show(
    SavedEmail,
    "subject",
    "sender",
    "received",
    "object",
    search_fields=["subject", "sender"],
    vault_path="vault",
)
show(Attachment, "name", "email", "reason", vault_path="email__vault")
show(EmailWords, "pk", vault_path="email__vault")
show(DeletedEmail, "key", "object", vault_path="object__vault")
show(DataObject, "name", "group", "kind", "vault", vault_path="vault")

show(Load, "name", "object", "state", "mode", "row_count", vault_path="object__vault")
show(LoadChunk, "load", "start", vault_path="load__object__vault")
show(LoadChange, "table", "outcome", vault_path="item__run__vaults")
show(Snapshot, "table", "first", "last", "row_count", vault_path="table__vault")
show(TableState, "table", "serial", vault_path="table__vault")
show(RowCounter, "last")
show(SavedView, "name", "table", "owner", vault_path="table__vault")
show(
    ExcelLink, "id", "user", "expires_at", "revoked_at", fields=["user", "expires_at", "revoked_at"]
)


@admin.register(Vault)
class SharedVaultAdmin(ReadOnlyAdmin):
    """Vaults changes them, by rules such as keeping one that still closes a run."""

    list_display = ("name", "limited")
    fields = ("name", "limited", "members")

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return Vault.objects.shared()


show(Connection, "name", "kind", "vault", "state", exclude=["sealed_secret"], vault_path="vault")
show(ConnectorApp, "name", exclude=["sealed_secret"])
show(PendingSignIn, "user", "created_at", fields=["user", "created_at"])
show(Pace, "key", "until")

show(Workflow, "name", "state", "activated_at")
show(Version, "workflow", "number", "author", "created_at")
show(Schedule, "workflow", "timing", "due_at")
show(Run, "id", "name", "status", "trigger", "created_at", vault_path="vaults")
show(StepRun, "run", "path", "action", "status", "row_count", vault_path="run__vaults")
show(LogLine, "at", "step", "level", "message", vault_path="step__run__vaults")
show(TableChunk, "step", "start", vault_path="step__run__vaults")
show(Firing, "workflow", "event", "waiting")
show(Handling, "id", "workflow", "state", "cause", "run", vault_path="run__vaults")
show(Reprocess, "run", "workflow", "send", vault_path="run__vaults")
show(ReprocessItem, "id", "reprocess", "run", vault_path="reprocess__run__vaults")
show(Effect, "step", "part", vault_path="step__run__vaults")
show(Review, "id", "run", "kind", "state", vault_path="run__vaults")
show(Correction, "review", "place", vault_path="review__run__vaults")
show(CheckResult, "id", "run", vault_path="run__vaults")
show(SetAside, "title", "step", vault_path="step__run__vaults")
