"""The fixtures that every test can use. docs/internals/development.md lists them."""

import gc
import os
import shutil
import uuid
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import hypothesis
import pytest
from django.conf import settings as django_settings
from django.core.files.storage import storages
from django.db.models.signals import post_migrate

from common import fork_server
from tests.support import migrated
from tests.support.certificates import Certificates
from tests.support.dovecot import Dovecot
from tests.support.environment import SCRATCH
from tests.support.installation import Installation
from tests.support.network_guard import NetworkGuard
from tests.support.plugin import apps as plugin
from tests.support.processes import HOST, MissingProgram
from tests.support.proxy import Proxy
from tests.support.session import STACK
from tests.support.smtp_server import smtp_server, start_smtp  # noqa: F401
from tests.support.warm import WarmParents

pytest.register_assert_rewrite("tests.providers.contract")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# A browser, the marker probes, `spark` as a process, and servers for outside databases.
SLOW_FIXTURES = {"page", "_marked_world", "spark", "unused_spark", "postgres", "mariadb"}
# Of the query sandbox, the readers' processes, and what gpg, openssl and 7z make.
SLOW_PLACES = (
    "tests/tables/query/",
    "tests/files/test_apart.py",
    "tests/formats/containers/test_archives.py",
    "tests/formats/containers/test_encrypted.py",
    "tests/ingestion/saving/test_encrypted_mail.py",
)


def _fail_a_skip_in_ci(report):
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI runs every test, but this one did not run. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))


def pytest_collection_finish():
    gc.freeze()  # What is imported stays, so the collector need not walk it again and again.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Slow are the tests of whole installations, and those that the two lists above name."""
    of_processes = ("tests/e2e/", "tests/deployment/", "tests/upkeep/backup/", "tests/records/")
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        # These two parameters name a database's fixture.
        needs = {*item.fixturenames, *(str(params.get(name)) for name in ("books", "system"))}
        installation = item.nodeid.startswith(of_processes) and "tmp_path_factory" in needs
        if installation or needs & SLOW_FIXTURES or item.nodeid.startswith(SLOW_PLACES):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def network_guard():
    guard = NetworkGuard()
    with guard.installed():
        yield guard
    assert not guard.refused, "The test tried to leave loopback."


@pytest.fixture(scope="session")
def _stores():
    with TemporaryDirectory("-files", dir=SCRATCH) as path:
        yield Path(path)


@pytest.fixture(autouse=True)
def file_store(settings, _stores):
    """The folder of this test's own, empty file store."""
    path = _stores / "files"  # Always the same, since DuckDB connects anew for another.
    path.mkdir(mode=0o700)
    store = {
        "BACKEND": "files.store.folder.DurableFolderStorage",
        "OPTIONS": {"location": str(path)},
    }
    settings.STORAGES = {**settings.STORAGES, "default": store}
    yield path
    with TemporaryDirectory(dir=_stores) as waste, suppress(FileNotFoundError):
        path.rename(Path(waste, "files"))


@pytest.fixture(scope="session", autouse=True)
def _no_public_authorities():
    """No test reaches a server that they sign for, and each TLS context would load them all."""
    # Not by `tmp_path_factory`, which makes some tests count as slow.
    with TemporaryDirectory("-authority") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", Certificates(Path(folder), "Another CA").ca_file)
        yield


@pytest.fixture(scope="session", autouse=True)
def _lasting_fork_server():
    """It would end after each minute without a document, and then import the readers again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fork_server, "IDLE_SECONDS", 3600)
        yield


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@contextmanager
def _dovecot_or_skip(extra_config, certificate):
    with ExitStack() as stack:
        try:
            server = stack.enter_context(Dovecot(extra_config, certificate))
        except MissingProgram as error:
            pytest.skip(str(error))
        yield server


@pytest.fixture(scope="session")
def dovecot(certificates):
    with _dovecot_or_skip("", certificates.server) as server:
        yield server


@pytest.fixture
def imap_account(dovecot):
    return dovecot.new_account()


@pytest.fixture
def start_dovecot(certificates):
    """`start_dovecot("ssl = no").new_account()` gives an account on a separate server."""
    with ExitStack() as stack:
        yield lambda extra_config="", certificate=certificates.server: stack.enter_context(
            _dovecot_or_skip(extra_config, certificate)
        )


@pytest.fixture
def start_proxy():
    """`start_proxy(imap_account.imap_port, drop_after=5000)` gives a running Proxy."""
    with ExitStack() as stack:
        yield lambda port, **options: stack.enter_context(Proxy(port, **options))


@pytest.fixture(scope="session", autouse=True)
def _warm_parents():
    with WarmParents() as parents, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Installation, "popen", parents.popen)
        yield


@contextmanager
def _installation(directory, copy_of=None):
    template_url = copy_of and copy_of.env.get("DATABASE_URL")
    databases = STACK.separate_databases(template_url) if STACK else nullcontext({})
    with databases as settings, Installation(directory, **settings) as installation:
        if copy_of:
            shutil.copytree(copy_of.home, installation.home)
        yield installation


@pytest.fixture(scope="session")
def _migrated_sqlite(pytestconfig, tmp_path_factory, _warm_parents):
    """None on the scaled stack."""
    cache = getattr(pytestconfig, "cache", None)
    folder = cache.mkdir("migrated") if cache else tmp_path_factory.mktemp("migrated")
    return None if STACK else migrated.migrated_database(folder)


@pytest.fixture(scope="session")
def django_db_keepdb(django_db_modify_db_settings, _migrated_sqlite):
    """Django then takes the copy for its own test database, and finds nothing to migrate."""
    if _migrated_sqlite:
        shutil.copy(_migrated_sqlite, django_settings.DATABASES["default"]["TEST"]["NAME"])
    return bool(_migrated_sqlite)


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup):
    """SPARK uses no permission rows, which Django would make anew after each test that commits."""
    post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")


@pytest.fixture(scope="session")
def _migrated_installation(tmp_path_factory, _migrated_sqlite):
    with _installation(tmp_path_factory.mktemp("template")) as template:
        if _migrated_sqlite:
            template.home.mkdir(mode=0o700)
            shutil.copy(_migrated_sqlite, template.home / migrated.NAME)
        template("runs")
        yield template


@pytest.fixture
def spark(_migrated_installation, tmp_path_factory):
    with _installation(tmp_path_factory.mktemp("spark"), _migrated_installation) as installation:
        yield installation


@pytest.fixture
def unused_spark(tmp_path_factory):
    """Like `spark`, but before its first command: no home and no tables."""
    with _installation(tmp_path_factory.mktemp("spark")) as installation:
        yield installation


@pytest.fixture
def inbox(db, imap_account):
    from tests.support.saving import Inbox  # Its models need Django to be set up.

    return Inbox(imap_account)


@pytest.fixture
def editor(client, django_user_model):
    """Ann, who is signed in to `client`."""
    user = django_user_model.objects.create_user("ann", role="editor")
    client.force_login(user)
    return user


@pytest.fixture
def mended():
    """The messages of the plugin's `fail` steps that no longer fail."""
    plugin.CALLS.clear()
    yield plugin.MENDED
    plugin.MENDED.clear()


@pytest.fixture
def page():
    """A browser tab. The test fails on any error in its console."""
    from tests.support.browser import browser_tab

    with ExitStack() as stack:
        try:
            tab = stack.enter_context(browser_tab())
        except MissingProgram as error:
            pytest.skip(str(error))
        yield tab.page
    assert tab.errors == []


@pytest.fixture(params=["folder", "s3"])
def either_store(request, transactional_db, file_store, settings, monkeypatch):
    if request.param == "s3":
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        options = {"bucket_name": uuid.uuid4().hex, "region_name": "us-east-1"}
        options |= {"access_key": "dummy", "secret_key": "dummy"}
        options["endpoint_url"] = request.getfixturevalue("moto_url")
        s3 = {"BACKEND": "storages.backends.s3.S3Storage", "OPTIONS": options}
        settings.STORAGES = {**settings.STORAGES, "default": s3}
        storages["default"].bucket.create()


@pytest.fixture(scope="session")
def moto_url():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer(HOST, 0, verbose=False)
    server.start()
    yield f"http://{HOST}:{server.get_host_and_port()[1]}"
    server.stop()
