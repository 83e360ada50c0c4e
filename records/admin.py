from core.admin import show
from records import models

show(models.Mailbox, "name", "kind", exclude=["local_part"], vault_path="connection__vault")
show(
    models.SavedEmail,
    "subject",
    "sender",
    "received",
    "object",
    search_fields=["subject", "sender"],
    vault_path="object__vault",
)
show(models.Attachment, "name", "email", "reason", vault_path="email__object__vault")
show(models.EmailWords, "pk", vault_path="email__object__vault")
show(models.DeletedEmail, "key", "object", vault_path="object__vault")
show(models.DataObject, "name", "group", "kind", "vault", vault_path="vault")
