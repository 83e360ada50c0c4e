from core.admin import show
from tables.models import Load, TableRow

show(Load, "name", "object", "state", "mode", "row_count", vault_path="object__vault")
show(TableRow, "load", "place", vault_path="load__object__vault")
