import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("files", "0001_initial"),
        ("vaults", "0001_initial"),
        ("workflows", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="DataObject",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=500)),
                ("group", models.CharField(blank=True, max_length=200)),
                ("kind", models.CharField(max_length=20)),
                ("columns", models.JSONField(default=list)),
                (
                    "cell_order",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="For a table: which column each cell of a row is in.",
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "keep_days",
                    models.PositiveIntegerField(
                        blank=True, help_text="Empty is for ever.", null=True
                    ),
                ),
                (
                    "legal_hold",
                    models.BooleanField(default=False, help_text="Nothing in it can be deleted."),
                ),
                (
                    "deletions",
                    models.PositiveBigIntegerField(
                        default=0,
                        help_text="It grows with each, which tells a save when to look for them.",
                    ),
                ),
                (
                    "vault",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="data_objects",
                        to="vaults.vault",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Load",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("staged", "Staged"),
                            ("loaded", "Loaded"),
                            ("undone", "Undone"),
                            ("expired", "Expired"),
                        ],
                        default="staged",
                        max_length=10,
                    ),
                ),
                (
                    "identity",
                    models.CharField(
                        help_text="The same for one file of one email.", max_length=64
                    ),
                ),
                ("name", models.TextField()),
                ("email", models.BigIntegerField(blank=True, null=True)),
                ("arrived", models.DateTimeField()),
                (
                    "rank",
                    models.CharField(
                        help_text="Sorts by arrival. No two are equal.", max_length=80
                    ),
                ),
                ("mode", models.CharField(max_length=10)),
                ("replaces_all", models.BooleanField(default=False)),
                (
                    "matched_on",
                    models.JSONField(default=list, help_text="The columns in its rows' `match`."),
                ),
                (
                    "columns",
                    models.JSONField(
                        default=list, help_text="One that is wholly empty has no type."
                    ),
                ),
                ("row_count", models.PositiveBigIntegerField(default=0)),
                (
                    "digest",
                    models.CharField(blank=True, help_text="Of its rows' cells.", max_length=64),
                ),
                ("step", models.TextField(help_text="The step's path in the run.")),
                ("loaded_at", models.DateTimeField(blank=True, null=True)),
                ("undone_at", models.DateTimeField(blank=True, null=True)),
                (
                    "file",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="loads",
                        to="files.file",
                    ),
                ),
                (
                    "object",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="loads",
                        to="tables.dataobject",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="loads",
                        to="workflows.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="TableRow",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("place", models.BigIntegerField(help_text="In its load, from 0.")),
                (
                    "cells",
                    models.TextField(help_text="A JSON list, in the data object's `cell_order`."),
                ),
                ("sheet", models.TextField(blank=True)),
                ("line", models.BigIntegerField(blank=True, null=True)),
                ("email", models.BigIntegerField(blank=True, null=True)),
                ("match", models.TextField(blank=True, help_text="Its key or scope.")),
                (
                    "claim",
                    models.CharField(
                        blank=True,
                        help_text="Its load's rank, if it supersedes the earlier rows with its `match`. Of a scope's rows only the first has it.",
                        max_length=80,
                        null=True,
                    ),
                ),
                (
                    "load",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rows",
                        to="tables.load",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="dataobject",
            constraint=models.UniqueConstraint(fields=("vault", "name"), name="data_object_name"),
        ),
        migrations.AddConstraint(
            model_name="load",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "loaded")),
                fields=("object", "identity"),
                name="load_once",
            ),
        ),
        migrations.AddIndex(
            model_name="tablerow",
            index=models.Index(
                condition=models.Q(("claim__isnull", False)),
                fields=["match", "claim"],
                name="claims",
            ),
        ),
        migrations.AddConstraint(
            model_name="tablerow",
            constraint=models.UniqueConstraint(fields=("load", "place"), name="row_place"),
        ),
    ]
