import os
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from spark import startup
from tests.support.environment import is_spark_setting


@contextmanager
def spark_in_this_process(**settings: str) -> Iterator[None]:
    """Set Django up in a new home, which is removed afterwards."""
    for name in list(filter(is_spark_setting, os.environ)):
        del os.environ[name]
    with TemporaryDirectory(dir="/var/tmp") as home:
        os.environ.update(settings, SPARK_HOME=home)
        startup.start()
        yield
