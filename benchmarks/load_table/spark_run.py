"""The child that runs a workflow, given its name, or the export, as their commands do."""

from importlib import import_module
from pathlib import Path

from benchmarks.measuring import measured, read_job
from spark import startup


def main() -> None:
    job = read_job()
    startup.start()
    from core.accounts.actor import Actor
    from tables.data_objects import data_object_named, export
    from workflows.models import Status, Workflow
    from workflows.runs.control import see_through
    from workflows.runs.starting import start_by_hand

    import_module("duckdb")  # Start-up, as its own import is for pandas.
    actor = Actor.system()
    if job["do"] == "export":
        with measured(), Path("out.csv").open("wb") as out:
            out.writelines(export(data_object_named("NAV", actor), "csv", actor))
        return
    with measured():
        run = see_through(start_by_hand(Workflow.objects.get(name=job["do"]), {}, actor))
    if run.status != Status.SUCCEEDED:
        raise SystemExit(run.error)


if __name__ == "__main__":
    main()
