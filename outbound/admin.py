from core.admin import show
from outbound.models import Copy, KeptMessage, SentEmail

show(Copy, "path", "destination", "run", "created_at", vault_path="run__vaults")
show(SentEmail, "recipient", "subject", "state", "run", "updated_at", vault_path="run__vaults")
show(KeptMessage, "id", fields=["id"])
