"""Other tests prove things by what these tools do not see, so the tools must be able to see."""

import imaplib
import poplib
import socket
from datetime import UTC, datetime
from email import message_from_bytes, policy
from ssl import SSLCertVerificationError
from unittest.mock import Mock

import pytest
from imapclient import IMAPClient
from imapclient.exceptions import LoginError

from tests.support.mail import make_email
from tests.support.network_guard import LeftLoopback, NetworkGuard


def open_inbox(account, port):
    imap = IMAPClient(account.host, port, ssl=False, timeout=30)
    imap.login(account.user, account.password)
    imap.select_folder("INBOX", readonly=True)
    return imap


def test_a_snapshot_shows_messages_read_moved_and_expunged(imap_account):
    monday = datetime(2026, 3, 2, 6, tzinfo=UTC)
    read, moved, expunged = (imap_account.deliver(make_email(), monday) for _ in range(3))
    before = imap_account.snapshot()
    assert imap_account.snapshot() == before

    imap_account.mark_read(read)
    imap_account.move(moved, "Fonds/Européen")
    imap_account.mark_read(moved)
    imap_account.expunge(expunged)

    first, second, _ = before["INBOX"]
    assert (first.flags, first.received) == (set(), monday)
    assert imap_account.snapshot() == {
        "INBOX": [first._replace(flags={r"\Seen"})],
        "Fonds/Européen": [second._replace(uid=1, flags={r"\Seen"})],
    }


@pytest.mark.parametrize("folder", ["INBOX", "NAV/Daily"])
def test_a_uidvalidity_reset_gives_old_uids_to_other_messages(imap_account, folder):
    def state():
        with imap_account.client() as imap:
            validity = imap.select_folder(folder, readonly=True)[b"UIDVALIDITY"]
        return validity, {each.uid: each.sha256 for each in imap_account.snapshot()[folder]}

    delivered = [imap_account.deliver(make_email(), folder=folder) for _ in range(4)]
    imap_account.expunge(delivered[2])
    old_validity, old = state()

    imap_account.reset_uidvalidity(folder)

    new_validity, new = state()
    assert new_validity != old_validity
    assert new == {1: old[4], 2: old[1], 3: old[2]}


def test_a_reassigned_token_is_refused(imap_account, certificates):
    def sign_in(token):
        context = certificates.client_context()
        with IMAPClient(imap_account.host, imap_account.imaps_port, ssl_context=context) as imap:
            imap.oauth2_login(imap_account.user, token)

    old, imap_account.token = imap_account.token, "renewed"

    sign_in("renewed")
    with pytest.raises(LoginError):
        sign_in(old)


def test_a_separate_server_can_have_a_certificate_for_another_name(start_dovecot, certificates):
    server = start_dovecot(certificate=certificates.wrong_name)

    with pytest.raises(SSLCertVerificationError, match="mismatch"):
        poplib.POP3_SSL(server.host, server.pop3s_port, context=certificates.client_context())


def test_the_proxy_counts_requests_for_content_only(imap_account, start_proxy):
    imap_account.deliver(make_email())
    proxy = start_proxy(imap_account.imap_port)

    with open_inbox(imap_account, proxy.port) as imap:
        imap.fetch([1], ["RFC822.SIZE", "BODYSTRUCTURE", "BODY.PEEK[HEADER.FIELDS (FROM)]"])
        assert proxy.body_fetches == []
        for item in ("BODY.PEEK[]", "RFC822", "BODY.PEEK[1]"):
            imap.fetch([1], [item])

    assert len(proxy.body_fetches) == 3


def test_the_proxy_rewrites_stalls_and_resumes(imap_account, start_proxy):
    proxy = start_proxy(imap_account.imap_port, rewrite=bytes.lower, stall_after=4)

    with socket.create_connection((proxy.host, proxy.port), timeout=30) as client:
        assert proxy.stalled.wait(30)
        assert client.recv(100) == b"* ok"
        proxy.resume()
        assert client.recv(100).startswith(b" [capability")


def test_the_proxy_drops_a_connection_in_mid_message(imap_account, start_proxy):
    imap_account.deliver(make_email(attachments={"nav.pdf": bytes(100_000)}))
    imap = open_inbox(imap_account, start_proxy(imap_account.imap_port, drop_after=50_000).port)

    with pytest.raises(imaplib.IMAP4.abort):
        imap.fetch([1], ["BODY.PEEK[]"])
    imap.shutdown()


def test_a_made_email_holds_its_parts_unchanged():
    raw = make_email(attachments={"né.csv": b"a\nb"}, inline_images={"logo": b"x"}, message_id=None)

    message = message_from_bytes(raw, policy=policy.default)
    *_, html, image, attachment = message.walk()
    assert raw.count(b"\n") == raw.count(b"\r\n")
    assert "Message-ID" not in message
    assert ("cid:logo" in html.get_content(), image["Content-ID"]) == (True, "<logo>")
    assert (attachment.get_filename(), attachment.get_payload(decode=True)) == ("né.csv", b"a\nb")


def test_the_guard_refuses_before_the_real_call_is_made():
    guard, real_call, sock = NetworkGuard(), Mock(), Mock(family=socket.AF_INET)

    with pytest.raises(LeftLoopback):
        guard.guard_lookup(real_call)("mail.example", 993)
    with pytest.raises(LeftLoopback):
        guard.guard_socket_method(real_call)(sock, ("192.0.2.1", 993))

    real_call.assert_not_called()
    assert len(guard.refused) == 2
