from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("workflows", "0005_what_was_handled"),
    ]

    operations = [
        migrations.AddField(
            model_name="handling",
            name="variant",
            field=models.CharField(
                blank=True,
                help_text="Of a save whose loop chooses its files or its target.",
                max_length=64,
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="sending",
            field=models.CharField(
                blank=True, choices=[("again", "Again"), ("nothing", "Nothing")], max_length=10
            ),
        ),
        migrations.AddField(
            model_name="workflow",
            name="look_back_after",
            field=models.BigIntegerField(
                blank=True, help_text="After an edit: the last event offered to it anew.", null=True
            ),
        ),
    ]
