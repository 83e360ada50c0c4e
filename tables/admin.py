from core.admin import show
from tables.models import DataObject

show(DataObject, "name", "group", "kind", "vault", vault_path="vault")
