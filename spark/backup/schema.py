"""Rows are loaded into the tables that they were read from, and then migrated like any home."""

from django.apps import apps
from django.apps.registry import Apps
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

from core.errors import SparkError
from spark.backup import database
from spark.backup.archive import Manifest, Unusable, from_newer

Migrations = set[tuple[str, str]]


def applied_migrations() -> Migrations:
    loader = MigrationLoader(connection)
    applied = {key for key in loader.applied_migrations if key[0] not in database.PASSING_APPS}
    for app, name in applied - set(loader.disk_migrations):
        known = [other for own, other in loader.disk_migrations if own == app]
        if known and name[:4] > max(known)[:4] and (app, name) not in _replaced(loader):
            raise SparkError(
                "A newer SPARK has upgraded this database, and this one would miss some of it. "
                "Run the command with that release."
            )
    return applied & set(loader.graph.nodes)


def _replaced(loader: MigrationLoader) -> Migrations:
    return {(app, name) for each in loader.replacements.values() for app, name in each.replaces}


def migrations_for(manifest: Manifest) -> Migrations:
    """The backup's, under today's names. Refuses one that this installation cannot hold."""
    installed = {config.label for config in apps.get_app_configs()}
    if lacking := {table.app for table in manifest.tables.values()} - installed:
        raise Unusable(
            f"This backup has records of {', '.join(sorted(lacking))}, which is not installed. "
            f"Use SPARK {manifest.release} or later, with the same SPARK_APPS and "
            "SPARK_OIDC_ISSUER as the installation that made it."
        )
    loader = MigrationLoader(None)
    wanted = {key for key in manifest.migrations if key[0] in installed}
    for key, squashed in loader.replacements.items():
        if (replaced := set(map(tuple, squashed.replaces))) <= wanted:
            wanted = wanted - replaced | {key}
    if wanted - set(loader.disk_migrations):
        raise from_newer(manifest)
    return wanted


def go_back_to(wanted: Migrations) -> Apps:
    """Leaves empty tables as they were after these migrations, and gives their models."""
    if wanted == applied_migrations():
        models = apps
    else:
        database.drop_tables()
        executor = _executor()
        if wanted - set(executor.loader.graph.nodes):  # It lies within a squashed migration.
            executor.loader.replace_migrations = False  # type: ignore[attr-defined]
            executor.loader.build_graph()
        nodes = executor.loader.graph.node_map
        # To Django, a target that an earlier one has applied would mean going backwards.
        last = [key for key in sorted(wanted) if not any(c in wanted for c in nodes[key].children)]
        models = executor.migrate(last).apps
    database.empty_tables(models)
    return models


def come_forward() -> None:
    executor = _executor()
    executor.migrate(executor.loader.graph.leaf_nodes())
    call_command("migrate", verbosity=0, skip_checks=True)  # For new models' permissions.


def _executor() -> MigrationExecutor:
    def settle(action: str, *details: object) -> None:
        # They share one transaction, and PostgreSQL alters no table that has checks pending.
        if action == "apply_success" and connection.vendor == "postgresql":
            connection.check_constraints()

    return MigrationExecutor(connection, settle)
