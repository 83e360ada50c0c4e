"""The child that loads the file with pandas, as its documentation shows."""

import sqlite3
from contextlib import closing
from importlib import import_module

from benchmarks.measuring import measured, read_job


def main() -> None:
    job, pandas = read_job(), import_module("pandas")  # It is a peer, and no dependency.
    with closing(sqlite3.connect(job["database"])) as database, measured():
        pandas.read_csv(job["path"]).to_sql("nav", database, index=False)


if __name__ == "__main__":
    main()
