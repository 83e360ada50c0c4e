"""A migrated SQLite database, which takes seconds to make, kept until a migration changes."""

import fcntl
import hashlib
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.environment import PROJECT_ROOT
from tests.support.installation import Installation

NAME = "spark.sqlite3"
# The other two name the libraries that have migrations, and their versions.
MADE_FROM = ("*/migrations/*.py", "spark/settings.py", "requirements.txt")


def migrated_database(cache: Path) -> Path:
    """The first worker to ask makes it, and the others wait."""
    sources = sorted(path for pattern in MADE_FROM for path in PROJECT_ROOT.glob(pattern))
    digest = hashlib.sha256(repr([(path.name, path.read_bytes()) for path in sources]).encode())
    database = cache / f"{digest.hexdigest()}.sqlite3"
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not database.exists():
            for outdated in cache.glob("*.sqlite3"):
                outdated.unlink()
            _migrate(cache / "draft").rename(database)
    return database


def _migrate(target: Path) -> Path:
    with TemporaryDirectory() as folder, Installation(Path(folder)) as spark:
        spark("runs")
        spark.sql("PRAGMA wal_checkpoint(TRUNCATE)")
        return Path(shutil.copy(spark.home / NAME, target))
