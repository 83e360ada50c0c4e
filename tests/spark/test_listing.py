import pkgutil
import subprocess
import sys
from importlib import import_module

import pytest
from click.testing import CliRunner

import spark.cli
from spark.cli.listing import LISTING


def test_the_listing_has_each_command_under_its_module():
    found = {
        command.name: (module.name, command.hidden)
        for module in pkgutil.iter_modules(spark.cli.__path__)
        for command in getattr(import_module(f"spark.cli.{module.name}"), "COMMANDS", [])
    }

    assert found == {name: (each.module, not each.summary) for name, each in LISTING.items()}


def test_help_lists_the_commands_without_loading_django():
    command = [sys.executable, "-X", "importtime", "-m", "spark", "--help"]

    shown = subprocess.run(command, capture_output=True, text=True, check=True)

    assert "Run all of SPARK." in shown.stdout
    assert "execute" not in shown.stdout
    assert "click" in shown.stderr
    assert "django" not in shown.stderr
    assert "pydantic" not in shown.stderr


@pytest.mark.parametrize("command", ["labels", "runs"])
def test_a_command_with_nothing_to_do_loads_no_action_reader_or_broker(spark, command):
    spark.popen = subprocess.Popen
    spark.env.pop("SPARK_APPS", None)
    spark.env["PYTHONPROFILEIMPORTTIME"] = "1"

    loaded = {line.rpartition(" ")[2] for line in spark(command).stderr.splitlines()}

    assert "django.db.models" in loaded
    assert not loaded & {"spark.wiring", "formats.reader", "celery", "rest_framework"}


def test_a_mistyped_command_gets_a_suggestion():
    result = CliRunner().invoke(spark.cli.Commands(), ["lables"])

    assert result.exit_code == 2
    assert "'labels'" in result.output
