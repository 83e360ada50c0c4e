from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ingestion", "0002_search_index"), ("records", "0002_fingerprints")]

    operations = [
        migrations.AddField(
            "outcome",
            "is_copy",
            models.BooleanField(default=False, help_text="Another message made its record."),
        )
    ]
