from typing import Any

from django.db import migrations, models

from core.data_migrations import changing_rows
from core.text import fingerprint


def give_fingerprints(apps: Any) -> None:
    emails = apps.get_model("records", "SavedEmail").objects
    for pk, key, digest in list(emails.values_list("pk", "key", "digest")):
        emails.filter(pk=pk).update(fingerprint=fingerprint(key, digest))


class Migration(migrations.Migration):
    dependencies = [("records", "0001_move_models"), ("files", "0003_file_identity")]

    operations = [
        migrations.AddField(
            "savedemail",
            "fingerprint",
            models.CharField(
                db_index=True,
                default="",
                help_text="The same for every copy. It never changes.",
                max_length=64,
            ),
            preserve_default=False,
        ),
        changing_rows(give_fingerprints),
    ]
