"""Keeps tests and benchmarks away from the developer's own installation."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parents[2]
NO_DNS = "127.0.0.1:9"
# Without bytecode files, each child would compile the whole project again.
NOT_INHERITED = ("DJANGO_SETTINGS_MODULE", "FORCE_COLOR", "PYTHONDONTWRITEBYTECODE")


def _memory_folder() -> str:
    with suppress(OSError):
        if os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 4 << 30:
            return "/dev/shm"
    return "/tmp"


# For what tests write and sync by the thousand. Its name is short, as a Unix socket's must be.
SCRATCH = _memory_folder()


def is_spark_setting(name: str) -> bool:
    own = name.startswith("SPARK_") and name != "SPARK_TEST_STACK"
    return own or name.startswith("CELERY_") or name in ("DATABASE_URL", "REDIS_URL")


def child_environment(**settings: str) -> dict[str, str]:
    """The environment for a child that runs this checkout with only the given settings."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not is_spark_setting(name) and name not in NOT_INHERITED
    }
    return inherited | {"PYTHONPATH": str(PROJECT_ROOT), "SPARK_DNS": NO_DNS} | settings
