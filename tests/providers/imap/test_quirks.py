"""What other servers than Dovecot are reported to do."""

import re
import ssl
from datetime import timedelta

import pytest
from django.utils import timezone

from common.deadline import Deadline
from common.errors import SparkError
from ingestion.models import Outage, Outcome
from monitoring.health.alarms import alarms_for
from providers.mail_server import tls_context
from tests.support import workflows
from tests.support.actors import SYSTEM
from tests.support.imap_quirks import QuirkyImap
from tests.support.saving import RunFailed, connect_imap, save_emails
from tests.tables.mail import SAVE
from vaults.connections import check
from vaults.models import Connection
from workflows.models import Handling, Schedule, Workflow

THROTTLED = b"%b Request is throttled. Suggested Backoff Time: %d milliseconds"


@pytest.fixture
def server(inbox):
    for number in range(1, 8):
        inbox.receive(f"NAV {number}")
    with QuirkyImap(inbox.account.imap_port) as server:
        yield inbox.through(server)


def alarms():
    return [each.title for each in alarms_for(SYSTEM) if each.connection]


@pytest.mark.parametrize("only_unread", [False, True])
def test_a_search_that_is_cut_short_hides_no_mail(server, only_unread):
    server.answer_searches_in_part(3)

    assert (save_emails(only_unread=only_unread).saved, alarms()) == (7, [])


@pytest.mark.parametrize("removed", [0, 2])
def test_more_new_mail_than_one_search_shows_is_all_found(server, inbox, removed):
    server.answer_searches_in_part(3)
    old = [inbox.receive(f"Old {number}") for number in range(removed)]
    save_emails()
    for each in old:
        inbox.account.expunge(each)
    for number in range(5):
        inbox.receive(f"Late {number}")

    assert save_emails().saved == 5


@pytest.mark.parametrize("answer", [b"OK Done", b"BAD Parse error"])
def test_a_server_that_searches_only_by_uid_is_read_whole(server, answer):
    server.refuse = lambda command: answer if re.match(rb"UID SEARCH \d", command) else None

    assert save_emails(only_unread=True).saved == 7
    assert save_emails().already_saved == 7
    assert "NAV 7" in check(Connection.objects.get())[1]


def fewer_found(command, line):
    return re.sub(rb"^\* SEARCH( [12]\b)+", b"* SEARCH", line)


def limited_mode(command, line):
    """As Yahoo shows only the latest of a large folder, and counts them all only in STATUS."""
    return line.replace(b"IMAP4rev1", b"IMAP4rev1 MESSAGELIMIT=5").replace(
        b"MESSAGES 7", b"MESSAGES 9"
    )


@pytest.mark.parametrize(("quirk", "saved"), [(fewer_found, 5), (limited_mode, 7)])
def test_mail_that_a_server_counts_but_will_not_list_raises_an_alarm(server, quirk, saved):
    server.alter = quirk

    first, second = save_emails(), save_emails()

    assert first.saved == saved
    assert all("counts 2 more emails in INBOX" in " ".join(run.notes) for run in (first, second))
    assert alarms() == ["ops lists only part of INBOX"]
    server.alter = lambda command, line: line
    assert (save_emails().saved, alarms()) == (7 - saved, [])


def test_hidden_mail_is_found_when_as_many_others_have_been_moved_out(server, inbox):
    moved = [inbox.receive(f"Moved {number}") for number in range(2)]
    server.alter = fewer_found
    assert save_emails().saved == 7
    for each in moved:
        inbox.account.expunge(each)
    server.alter = lambda command, line: line

    assert sorted(save_emails().subjects) == ["NAV 1", "NAV 2"]


def test_a_short_listing_does_not_count_as_the_last_successful_run(server):
    server.alter = fewer_found

    run = workflows.run(f"{{name: Save, steps: [{SAVE}]}}")

    assert run.steps.get(action="save_emails").result["headline"].endswith("2 not listed.")
    assert Workflow.objects.get().last_success_at is None
    server.alter = lambda command, line: line
    workflows.run(f"{{name: Save, steps: [{SAVE}]}}")
    assert Workflow.objects.get().last_success_at


def test_triggers_that_share_a_mailbox_get_the_mail_that_it_had_hidden(inbox):
    def poll():
        for _ in range(2):  # The mailbox's check, and the polls that it asks for.
            Schedule.objects.update(due_at=timezone.now())
            workflows.settle()
        return Handling.objects.count()

    with QuirkyImap(inbox.account.imap_port) as server:
        inbox.through(server).alter = fewer_found
        for name in "AB":
            trigger = "{type: email_received, mailbox: ops}"
            step = "{action: log, with: {message: Came}}"
            workflows.activate(f"{{name: {name}, trigger: {trigger}, steps: [{step}]}}")
        for number in range(3):
            inbox.receive(f"NAV {number}", at=timezone.now())
        assert poll() == 2
        server.alter = lambda command, line: line

        assert poll() == 6


@pytest.mark.parametrize("status", [b"NO", b"BAD"])
@pytest.mark.parametrize("during", [b"BODY.PEEK[]", b"INTERNALDATE", b"SEARCH", b"EXAMINE"])
def test_a_short_throttling_is_waited_out(server, monkeypatch, status, during):
    waits, refusals = [], [THROTTLED % (status, 2500)]
    monkeypatch.setattr(Deadline, "sleep", lambda self, seconds: waits.append(seconds))
    server.refuse = lambda command: refusals.pop() if refusals and during in command else None

    saved = save_emails()

    assert (saved.saved, saved.failed, waits) == (7, 0, [2.5])


@pytest.mark.parametrize("during", [b"BODY.PEEK[]", b"LOGIN"])
def test_a_long_throttling_fails_no_email_and_keeps_spark_away(server, during):
    server.refuse = lambda command: THROTTLED % (b"BAD", 900_000) if during in command else None

    with pytest.raises(RunFailed, match="is limiting this mailbox"):
        save_emails()

    assert sum(during in command for command in server.commands) == 1
    assert not Outcome.objects.exists()
    assert Connection.objects.get().state == "failing"
    assert Outage.objects.get().retry_at > timezone.now() + timedelta(minutes=14)


@pytest.mark.parametrize("uid", [3, 7])
def test_a_message_that_is_refused_for_good_stops_no_other(server, uid):
    def refuse(command):
        asked = re.match(rb"UID FETCH (\S+)", command)
        if asked and b"%d" % uid in asked[1].split(b","):
            return b"NO [UNAVAILABLE] UID FETCH Server error while fetching messages"
        return None

    server.refuse = refuse
    first = save_emails()
    assert (first.saved, first.failed) == (6, 1)
    assert check(Connection.objects.get())

    server.refuse = lambda command: None
    assert save_emails().subjects == [f"NAV {uid}"]
    assert save_emails().already_saved == 7


def test_a_server_that_describes_no_message_fails_the_run(server, monkeypatch):
    monkeypatch.setattr("providers.imap.source.MOST_UNDESCRIBED", 3)
    server.refuse = lambda command: b"NO Server error" if b"FETCH" in command else None

    with pytest.raises(RunFailed, match="incomplete listing"):
        save_emails()


@pytest.mark.parametrize(
    "refusal",
    [
        b"NO [ALERT] Too many simultaneous connections. (Failure)",
        b"NO [OVERQUOTA] Account exceeded command or bandwidth limits.",
        b"NO Server Unavailable. 15",
    ],
)
def test_a_busy_server_is_not_taken_for_a_wrong_password(server, refusal):
    server.refuse = lambda command: refusal if command.startswith(b"LOGIN") else None

    with pytest.raises(RunFailed) as failure:
        save_emails()

    assert "password" not in str(failure.value)
    assert Connection.objects.get().state == "failing"


def test_a_folder_name_with_a_bare_tab_spoils_no_other(server, inbox):
    inbox.receive("Filed", folder="Fund\tA")
    server.alter = lambda command, line: re.sub(rb'"?Fund&AAk-A"?', b"Fund\tA", line)

    assert save_emails().saved == 7
    assert save_emails(folder="Fund\tA").subjects == ["Filed"]


def test_a_private_ca_is_not_held_to_the_strict_rules_of_newer_pythons(monkeypatch):
    usual = ssl.create_default_context

    def as_in_3_13(**options):
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_3_13)
    context = tls_context("")

    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)


@pytest.mark.parametrize(
    ("kind", "other", "usual"),
    [("imap", "POP3", 143), ("imap", "SMTP", 143), ("pop3", "IMAP", 110), ("pop3", "SMTP", 110)],
)
def test_the_port_of_another_protocol_is_named_as_that(inbox, smtp_server, kind, other, usual):
    account = inbox.account
    ports = {"IMAP": account.imap_port, "POP3": account.pop3_port, "SMTP": smtp_server.port}
    connection = connect_imap(account, port=ports[other])
    connection.kind = kind

    with pytest.raises(SparkError, match=f"speaks {other}, not {kind.upper()}.* is {usual}"):
        check(connection)
