"""A throw-away MariaDB on loopback, set up as carelessly as an old server may be."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pymysql

from tests.support.certificates import ServerCertificate
from tests.support.environment import SCRATCH
from tests.support.processes import HOST, find_program, running_server

USER, PASSWORD = "spark", "right hörse €"
CARELESS = [
    "--sql-mode=",
    "--character-set-server=latin1",
    "--default-time-zone=+05:00",
    "--default-storage-engine=MyISAM",
]
SMALL = ["--innodb-log-file-size=4M", "--innodb-flush-log-at-trx-commit=0", "--skip-name-resolve"]


def open_mariadb(port: int, database: str | None = None) -> pymysql.Connection:
    """With names in double quotes, as in the other databases."""
    return pymysql.connect(
        host=HOST,
        port=port,
        user=USER,
        password=PASSWORD.encode(),
        database=database,
        autocommit=True,
        ssl_disabled=True,
        sql_mode="ANSI_QUOTES",
        init_command="SET default_storage_engine = InnoDB, time_zone = '+00:00'",
    )


@contextmanager
def mariadb_server(port: int, certificate: ServerCertificate) -> Iterator[None]:
    server = find_program("mariadbd", install="mariadb-server", also_in=["/usr/sbin"])
    install = find_program("mariadb-install-db", install="mariadb-server")

    def answers() -> bool:
        try:
            open_mariadb(port).close()
        except pymysql.OperationalError:
            return False
        return True

    with TemporaryDirectory("-mariadb", dir=SCRATCH) as directory:
        options = ["--no-defaults", f"--datadir={directory}/data", *SMALL]
        options += ["--user=root"] if os.geteuid() == 0 else []
        subprocess.check_output([install, *options, "--skip-test-db"], stderr=subprocess.STDOUT)
        first = Path(directory, "first.sql")
        grant = f"GRANT ALL ON *.* TO {USER}@'{HOST}' IDENTIFIED BY '{PASSWORD}'"
        first.write_text(f"SET NAMES utf8mb4;\n{grant};\n", encoding="utf-8")
        options += [f"--bind-address={HOST}", f"--port={port}", f"--socket={directory}/socket"]
        options += [f"--ssl-cert={certificate.cert_file}", f"--ssl-key={certificate.key_file}"]
        with running_server(
            [server, *options, *CARELESS, f"--init-file={first}"],
            ready=answers,
            log=Path(directory, "mariadb.log"),
            stop_signal=signal.SIGKILL,
        ):
            yield
