from core.admin import show
from ingestion import models
from ingestion.models import InboundEndpoint, InboundReceipt

show(models.Delivery, "id", "received", "mail_from", exclude=["recipient"])
show(InboundEndpoint, "service", "last_success_at", "last_error", exclude=["sealed_secret"])
show(InboundReceipt, "key", "stored", "expires_at")
show(models.Folder, "mailbox", "name", exclude=["cursor"], vault_path="mailbox__connection__vault")
show(
    models.Listed,
    "provider_id",
    "folder",
    "received",
    "gone",
    vault_path="folder__mailbox__connection__vault",
)
show(models.Ledger, "folder", "object", vault_path="object__vault")
show(
    models.Outcome,
    "provider_id",
    "ledger",
    "fate",
    "reason",
    "retry_at",
    list_filter=["fate"],
    vault_path="ledger__object__vault",
)
show(models.Lock, "file", "email", exclude=["tried"], vault_path="email__object__vault")
show(models.Deferred, "id", "email", vault_path="email__object__vault")
show(models.MailboxCheck, "mailbox", exclude=["cursors"], vault_path="mailbox__connection__vault")
show(models.Watch, "workflow", "mailbox", "up_to_date", vault_path="mailbox__connection__vault")
show(models.Turn, "connection", "step", "asked_at", vault_path="connection__vault")
show(models.Outage, "connection", "failures", exclude=["login"], vault_path="connection__vault")
