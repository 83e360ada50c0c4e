"""Makes the home and brings its database up to date, on whichever command comes first."""

import fcntl
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from pkgutil import iter_modules

import django
from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection

from common.errors import SparkError

MIGRATION_LOCK = 0x5350_4152_4B


def load_django() -> None:
    gc.set_threshold(20_000)  # Batches make many objects, and need no collector.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Or it searches every package.
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "spark.settings")
    gc.disable()
    try:
        django.setup()
    except (ValueError, ImproperlyConfigured) as error:
        raise SparkError(f"A setting in the environment is not valid: {error}") from None
    finally:
        gc.freeze()
        gc.enable()


def start() -> None:
    load_django()
    try:
        settings.HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _migration_lock():
            _migrate()
    except OSError as error:
        raise SparkError(
            f"Cannot use {settings.HOME} as SPARK's home: {error.strerror}. "
            "Set SPARK_HOME to a folder that you can write to."
        ) from None
    gc.freeze()  # What is loaded by now stays, so the collector need not walk it again and again.


@contextmanager
def _migration_lock() -> Iterator[None]:
    with (settings.HOME / "migration.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if connection.vendor == "sqlite":
            # SQLite would let everyone read it. Its side files copy this mode.
            if not (path := Path(connection.settings_dict["NAME"])).exists():
                path.touch(mode=0o600)
            yield
            return
        with connection.cursor() as cursor:  # Other machines share this database.
            cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
            try:
                yield
            finally:
                cursor.execute("SELECT pg_advisory_unlock(%s)", [MIGRATION_LOCK])


def _has_every_migration() -> bool:
    """By their names alone, which is far quicker than loading them."""
    from django.db.migrations.loader import MigrationLoader
    from django.db.migrations.recorder import MigrationRecorder

    recorder = MigrationRecorder(connection)
    if not recorder.has_table():
        return False
    applied = set(recorder.migration_qs.values_list("app", "name"))
    for app in apps.get_app_configs():
        package, _ = MigrationLoader.migrations_module(app.label)
        is_package = hasattr(app.module, "__path__")  # An app of one module has no migrations.
        spec = find_spec(package) if package and is_package else None
        modules = iter_modules(spec.submodule_search_locations or []) if spec else []
        if any((app.label, each.name) not in applied for each in modules):
            return False
    return True


def _migrate() -> None:
    if _has_every_migration():
        return
    from django.core.management import call_command
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        call_command("migrate", verbosity=0, skip_checks=True)
        gc.collect()  # Its many models would otherwise be frozen in memory.
