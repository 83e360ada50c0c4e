from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("records", "0002_fingerprints"),
    ]

    operations = [
        migrations.AddField(
            model_name="mailbox",
            name="filter_history",
            field=models.JSONField(
                default=list,
                help_text="Each of its connection's filters, after when it was first seen.",
            ),
        ),
    ]
