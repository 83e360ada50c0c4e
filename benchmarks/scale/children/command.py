"""Any `spark` command."""

from benchmarks.measuring import read_job
from benchmarks.save_emails.children.spark_command import run_measured
from spark import startup

if __name__ == "__main__":
    startup.start()
    run_measured(*read_job()["arguments"])
