from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("monitoring", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="healthcheck",
            name="clock_put_back_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
    ]
