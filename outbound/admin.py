from core.admin import show
from outbound.models import Copy, Fault, KeptMessage, Notification, SentEmail, Subscription

show(Copy, "path", "destination", "run", "created_at", vault_path="run__vaults")
show(SentEmail, "recipient", "subject", "state", "run", "updated_at", vault_path="run__vaults")
show(KeptMessage, "id", fields=["id"])
show(Subscription, "kind", "user", "webhook")
show(Fault, "key", "title", "since", vault_path="vaults")
show(Notification, "title", "recipient", "state", "created_at", vault_path="vaults")
