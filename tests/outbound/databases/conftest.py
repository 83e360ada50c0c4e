"""A real database of each kind, connected as `books`."""

import itertools
import sqlite3
from contextlib import ExitStack, closing
from decimal import Decimal

import psycopg
import pytest

from core.workspace import allowed_path
from outbound.databases.fitting import plain_number
from tests.support.environment import SCRATCH
from tests.support.mariadb import PASSWORD, USER, mariadb_server, open_mariadb
from tests.support.processes import HOST, MissingProgram, free_ports
from tests.support.scaled_stack import postgres_server
from tests.support.web_server import allow_addresses
from vaults.models import Connection, Vault

NUMBERS = itertools.count()


def connect(password="", **config):
    connection = Connection(name="books", kind="database", vault=Vault.default(), config=config)
    connection.secret = {"password": password}
    Connection.objects.filter(name="books").delete()
    connection.save()
    return connection


class Books:
    """Call it with SQL to see or change the database from outside."""

    def __init__(self, open_, **config):
        self.open, self.config = open_, config
        self.connection = connect(**config)

    def __call__(self, statement):
        with closing(self.open()) as link:
            cursor = link.cursor()
            cursor.execute(statement)
            rows = cursor.fetchall() if cursor.description else []
            return sorted(
                tuple(None if each is None else self.text(each) for each in r) for r in rows
            )

    text = str


class MariaBooks(Books):
    def text(self, value):
        """Its decimals are padded to their column's scale."""
        return plain_number(value) if isinstance(value, Decimal) else str(value)


@pytest.fixture(scope="session")
def postgres_port():
    (port,) = free_ports(1)
    with ExitStack() as stack:
        try:
            stack.enter_context(postgres_server(port, SCRATCH))
        except MissingProgram as error:
            pytest.skip(str(error))
        yield port


@pytest.fixture
def postgres(db, postgres_port):
    def open_(database):
        return psycopg.connect(
            host=HOST, port=postgres_port, user="spark", dbname=database, autocommit=True
        )

    name = f"books_{next(NUMBERS)}"
    with open_("postgres") as link:
        link.execute(f"CREATE DATABASE {name}")
    allow_addresses(HOST)
    place = {"host": HOST, "port": postgres_port, "user": "spark", "security": "none"}
    yield Books(lambda: open_(name), database=name, **place)
    with open_("postgres") as link:
        link.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def mariadb_port(certificates):
    (port,) = free_ports(1)
    with ExitStack() as stack:
        try:
            stack.enter_context(mariadb_server(port, certificates.server))
        except MissingProgram as error:
            pytest.skip(str(error))
        yield port


@pytest.fixture
def mariadb(db, mariadb_port):
    name = f"books_{next(NUMBERS)}"
    with open_mariadb(mariadb_port) as link:
        link.query(f"CREATE DATABASE {name}")
    place = {"host": HOST, "port": mariadb_port, "user": USER, "security": "none"}
    return MariaBooks(
        lambda: open_mariadb(mariadb_port, name),
        system="mysql+pymysql",
        database=name,
        password=PASSWORD,
        **place,
    )


@pytest.fixture
def sqlite(db):
    path = allowed_path(f"books_{next(NUMBERS)}.db")
    return Books(
        lambda: sqlite3.connect(path, isolation_level=None), system="sqlite", database=path.name
    )


@pytest.fixture(params=["postgres", "sqlite", "mariadb"])
def books(request):
    return request.getfixturevalue(request.param)
