import pytest

from files.models import Removal
from files.store import blobs
from files.store.blobs import fault_of
from tests.support.web_server import web_server

DATA = b"Fund,NAV"
HASH = blobs.sha256_of(DATA)

pytestmark = pytest.mark.django_db


def test_a_file_that_cannot_be_read_is_a_finding_and_ends_no_check(file_store):
    (file_store / blobs.name_of(HASH)).mkdir(parents=True)

    assert fault_of(HASH) == "unreadable"


def test_a_store_that_cannot_be_read_is_no_fault_of_the_file(file_store):
    file_store.mkdir(exist_ok=True)
    (file_store / HASH[:2]).touch()

    with pytest.raises(blobs.StorageDown):
        fault_of(HASH)


@pytest.fixture
def azure(settings):
    with web_server() as server:
        address = f"BlobEndpoint={server.url}/account;AccountName=account;AccountKey=ZHVtbXk="
        options = {"connection_string": address, "azure_container": "mail"}
        store = {"BACKEND": "storages.backends.azure_storage.AzureStorage", "OPTIONS": options}
        settings.STORAGES = {**settings.STORAGES, "default": store}
        yield server


def test_on_azure_a_missing_name_is_missing_and_bytes_saved_anew_are_found(azure):
    assert fault_of(HASH) == "missing"

    Removal.objects.create(sha256=HASH, generation=1)
    headers = {"Content-Range": "bytes 0-7/8", "x-ms-blob-type": "BlockBlob"}
    azure.pages[f"/account/mail/{blobs.name_of(HASH, 1)}"] = (206, headers, DATA)

    assert (blobs.read(HASH), fault_of(HASH)) == (DATA, None)


def test_on_azure_what_is_stored_is_listed(azure):
    name = blobs.name_of("0" * 64, 2)
    blob = f"<Name>{name}</Name><Properties><BlobType>BlockBlob</BlobType></Properties>"
    body = f"<EnumerationResults><Blobs><Blob>{blob}</Blob></Blobs></EnumerationResults>".encode()
    azure.pages["/account/mail"] = (200, {"Content-Type": "application/xml"}, body)

    assert next(blobs.stored_names()) == ("0" * 64, 2)
