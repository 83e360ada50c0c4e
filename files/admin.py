from django.contrib import admin

from core.admin import show
from files.models import Blob, File, FileText, FileWords, Label, Removal, RemovalPause

admin.site.register(Label)
show(Blob, "sha256", "size")
show(File, "name", "content_type", "created_at", search_fields=["name"], vault_path="vault")
show(FileWords, "pk", vault_path="file__vault")
show(FileText, "file", "note", "failed", vault_path="file__vault")
show(Removal, "sha256", "generation", "owed")
show(RemovalPause, "until")
