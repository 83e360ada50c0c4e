"""Whether one role works on this machine: `python -m spark.serving.probe ROLE [PORT]`.

It is a container's health check, so it loads no Django and asks nothing about the other roles.
"""

import json
import os
import smtplib
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

LOOPBACK = "127.0.0.1"
SILENT_SECONDS = 20
USAGE = "Give `web PORT`, `smtp PORT`, `worker` or `beat`, and set SPARK_HOME."


def pulse_file(home: Path, role: str) -> Path:
    """The role touches it each time that it has written its heartbeat to the database."""
    return home / f"{role}.alive"


def _check_web(port: int) -> None:
    connection = HTTPConnection(LOOPBACK, port, timeout=5)
    connection.request("GET", "/healthz")
    if "database" in json.load(connection.getresponse())["down"]:
        sys.exit("The web app cannot reach the database.")


def _check_pulse(role: str) -> None:
    age = time.time() - pulse_file(Path(os.environ["SPARK_HOME"]), role).stat().st_mtime
    if age > SILENT_SECONDS:
        sys.exit(f"The {role} process last reached the database {age:.0f} seconds ago.")


def main(arguments: list[str]) -> None:
    match arguments:
        case ["web", port]:
            _check_web(int(port))
        case ["smtp", port] if "SPARK_HOME" in os.environ:
            smtplib.SMTP(LOOPBACK, int(port), "localhost", timeout=5).quit()
            _check_pulse("smtp")
        case ["worker" | "beat" as role] if "SPARK_HOME" in os.environ:
            _check_pulse(role)
        case _:
            sys.exit(USAGE)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (OSError, ValueError) as error:
        sys.exit(f"It is not up: {error}")
