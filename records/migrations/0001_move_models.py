"""Takes mailboxes, data objects and saved emails over from the apps that first had them."""

from typing import Any

from django.db import migrations, models
from django.db.migrations.state import ProjectState

MOVED = [
    "tables.dataobject",
    "ingestion.mailbox",
    "ingestion.savedemail",
    "ingestion.attachment",
    "ingestion.deletedemail",
    "ingestion.emailwords",
]


class MoveModels(migrations.operations.base.Operation):
    """Django has no operation for it. The tables are renamed, so no row is copied."""

    reversible = False

    def state_forwards(self, app_label: str, state: ProjectState) -> None:
        for old_app, name in (label.split(".") for label in MOVED):
            model = state.models[app_label, name] = state.models.pop((old_app, name))
            model.app_label = app_label
        for model in state.models.values():
            for name, field in model.fields.items():
                target = str(field.remote_field.model).lower() if field.remote_field else ""
                if target in MOVED:
                    moved: Any = field.clone()
                    moved.remote_field.model = f"{app_label}.{target.partition('.')[2]}"
                    model.fields[name] = moved
        vars(state).pop("apps", None)  # The models that were rendered from the old state.

    def database_forwards(self, app_label: str, editor: Any, *states: Any, **named: Any) -> None:  # type: ignore[override]
        for old_app, name in (label.split(".") for label in MOVED):
            editor.alter_db_table(None, f"{old_app}_{name}", f"{app_label}_{name}")


class Migration(migrations.Migration):
    dependencies = [
        ("ingestion", "0002_search_index"),
        ("monitoring", "0001_initial"),
        ("outbound", "0001_initial"),
    ]

    operations = [
        MoveModels(),
        # The same column and index, which no longer point up to runs.
        migrations.AlterField(
            "savedemail",
            "run",
            models.BigIntegerField(null=True, db_index=True, db_column="run_id"),
        ),
        migrations.RenameField("savedemail", "run", "run_id"),
        migrations.AlterField(
            "savedemail",
            "run_id",
            models.BigIntegerField(
                blank=True,
                db_index=True,
                help_text="The number of the run that saved it.",
                null=True,
            ),
        ),
    ]
