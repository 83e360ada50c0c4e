"""Bytes that a disk or a person has changed in the store never pass for what was sent."""

import pytest

from files.models import File
from files.store import blobs
from ingestion.mailbox.address import turn_on
from ingestion.mailbox.delivery import deliver
from ingestion.models import Outcome
from records.models import SavedEmail
from tests.support.actors import SYSTEM
from tests.support.mail import make_email
from tests.support.saving import save_emails
from tests.tables.mail import load_mail, set_aside

pytestmark = pytest.mark.django_db
NAV = b"Fund,NAV\nAlpha,101.5\n"


@pytest.fixture
def saved(inbox, file_store):
    inbox.receive("NAV of 101.5", attachments={"nav.csv": NAV})
    save_emails()
    return lambda sha256: file_store / blobs.name_of(sha256)


def alter(path):
    path.write_bytes(path.read_bytes().replace(b"101.5", b"901.5"))


def test_a_delivery_that_was_altered_before_it_was_saved_fails(file_store):
    turn_on(SYSTEM)
    delivery = deliver(make_email("NAV of 101.5"), "jo@fabrikam.example", "in@spark.example")
    alter(file_store / blobs.name_of(delivery.blob_id))

    save_emails("workspace")

    assert not SavedEmail.objects.exists()
    assert "has been altered" in Outcome.objects.get(fate="failed").reason


def test_an_altered_file_loads_no_row(saved):
    alter(saved(File.objects.get().blob_id))

    run = load_mail()

    assert (run.status, len(set_aside(run))) == ("failed", 1)
    assert "has been altered" in run.error


def test_a_file_that_was_cut_short_is_mended_when_it_comes_again(saved, inbox):
    saved(sha256 := File.objects.get().blob_id).write_bytes(NAV[:-3])
    inbox.receive("Again", attachments={"nav.csv": NAV})

    save_emails()

    assert saved(sha256).read_bytes() == NAV
