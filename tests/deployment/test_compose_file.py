import subprocess
import sys
import tomllib

from tests.deployment.compose import FILE, OWN, ROLES, SERVICES, VARIABLE
from tests.support.environment import PROJECT_ROOT

SECRETS = {"SPARK_SECRET_KEY", "SPARK_VAULT_KEY", "POSTGRES_PASSWORD"}


def lines_of(name):
    return (PROJECT_ROOT / name).read_text().splitlines()


def test_it_follows_the_compose_specification():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    subprocess.run([*check, FILE], check=True)


def test_no_secret_has_a_default():
    uses = [use for use in VARIABLE.findall(FILE.read_text()) if use[0] in SECRETS]

    assert {(name, kind) for name, kind, _ in uses} == {(name, "?") for name in SECRETS}
    assert {f"{name}=" for name in SECRETS} <= set(lines_of(".env.example"))


def test_the_roles_share_keys_and_files_and_wait_for_one_migration():
    for name in ROLES:
        role = OWN[name]
        assert role["environment"] == OWN["migrate"]["environment"]
        assert f"files:{role['environment']['SPARK_HOME']}/files" in role["volumes"]
        assert role["depends_on"]["migrate"] == {"condition": "service_completed_successfully"}


def test_only_mail_is_open_to_other_machines():
    ports = [(name, port) for name, each in SERVICES.items() for port in each.get("ports", [])]

    assert [name for name, port in ports if not port.startswith("127.0.0.1:")] == ["smtp"]


def test_backfills_have_a_worker_to_themselves():
    queues = [each["command"][-1] for each in OWN.values() if each["command"][1] == "worker"]

    assert sorted(queues) == ["backfills", "runs,dry_runs,clock"]


def test_the_image_is_built_from_the_wheels_packages_and_drops_root():
    project = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    let_in = {line[1:] for line in lines_of(".dockerignore") if line.startswith("!")}

    assert let_in == {*packages, "LICENSE", "README.md", "pyproject.toml", "requirements.txt"}
    assert [line for line in lines_of("Dockerfile") if line.startswith("USER")] == ["USER 10001"]
