from core.admin import show
from monitoring import models

show(
    models.Reconciliation,
    "mailbox_name",
    "created_at",
    "unaccounted",
    exclude=["folders", "reasons", "messages", "problems"],
    vault_path="mailbox__connection__vault",
)
