"""The soak's checks pass on a sound installation, and find what is doubled, removed or altered."""

import hashlib

import pytest

from tests.soak import checks
from tests.soak.letters import write_letters
from tests.soak.site import running_site
from tests.soak.soaking import wait_until_settled

ONE_RUN = "(select min(id) from workflows_run where name = '{}')"
TAMPERING = [
    (checks.rows, "extra", "insert into tables_loadchunk (load_id, start, names, packed)"
     " select load_id, 999, names, packed from tables_loadchunk limit 1"),
    (checks.rows, "missing", "delete from tables_loadchunk"
     " where load_id = (select min(load_id) from tables_loadchunk)"),
    (checks.file_runs, "extra", "update workflows_run set variables = (select variables from"
     f" workflows_run where id = {ONE_RUN.format('On file')}) where name = 'On file'"),
    (checks.email_runs, "missing",
     f"update workflows_run set status = 'failed' where id = {ONE_RUN.format('On mail')}"),
    (checks.later_steps, "extra", "update workflows_run set name = 'Save' where name = 'Save too'"),
    (checks.written_files, "missing", "delete from files_file where name = '6.csv.json'"),
    (checks.nothing_for_a_person, "not active", "update workflows_workflow set state = 'paused'"),
    (checks.records, "missing", "delete from records_savedemail where subject = 'Letter 4'"),
    (checks.records, "extra",
     "update records_savedemail set subject = 'Letter 2' where subject = 'Letter 3'"),
]  # fmt: skip


@pytest.mark.slow
def test_each_check_can_fail(tmp_path, dovecot):
    letters = write_letters(14, seed=1)
    with running_site(tmp_path, scaled=False) as site:
        site.post.take(letters)
        wait_until_settled(site, seconds=300)
        keeper, spark = site.keeper, site.spark

    def kinds_of_miss(check):
        return {miss.partition(":")[0] for miss in check(spark, letters).misses}

    def stored(data):
        sha256 = hashlib.sha256(data).hexdigest()
        return site.store / sha256[:2] / sha256

    assert keeper.processes() == []
    assert [check.__name__ for check in checks.CHECKS if kinds_of_miss(check)] == []

    stored(letters[2].files["2.dat"]).write_bytes(b"altered")
    assert kinds_of_miss(checks.files) == {"missing", "extra"}
    assert kinds_of_miss(checks.stored_bytes) == {"altered"}
    stored(letters[0].raw).unlink()
    assert kinds_of_miss(checks.stored_bytes) == {"altered", "missing"}
    assert kinds_of_miss(checks.originals) == {"missing"}
    for check, kind, statement in TAMPERING:
        assert kind not in kinds_of_miss(check)
        spark.sql(statement)
        assert kind in kinds_of_miss(check), statement
