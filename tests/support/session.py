"""What a test process sets up before Django reads its settings, and removes when it exits."""

import atexit
import gc
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.environment import NO_DNS, SCRATCH, is_spark_setting
from tests.support.processes import MissingProgram
from tests.support.scaled_stack import ScaledStack


def _start_stack() -> ScaledStack | None:
    name = os.environ.get("SPARK_TEST_STACK") or "embedded"
    if name not in ("embedded", "scaled"):
        raise pytest.UsageError(f"SPARK_TEST_STACK is {name!r}. Use embedded or scaled.")
    try:
        return _cleanup.enter_context(ScaledStack(SCRATCH)) if name == "scaled" else None
    except MissingProgram as error:
        raise pytest.UsageError(f"SPARK_TEST_STACK=scaled cannot run: {error}") from None


def isolate_environment() -> None:
    for name in list(filter(is_spark_setting, os.environ)):
        del os.environ[name]
    os.environ["SPARK_HOME"] = str(HOME)
    os.environ["SPARK_DNS"] = NO_DNS
    os.environ.update(STACK.environment if STACK else {})


sys.dont_write_bytecode = False  # Or each worker of each run would compile every test again.
gc.set_threshold(100_000)  # Tests make many objects, and free most without its help.

_cleanup = ExitStack()
HOME = Path(_cleanup.enter_context(TemporaryDirectory("-spark-home", dir=SCRATCH)))
atexit.register(_cleanup.close)
STACK = _start_stack()
