"""Text, keys, decimals and times are stored exactly, or the file is refused."""

from datetime import UTC
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sql
from sqlalchemy.dialects import mssql, oracle
from sqlalchemy.engine.default import DefaultDialect

from common.deadline import Deadline
from common.errors import RetryableError, SparkError
from core.models import Workspace
from outbound.databases.fitting import Misfit, fitted
from outbound.databases.target import new_table
from providers.databases.session import session
from tests.outbound.databases.conftest import connect
from tests.outbound.databases.test_write import NAV, UPSERT, arrives, load
from vaults.connections import check
from vaults.errors import SignInNeeded
from workflows.models import LogLine

BY_FUND = {"mode": "replace", "scope": ["Fund"]}
ALIKE = [("ABCd", "1"), ("abcd", "2"), ("àbcd", "3")]


def funds(*rows, minute=0):
    return arrives(*map(",".join, rows), header="Fund,NAV", minute=minute)


@pytest.mark.parametrize("mode", [UPSERT, BY_FUND])
def test_keys_that_differ_only_in_case_or_accent_are_different_keys(books, mode):
    assert load(funds(*ALIKE), **mode).error == ""
    assert load(funds(("abcd", "9"), minute=1), **mode).error == ""

    assert books(NAV) == [("ABCd", "1"), ("abcd", "9"), ("àbcd", "3")]


@pytest.mark.parametrize("mode", [UPSERT, BY_FUND])
@pytest.mark.parametrize(
    ("system", "type"),
    [
        ("mariadb", "varchar(9)"),
        ("sqlite", "text COLLATE NOCASE"),
        ("postgres", "citext"),
        ("postgres", "text COLLATE any_case"),
    ],
)
def test_also_in_a_table_that_ignores_case(request, system, type, mode):
    books = request.getfixturevalue(system)
    if system == "postgres":
        books("""
            CREATE EXTENSION citext;
            CREATE COLLATION any_case
                (provider = icu, locale = 'und-u-ks-level2', deterministic = off)
        """)
    books(f'CREATE TABLE nav ("Fund" {type}, "NAV" integer)')
    books(f'CREATE TABLE strict ("Fund" {type} PRIMARY KEY, "NAV" integer)')

    assert load(funds(*ALIKE), **mode).error == ""
    assert load(funds(("abcd", "9"), minute=1), **mode).error == ""
    assert books(NAV) == [("ABCd", "1"), ("abcd", "9"), ("àbcd", "3")]

    assert "The database refused" in load(funds(*ALIKE), table="strict", **mode).error
    assert books("SELECT * FROM strict") == []


def test_a_new_table_takes_any_script_long_text_and_fractions_of_a_second(mariadb):
    long, when = "x" * 70_000, "2026-03-02T10:00:00.123456+02:00"
    file = arrives(f"基金😀,{long},{when},0.0123456789012345678", header="Fund,Note,At,Rate")

    assert load(file, table="净值", **UPSERT).error == ""
    assert mariadb('SELECT * FROM "净值"') == [
        ("基金😀", long, "2026-03-02 08:00:00.123456", "0.0123456789012345678")
    ]


def set_zone(name):
    workspace = Workspace.current()
    workspace.time_zone = name
    workspace.save()


@pytest.mark.parametrize(
    ("system", "type", "read", "stored"),
    [
        ("postgres", "timestamptz", """"NAV" AT TIME ZONE 'UTC'""", "14:00"),
        ("postgres", "timestamp", '"NAV"', "10:00"),
        ("mariadb", "timestamp NULL", """CONVERT_TZ("NAV", @@time_zone, '+00:00')""", "14:00"),
        ("mariadb", "datetime", '"NAV"', "10:00"),
    ],
)
def test_a_time_with_no_zone_is_the_workspaces(request, system, type, read, stored):
    books = request.getfixturevalue(system)
    books(f'CREATE TABLE nav ("Fund" text, "NAV" {type})')
    set_zone("America/New_York")

    assert load(funds(("A", "2026-07-02 10:00"))).error == ""
    assert books(f"SELECT {read} FROM nav") == [(f"2026-07-02 {stored}:00",)]


@pytest.mark.parametrize("released", [False, True])
def test_a_table_keeps_its_zone_so_that_a_correction_finds_its_row(postgres, released):
    by_time = {"mode": "upsert", "key": ["At"]}
    load(arrives("2026-07-02 10:00,1", header="At,NAV"), **by_time)
    if released:
        postgres("DELETE FROM spark_arrivals WHERE met_by = 'UTC'")
    set_zone("America/New_York")
    correction = arrives("2026-07-02 10:00,2", header="At,NAV", minute=1)
    found = """SELECT "At" AT TIME ZONE 'UTC', "NAV" FROM nav"""

    load(correction, **by_time)
    assert postgres(found) == [("2026-07-02 10:00:00", "2")]
    assert "drop the table" in LogLine.objects.get(level="warning").message

    postgres("DROP TABLE nav")
    load(correction, **by_time)
    assert postgres(found) == [("2026-07-02 14:00:00", "2")]


def test_a_key_of_many_text_columns_fits_an_index(mariadb):
    file = arrives("a,b,c,d,e,1", header="A,B,C,D,E,NAV")

    assert load(file, mode="upsert", key=[*"ABCDE"]).error == ""


@pytest.mark.parametrize(
    ("system", "type", "fits", "stored", "changed"),
    [
        (
            "mariadb",
            "datetime",
            "2026-03-02T10:00:01",
            "2026-03-02 10:00:01",
            "2026-03-02T10:00:00.5",
        ),
        (
            "mariadb",
            "timestamp(1) NULL",
            "2026-03-02T10:00:00.5+02:00",
            "2026-03-02 08:00:00.500000",
            "2026-03-02T10:00:00.55",
        ),
        ("mariadb", "time", "10:00:01", "10:00:01", "10:00:01.5"),
        ("mariadb", "varchar(3)", "abc", "abc", "abcd"),
        ("mariadb", "text", "é", "é", "基金"),
        ("mariadb", "enum('buy', 'sell')", "buy", "buy", "BUY"),
        ("mariadb", "tinyint", "127", "127", "128"),
        ("mariadb", "decimal(4,2)", "99.99", "99.99", "100.01"),
        ("mariadb", "float", "1.5", "1.5", "1234567.5"),
        ("mariadb", "double(9,2)", "1.25", "1.25", "1.255"),
        (
            "postgres",
            "timestamp(0)",
            "2026-03-02T10:00:01",
            "2026-03-02 10:00:01",
            "2026-03-02T10:00:00.5",
        ),
        ("postgres", "money", "1.25", "$1.25", "1.255"),
    ],
)
def test_a_column_that_would_change_a_value_refuses_it(
    request, system, type, fits, stored, changed
):
    books = request.getfixturevalue(system)
    books(f'CREATE TABLE nav ("Fund" text, "NAV" {type})')

    assert load(funds(("A", changed))).status == "failed"
    assert load(funds(("A", fits))).error == ""
    assert books(NAV) == [("A", stored)]


def test_a_table_that_cannot_roll_back_is_refused(mariadb):
    mariadb('CREATE TABLE nav ("Fund" text, "NAV" integer) ENGINE=MyISAM')

    assert "ENGINE=InnoDB" in load(funds(("A", "1"))).error
    assert mariadb(NAV) == []


def test_a_dropped_table_can_be_filled_again_after_a_file_that_failed(books):
    good = funds(("A", "1"))
    load(good, **UPSERT)
    books("DROP TABLE nav")

    assert "repeated" in load(funds(("B", "1"), ("B", "2"), minute=1), **UPSERT).error
    assert (load(good, **UPSERT).error, books(NAV)) == ("", [("A", "1")])


def test_tables_whose_names_differ_in_case_have_their_own_ledgers(mariadb):
    file = funds(("A", "1"))
    for table in ("nav", "NAV", "nav"):
        assert load(file, table=table).error == ""

    assert mariadb(NAV) == [("A", "1")]


def test_mariadb_is_reached_by_its_plain_name_over_verified_tls(mariadb, certificates):
    config = mariadb.config | {"system": "mariadb", "security": "tls"}
    with pytest.raises(SparkError, match="certificate"):
        check(connect(**config))
    config["ca_certificate"] = Path(certificates.ca_file).read_text()

    assert check(connect(**config))[0].startswith("It is mariadb")
    with pytest.raises(SignInNeeded):
        check(connect(**config | {"password": "wrong"}))


def test_a_lock_that_another_holds_may_pass(mariadb):
    mariadb("CREATE TABLE nav AS SELECT 1 AS id")
    with mariadb.open() as other:
        other.query("LOCK TABLE nav WRITE")
        with (
            pytest.raises(RetryableError, match="busy"),
            session(mariadb.connection, Deadline(), True) as link,
        ):
            link.exec_driver_sql("SELECT * FROM nav FOR UPDATE NOWAIT")


def described(dialect):
    """For systems that cannot run here."""
    columns = [{"name": "Fund", "type": "text"}, {"name": "Note", "type": "text"}]
    columns.append({"name": "At", "type": "datetime"})
    table = new_table(SimpleNamespace(dialect=dialect), "nav", None, columns, ["Fund"])
    return [column.type.compile(dialect) for column in table.c], len(table.indexes)


def test_sql_server_and_oracle_get_columns_for_any_script_and_fractions():
    key = "NVARCHAR(255) COLLATE Latin1_General_100_BIN2"

    assert described(mssql.dialect()) == ([key, "NVARCHAR(max)", "DATETIMEOFFSET"], 1)
    assert described(oracle.dialect())[0] == ["NVARCHAR2(255)", "NCLOB", "TIMESTAMP WITH TIME ZONE"]


def test_snowflake_gets_no_index():
    class Snowflake(DefaultDialect):
        name = "snowflake"

    assert described(Snowflake())[1] == 0


@pytest.mark.parametrize(
    ("dialect", "type", "fits", "changed"),
    [
        ("mssql", sql.VARCHAR(collation="SQL_Latin1_General_CP1_CI_AS"), "é€", "Łódź"),
        ("mssql", sql.VARCHAR(collation="Polish_CI_AS"), "Lodz", "基金"),
        ("mssql", sql.CHAR(4, collation="Latin1_General_100_CI_AS_SC_UTF8"), "Łó", "Łó "),
        ("mssql", sql.NVARCHAR(2), "基金", "基金 "),
        ("mssql", mssql.DATETIME(), "2026-03-02T10:00:00.12", "2026-03-02T10:00:00.125"),
        ("mssql", mssql.SMALLDATETIME(), "2026-03-02T10:01:00", "2026-03-02T10:00:30"),
        ("mssql", mssql.DATETIME2(), "2026-03-02T10:00:00.1234560", "2026-03-02T10:00:00.1234567"),
        ("mssql", mssql.MONEY(), "1.2345", "1.23456"),
        ("oracle", oracle.DATE(), "2026-03-02T10:00:01", "2026-03-02T10:00:00.5"),
    ],
)
def test_their_own_columns_refuse_what_they_would_change(dialect, type, fits, changed):
    with pytest.raises(Misfit) as misfit:
        fitted([fits, changed], type, dialect, False, UTC)

    assert misfit.value.place == 1
