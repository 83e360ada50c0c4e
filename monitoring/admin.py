from core.admin import show
from monitoring import models
from monitoring.models import DueDay, Expectation, Holiday

show(
    models.Reconciliation,
    "mailbox_name",
    "created_at",
    "unaccounted",
    exclude=["folders", "reasons", "messages", "problems"],
    vault_path="mailbox__connection__vault",
)

show(Expectation, "name", "mailbox", vault_path="mailbox__connection__vault")
show(DueDay, "expectation", "day", "state", vault_path="expectation__mailbox__connection__vault")
show(Holiday, "day", "name")

show(models.HealthCheck, "checked_at", "pinged_at", "ping_error", exclude=["sealed_secret"])
show(models.Symptom, "key", "since", "announced")
