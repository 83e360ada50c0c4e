"""The services of docker-compose.yml as processes on loopback, each with a home of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support.environment import PROJECT_ROOT, child_environment
from tests.support.processes import HOST, end_process_group, free_ports

FILE = PROJECT_ROOT / "docker-compose.yml"
SERVICES = yaml.safe_load(FILE.read_text())["services"]
OWN = {name: service for name, service in SERVICES.items() if "build" in service}
ROLES = [name for name in OWN if name != "migrate"]
VARIABLE = re.compile(r"\$\{(\w+):([-?])([^}]*)\}")


def interpolate(text, dot_env):
    def value(match):
        name, kind, rest = match.groups()
        return dot_env[name] if kind == "?" else dot_env.get(name, rest)

    return VARIABLE.sub(value, text)


class Containers:
    """`servers` has the URLs of a PostgreSQL and a Redis, in place of the file's own."""

    def __init__(self, directory, dot_env, servers):
        self._directory, self._dot_env, self._servers = directory, dot_env, servers
        self.web_port, self.smtp_port = free_ports(2)
        self._on_loopback = {
            "0.0.0.0": HOST,
            "8000": str(self.web_port),
            "2525": str(self.smtp_port),
            "5432": re.findall(r":(\d+)/", servers["DATABASE_URL"])[0],
            "6379": re.findall(r":(\d+)/", servers["REDIS_URL"])[0],
        }
        self.processes = {}

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        for name, process in self.processes.items():
            if process.poll() is None:
                end_process_group(process)
            print(name, self.log(name))  # pytest shows it if the test fails.

    def start(self, name):
        with (self._directory / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                **self._call(name, SERVICES[name]["command"]),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self.processes[name]

    def exec(self, name, *command):
        call = self._call(name, command)
        return subprocess.check_output(**call, text=True, timeout=120).strip()

    def is_healthy(self, name):
        kind, *command = SERVICES[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return subprocess.run(**self._call(name, command), capture_output=True).returncode == 0

    def log(self, name):
        return (self._directory / f"{name}.log").read_text()

    def _call(self, name, command):
        given = SERVICES[name].get("environment", {})
        env = self._dot_env | {key: interpolate(text, self._dot_env) for key, text in given.items()}
        env |= self._servers | {"SPARK_HOME": str(self._directory / name)}
        env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        arguments = [self._on_loopback.get(each, each) for each in command]
        return {"args": arguments, "env": child_environment(**env), "cwd": self._directory}
