import asyncio
import smtplib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db import connections
from django.db.models import F

from files.store import blobs
from ingestion.attention import count_for
from ingestion.mailbox import address
from ingestion.mailbox.delivery import deliver
from ingestion.mailbox.smtp import listen
from ingestion.models import Delivery
from tests.support.actors import SYSTEM
from tests.support.mail import make_email
from tests.support.saving import RunFailed, records, save_emails

pytestmark = pytest.mark.django_db(transaction=True)


def own_address():
    return address.address_of(address.workspace_mailbox())


@contextmanager
def listening():
    loop, pool = asyncio.new_event_loop(), ThreadPoolExecutor(1)
    loop.set_default_executor(pool)
    listener = socket.create_server(("127.0.0.1", 0))
    server = loop.run_until_complete(listen(listener))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        with smtplib.SMTP(*listener.getsockname(), "localhost", timeout=30) as client:
            yield client
    finally:
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0.02), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()
        pool.submit(connections.close_all).result()
        loop.close()


@pytest.fixture
def smtp():
    address.turn_on(SYSTEM)
    with listening() as client:
        yield client


def reply_to(smtp, recipient):
    smtp.ehlo()
    smtp.mail("nav@fabrikam.example")
    return smtp.rcpt(recipient)[0]


def test_the_mailbox_is_off_until_turned_on():
    with listening() as smtp:
        assert reply_to(smtp, "@spark.localhost") >= 500
    with pytest.raises(RunFailed, match="spark mailbox on"):
        save_emails("workspace")


def test_only_the_current_address_is_taken(smtp):
    old = own_address()
    assert reply_to(smtp, old.upper()) == 250
    assert reply_to(smtp, "someone@elsewhere.example") == 550
    assert reply_to(smtp, old.replace("spark.localhost", "elsewhere.example")) == 550

    address.rotate(SYSTEM)
    assert (reply_to(smtp, old), reply_to(smtp, own_address())) == (550, 250)

    address.turn_off(SYSTEM)
    assert reply_to(smtp, own_address()) == 550


def test_rotating_or_turning_off_loses_no_accepted_mail(smtp):
    smtp.sendmail("", [own_address()], make_email("first"))
    save_emails("workspace")
    address.rotate(SYSTEM)
    smtp.sendmail("", [own_address()], make_email("second"))
    address.turn_off(SYSTEM)

    saved = save_emails("workspace")

    assert (saved.subjects, saved.data_object) == (["second"], "Emails - Mailbox")


def test_long_lines_and_8_bit_bytes_are_kept_exactly(smtp):
    raw = b"Subject: long\r\n\r\n.dot\r\n\xe9" + b"x" * 100_000 + b"\r\n"

    smtp.sendmail("", [own_address()], raw)

    assert blobs.read(Delivery.objects.get().blob_id) == raw


def test_dots_in_mail_with_bare_line_feeds_are_not_doubled(smtp):
    raw = b"Subject: rates\n\nrate\n.5\n.\n..\nend\r\n"

    smtp.sendmail("", [own_address()], raw)

    assert blobs.read(Delivery.objects.get().blob_id) == raw


def test_a_redelivery_is_the_same_email(smtp):
    raw = make_email(message_id="<1@x.example>")
    smtp.sendmail("a@x.example", [own_address()], b"Received: by relay 1\r\n" + raw)
    Delivery.objects.update(received=F("received") - timedelta(days=4))
    smtp.sendmail("a@x.example", [own_address()], b"Received: by relay 2\r\n" + raw)
    smtp.sendmail("a@x.example", [own_address()], make_email(message_id="<1@x.example>", body="2"))

    assert save_emails("workspace").saved == 2


@pytest.mark.parametrize("relayed", [b"", b"Received: by relay 2\r\n"], ids=["same", "relayed"])
@pytest.mark.parametrize("signed", [b"", b"DKIM-Signature: v=1\r\n"], ids=["plain", "signed"])
def test_a_redelivery_puts_back_the_bytes_that_were_lost(smtp, file_store, relayed, signed):
    raw = signed + make_email("NAV")
    (file_store / blobs.name_of(deliver(raw, "", "").blob_id)).unlink()
    assert [save_emails("workspace").failed for _ in range(2)] == [1, 1]

    deliver(relayed + raw, "", "")

    assert (save_emails("workspace").subjects, count_for(SYSTEM)) == (["NAV"], 0)
    assert {blobs.read(each.blob_id) for each in Delivery.objects.all()} == {relayed + raw}


def test_a_bare_message_that_comes_each_day_is_not_taken_for_a_redelivery():
    raw = b"Subject: No breaks today\r\n\r\nNone.\r\n"
    assert deliver(raw, "", "") == deliver(raw, "", "")

    Delivery.objects.update(received=F("received") - timedelta(days=1))

    assert deliver(raw, "", "") == deliver(raw, "", "")
    assert Delivery.objects.count() == 2


def test_when_storage_is_down_the_sender_is_told_to_try_later(smtp, file_store):
    (file_store / "staging").write_text("not a folder")

    with pytest.raises(smtplib.SMTPDataError) as refusal:
        smtp.sendmail("", [own_address()], make_email())

    assert (refusal.value.smtp_code, Delivery.objects.count()) == (451, 0)


def test_a_message_over_50_mb_is_refused_before_it_is_sent(smtp):
    smtp.ehlo()

    assert smtp.mail("a@x.example", [f"SIZE={50 * 2**20 + 1}"])[0] == 552


def test_starttls_is_offered_when_there_is_a_certificate(settings, certificates):
    address.turn_on(SYSTEM)
    settings.SMTP_CERTIFICATE = certificates.server.cert_file
    settings.SMTP_KEY = certificates.server.key_file
    with listening() as smtp:
        smtp.starttls(context=certificates.client_context())
        smtp.sendmail("", [own_address()], make_email())

    assert Delivery.objects.count() == 1


def test_a_delivery_that_commits_after_a_later_one_is_still_found():
    address.turn_on(SYSTEM)
    late = deliver(make_email("late"), "", "")
    deliver(make_email("early"), "", "")
    Delivery.objects.filter(pk=late.pk).delete()
    save_emails("workspace")
    late.save(force_insert=True)

    assert save_emails("workspace").subjects == ["late"]
    assert {record["connector"] for record in records()} == {"Mailbox"}


def test_the_mailbox_has_no_folders():
    address.turn_on(SYSTEM)

    with pytest.raises(RunFailed, match="has no folders"):
        save_emails("workspace", folder="NAV")
