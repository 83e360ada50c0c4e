"""SPARK's own command, with its default settings."""

import io
import sys
from contextlib import redirect_stdout
from pathlib import Path

import spark.cli
import spark.startup
from benchmarks.measuring import measured, read_job


def run(*args: str) -> None:
    if status := spark.cli.cli.main(list(args), standalone_mode=False):
        sys.exit(status)


def run_measured(*args: str) -> None:
    with Path("output.json").open("w") as output, redirect_stdout(output), measured():
        run(*args)


def main() -> None:
    job = read_job()
    spark.startup.start()
    if not job["rerun"]:
        sys.stdin = io.TextIOWrapper(io.BytesIO(job["password"].encode()))
        address = ["--host", job["host"], "--port", str(job["port"]), "--security", "none"]
        run("connect", "imap", "ops", *address, "--user", job["user"], "--password-stdin")
    run_measured("save-emails", "ops", "--all", "--json")


if __name__ == "__main__":
    main()
