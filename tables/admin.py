from core.admin import show
from tables.models import DataObject, Load, TableRow

show(DataObject, "name", "group", "kind", "vault", vault_path="vault")
show(Load, "name", "object", "state", "mode", "row_count", vault_path="object__vault")
show(TableRow, "load", "place", vault_path="load__object__vault")
