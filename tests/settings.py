"""The product's settings in a temporary home. SPARK_TEST_STACK=scaled adds PostgreSQL and Redis."""

from tests.support import session

session.isolate_environment()

from spark.settings import *  # noqa: E402, F403
from spark.settings import DATABASES, INSTALLED_APPS  # noqa: E402

if session.STACK is None:
    # A file, because threads cannot share Django's in-memory test database as they do a real one.
    DATABASES["default"]["TEST"] = {"NAME": str(session.HOME / "test.sqlite3")}
    # Tests repeat the same few thousand statements.
    DATABASES["default"]["OPTIONS"]["cached_statements"] = 4000

INSTALLED_APPS = [*INSTALLED_APPS, "tests.support.plugin"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # Or each new client would first list every static file.
