"""Compares what SPARK holds with what the letters must become."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from formats.tables.cells import unpack
from tests.soak.letters import Letter
from tests.support.installation import Installation


class Check(NamedTuple):
    wording: str
    expected: int
    misses: list[str]


def _compare(wording: str, expected: Iterable[object], found: Iterable[object]) -> Check:
    due, there = Counter(expected), Counter(found)
    misses = [f"missing: {each}" for each in due - there]
    return Check(wording, due.total(), misses + [f"extra: {each}" for each in there - due])


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _stored(spark: Installation, sha256: str) -> bytes:
    path = Path(spark.env["SPARK_STORAGE_URL"], sha256[:2], sha256)
    return path.read_bytes() if path.exists() else b""


def _parsed(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value  # SQLite gives JSON as text.


def records(spark: Installation, letters: list[Letter]) -> Check:
    found = (subject for (subject,) in spark.sql("select subject from records_savedemail"))
    return _compare("Each email has one record", (each.subject for each in letters), found)


def originals(spark: Installation, letters: list[Letter]) -> Check:
    sent = {each.subject: each.raw for each in letters}
    intact = {
        subject
        for subject, sha256 in spark.sql("select subject, original_id from records_savedemail")
        if _without_stamp(_stored(spark, sha256)) == sent.get(subject)
    }
    return _compare("Each original is intact", sent.keys(), intact)


def _without_stamp(raw: bytes) -> bytes:
    return raw.partition(b"\r\n")[2] if raw.startswith(b"Received:") else raw


def files(spark: Installation, letters: list[Letter]) -> Check:
    rows = spark.sql(
        "select e.subject, f.name, f.blob_id from files_file f"
        " left join records_attachment a on a.file_id = f.id"
        " left join records_savedemail e on e.id = a.email_id where f.name not like '%.json'"
    )
    return _compare(
        "Each file is there once, and intact",
        ((e.subject, name, _sha256(data)) for e in letters for name, data in e.files.items()),
        ((subject, name, _sha256(_stored(spark, blob))) for subject, name, blob in rows),
    )


def stored_bytes(spark: Installation, letters: list[Letter]) -> Check:
    """Also those of deliveries, written files and snapshots, and those that no row names."""
    held = list(Path(spark.env["SPARK_STORAGE_URL"]).glob("??/*"))
    altered = [f"altered: {p.name}" for p in held if _sha256(p.read_bytes()) != p.name[:64]]
    named = {sha256 for (sha256,) in spark.sql("select sha256 from files_blob")}
    missing = [f"missing: {each}" for each in named - {path.name[:64] for path in held}]
    return Check("Each stored file has the bytes of its hash", len(named), altered + missing)


def _runs(spark: Installation, workflow: str) -> list[tuple[dict[str, Any], str]]:
    query = f"select variables, status, error from workflows_run where name = '{workflow}'"
    return [(_parsed(given), error or status) for given, status, error in spark.sql(query)]


def file_runs(spark: Installation, letters: list[Letter]) -> Check:
    return _compare(
        "Each File Received run succeeded once",
        ((name, "succeeded") for each in letters for name in each.tables),
        ((given["file"]["name"], outcome) for given, outcome in _runs(spark, "On file")),
    )


def email_runs(spark: Installation, letters: list[Letter]) -> Check:
    return _compare(
        "Each Email Received run succeeded once",
        ((each.subject, "succeeded") for each in letters if each.by_smtp),
        ((given["subject"], outcome) for given, outcome in _runs(spark, "On mail")),
    )


def later_steps(spark: Installation, letters: list[Letter]) -> Check:
    found = spark.sql(
        "select r.name, l.message from workflows_logline l"
        " join workflows_steprun s on s.id = l.step_id join workflows_run r on r.id = s.run_id"
        " where s.action = 'log' and r.name like 'Save%'"
    )
    by_imap = [each.subject for each in letters if not each.by_smtp]
    return _compare(
        "Two workflows that race to save each got every email once",
        ((name, subject) for name in ("Save", "Save too") for subject in by_imap),
        map(tuple, found),
    )


def _funds(letters: list[Letter]) -> list[tuple[str, list[str]]]:
    return [table for each in letters for table in each.tables.items()]


def rows(spark: Installation, letters: list[Letter]) -> Check:
    found = spark.sql(
        "select l.name, c.names, c.packed, l.state from tables_loadchunk c"
        " join tables_load l on l.id = c.load_id"
    )
    return _compare(
        "Each row was appended once",
        ((name, fund, "loaded") for name, funds in _funds(letters) for fund in funds),
        (
            (name, fund, state)
            for name, names, packed, state in found
            for fund in unpack(bytes(packed))[names.split().index("c0")].values
        ),
    )


def written_files(spark: Installation, letters: list[Letter]) -> Check:
    found = spark.sql("select name, blob_id from files_file where name like '%.json'")
    return _compare(
        "Each run wrote its file once",
        ((f"{name}.json", *funds) for name, funds in _funds(letters)),
        (
            (name, *(row["Fund"] for row in json.loads(_stored(spark, blob) or "[]")))
            for name, blob in found
        ),
    )


def nothing_for_a_person(spark: Installation, letters: list[Letter]) -> Check:
    waiting = {
        "not done": "select reason from workflows_handling where state <> 'done'",
        "not active": "select name from workflows_workflow where state <> 'active'",
        "failed email": "select reason from ingestion_outcome where fate = 'failed'",
        "unread text": "select note from files_filetext where failed",
    }
    misses = [f"{what}: {row[0]}" for what, query in waiting.items() for row in spark.sql(query)]
    return Check("Nothing waits for a person", 0, misses)


CHECKS = [
    records,
    originals,
    files,
    stored_bytes,
    file_runs,
    email_runs,
    later_steps,
    rows,
    written_files,
    nothing_for_a_person,
]
