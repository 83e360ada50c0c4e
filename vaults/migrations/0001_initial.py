import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="ConnectorApp",
            fields=[
                ("sealed_secret", models.TextField(editable=False)),
                ("name", models.CharField(max_length=30, primary_key=True, serialize=False)),
                ("config", models.JSONField(default=dict)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Pace",
            fields=[
                ("key", models.CharField(max_length=400, primary_key=True, serialize=False)),
                ("until", models.DateTimeField(help_text="It is taken until then.")),
                ("holder", models.CharField(blank=True, max_length=32)),
            ],
        ),
        migrations.CreateModel(
            name="PendingSignIn",
            fields=[
                ("sealed_secret", models.TextField(editable=False)),
                ("state_hash", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Vault",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                (
                    "limited",
                    models.BooleanField(
                        default=False, help_text="Only its members and admins see it."
                    ),
                ),
                (
                    "members",
                    models.ManyToManyField(
                        blank=True, related_name="vaults", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "owner",
                    models.OneToOneField(
                        blank=True,
                        help_text="Set on a personal vault, which is its owner's alone.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="personal_vault",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Connection",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sealed_secret", models.TextField(editable=False)),
                ("name", models.CharField(max_length=100, unique=True)),
                ("kind", models.CharField(max_length=30)),
                ("config", models.JSONField(default=dict)),
                (
                    "filters",
                    models.JSONField(
                        blank=True, default=dict, help_text="Steps can only narrow them."
                    ),
                ),
                (
                    "sending",
                    models.JSONField(
                        blank=True, default=dict, help_text="Its limits and defaults."
                    ),
                ),
                ("is_default_sender", models.BooleanField(default=False)),
                (
                    "debug",
                    models.BooleanField(
                        default=False, help_text="Log the exchange with the server."
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("working", "Working"),
                            ("needs_sign_in", "Needs sign-in"),
                            ("failing", "Failing"),
                        ],
                        default="working",
                        max_length=20,
                    ),
                ),
                ("last_success_at", models.DateTimeField(blank=True, null=True)),
                ("last_error", models.TextField(blank=True)),
                ("last_error_at", models.DateTimeField(blank=True, null=True)),
                (
                    "vault",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="connections",
                        to="vaults.vault",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="vault",
            constraint=models.UniqueConstraint(
                condition=models.Q(("owner", None)), fields=("name",), name="shared_vault_name"
            ),
        ),
        migrations.AddConstraint(
            model_name="connection",
            constraint=models.UniqueConstraint(
                condition=models.Q(("is_default_sender", True)),
                fields=("is_default_sender",),
                name="one_default_sender",
            ),
        ),
    ]
