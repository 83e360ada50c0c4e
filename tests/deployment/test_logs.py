import errno
import logging

import pytest

from core.logs import JsonLines, Text, fields, naming_run
from ingestion.models import SavedEmail
from spark.log_settings import logging_for

MARK = "zqconfidential"


def line(form, name, message, *args, error=None, **more):
    given = {"name": name, "msg": message, "args": args, "exc_info": error and (None, error, None)}
    return form().format(logging.makeLogRecord(given | more))


@pytest.mark.parametrize("form", [Text, JsonLines])
@pytest.mark.parametrize(
    ("name", "message", "args", "shown"),
    [
        ("files.x", "Failed: %s", [OSError(errno.ENOSPC, MARK)], "Failed: OSError (ENOSPC)"),
        ("files.x", "%s failed", [SavedEmail(pk=7, subject=MARK)], "SavedEmail 7 failed"),
        ("files.x", "Wrong %d", [MARK], "is withheld"),
        ("files.x", ValueError(MARK), [], "is withheld"),
        ("celery.trace", "Task %s raised, try %d", [MARK, 2], "Task [withheld] raised, try 2"),
        ("tnefparse", f"Cannot read {MARK}", [], "is withheld"),
    ],
)
def test_a_line_says_what_happened_and_quotes_nothing(form, name, message, args, shown):
    error = ExceptionGroup(MARK, [ValueError(MARK)])
    error.__cause__ = KeyError(MARK)
    error.add_note(MARK)

    written = line(form, name, message, *args, error=error)

    assert MARK not in written
    assert shown in written
    assert "KeyError" in written


def test_a_line_names_its_run():
    with naming_run(12):
        inside = line(Text, "files.x", "Read", **fields(bytes=3))

    assert inside.endswith("files.x: Read run=12 bytes=3")
    assert line(Text, "files.x", "Read").endswith("files.x: Read")


@pytest.mark.parametrize(("level", "form"), [("LOUD", "json"), ("INFO", "xml")])
def test_a_wrong_setting_is_named(level, form):
    with pytest.raises(ValueError, match=r"SPARK_LOG_\w+ must be"):
        logging_for(level, form)
