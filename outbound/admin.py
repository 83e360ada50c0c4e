from core.admin import show
from outbound.models import Copy

show(Copy, "path", "destination", "run", "created_at", vault_path="run__vaults")
