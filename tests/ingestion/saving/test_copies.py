"""One email is one email, however and whenever its copies come."""

from datetime import timedelta

import pytest
from django.db import IntegrityError, connection, transaction
from django.test.utils import CaptureQueriesContext

from core.models import Event, User
from files.models import File
from formats.mime import digest
from ingestion.explorer.search import search
from ingestion.models import Outcome
from ingestion.saving.later_files import retry_locked
from records import identity
from records.models import DataObject, DeletedEmail, SavedEmail
from tests.support.actors import SYSTEM, acting
from tests.support.api_client import api_client
from tests.support.containers import add_password, zipped
from tests.support.copies import relayed, rename_login
from tests.support.mail import make_email
from tests.support.saving import MONDAY, connect_imap, records, save_emails
from upkeep.deletion import delete_email
from vaults.connections import move
from vaults.models import Vault
from vaults.vaults import personal_vault

FILES = {"nav.csv": b"Fund,NAV\nA,1\n"}
ID = "<1@fabrikam.example>"


def identities(data_object):
    files = File.objects.filter(attachment__email__object__name=data_object)
    return dict(files.values_list("name", "identity"))


def fingerprints():
    return set(SavedEmail.objects.values_list("fingerprint", flat=True))


@pytest.fixture
def fix_the_parser(monkeypatch):
    combine = digest.combine
    return lambda: monkeypatch.setattr(digest, "combine", lambda s, h: combine(f"{s}!", h))


def test_copies_in_one_run_make_one_record_of_the_first(inbox):
    raw = make_email(attachments=FILES)
    inbox.receive(raw=raw, at=MONDAY)
    inbox.receive(raw=relayed(raw), at=MONDAY + timedelta(seconds=1))

    dry, real = save_emails(dry_run=True), save_emails()

    assert (dry.saved, dry.already_saved) == (real.saved, real.already_saved) == (1, 1)
    record = SavedEmail.objects.get()
    assert (record.received, record.dated) == (MONDAY, MONDAY)
    outcomes = Outcome.objects.order_by("provider_id").values_list("email", "is_copy")
    assert list(outcomes) == [(record.pk, False), (record.pk, True)]
    assert Event.objects.filter(kind="file.received").count() == 1


def test_a_copy_is_not_left_behind_by_the_cap(inbox):
    inbox.receive(raw=(raw := make_email()))
    save_emails()
    inbox.receive(raw=relayed(raw))
    inbox.receive("New")

    after = save_emails(max_emails=1)

    assert (after.subjects, after.already_saved, after.more) == (["New"], 2, False)


def test_a_server_may_rewrite_names_the_time_zone_and_line_ends(inbox):
    inbox.receive(message_id=ID, to="Ops <ops@fund.example>, mo@fund.example")
    zone = {"Date": "Mon, 2 Mar 2026 07:00:00 +0100"}
    raw = make_email(message_id=ID, to="Mo <MO@fund.example>, ops@fund.example", headers=zone)
    inbox.receive(raw=raw.replace(b"\r\n", b"\n"))

    assert save_emails().saved == 1


@pytest.mark.parametrize(
    "change",
    [
        {"headers": {"Date": "Tue, 03 Mar 2026 06:00:00 +0000"}},
        {"headers": {"Resent-Date": "Tue, 03 Mar 2026 06:00:00 +0000"}},
        {"to": "mo@fund.example"},
        {"subject": "Other"},
        {"attachments": {"other.csv": FILES["nav.csv"]}},
    ],
    ids=str,
)
def test_a_reused_message_id_hides_no_email(inbox, change):
    usual = {"message_id": ID, "attachments": FILES, "at": MONDAY}
    inbox.receive(**usual)
    save_emails()
    inbox.receive(**usual | change)

    assert (save_emails().saved, len(fingerprints())) == (1, 2)


def test_without_an_id_or_a_date_arrival_tells_emails_apart(inbox):
    for _ in range(2):
        inbox.receive(message_id=None, headers={"Date": None})
        assert save_emails().saved == 1


def test_the_database_refuses_a_second_record(inbox):
    inbox.receive()
    save_emails()
    second = SavedEmail.objects.get()
    second.pk, second.key = None, "another arrival"

    with pytest.raises(IntegrityError), transaction.atomic():
        second.save()


def test_saving_anew_keeps_the_key_whichever_copy_is_read(inbox):
    first = inbox.receive(raw=(raw := make_email(attachments=FILES)))
    save_emails()
    (before,) = records()
    inbox.account.expunge(first)
    inbox.receive(raw=relayed(raw))

    assert save_emails(skip_already_saved=False).saved == 1

    assert [each["key"] for each in records()] == [before["key"]]
    assert Event.objects.filter(kind="file.received").count() == 1


class TestTwoMailboxes:
    @pytest.fixture(autouse=True)
    def _both_have_it(self, inbox, dovecot):
        inbox.receive(raw=(raw := make_email(attachments=FILES)))
        other = dovecot.new_account()
        other.deliver(relayed(raw), MONDAY)
        self.other = connect_imap(other, "other")

    def test_each_has_a_record_and_they_are_one_email(self):
        ours, theirs = save_emails(), save_emails("other")

        assert (ours.saved, theirs.saved, len(fingerprints())) == (1, 1, 1)
        assert identities(ours.data_object) == identities(theirs.data_object)

    def test_one_data_object_holds_it_once_and_a_token_for_either_sees_it(self):
        save_emails(data_object="Mail")

        assert save_emails("other", data_object="Mail").already_saved == 1
        reader = api_client("read", mailboxes=["other"])
        assert reader.get(f"emails/{SavedEmail.objects.get().pk}/").status_code == 200

    def test_a_copy_in_a_closed_vault_does_not_count(self, editor):
        move(self.other, personal_vault(editor), SYSTEM, confirmed=True)
        save_emails("other", data_object="Mail", user=editor)

        assert (save_emails(data_object="Mail").saved, len(fingerprints())) == (1, 1)


def test_a_file_is_the_same_in_each_data_object_however_it_got_there(inbox):
    packs = {"pack.zip": zipped({"a.csv": b"1"}), "shut.zip": zipped({"b.csv": b"1"}, "secret")}
    inbox.receive(attachments=packs | {"c.csv": b"1", "d.csv": b"1"})
    save_emails(data_object="One", file_name="d.csv")
    save_emails(data_object="Two")
    add_password("secret")
    retry_locked()
    save_emails(data_object="One")

    assert identities("One") == identities("Two")
    assert len(set(identities("One").values())) == 6


def test_a_parser_fix_makes_no_email_or_file_new(inbox, fix_the_parser):
    inbox.receive(raw=(raw := make_email(attachments=FILES)))
    save_emails(data_object="One")
    File.objects.update(identity="as it was released")
    fix_the_parser()
    inbox.receive(raw=relayed(raw))

    assert save_emails(data_object="One").saved == 0
    assert save_emails(data_object="Two").saved == len(fingerprints()) == 1
    assert identities("Two") == {"nav.csv": "as it was released"}


def test_a_sender_who_reuses_its_headers_costs_a_bounded_number_of_readings(inbox, monkeypatch):
    for number in range(60):
        inbox.receive(body=str(number), message_id=ID)
    assert save_emails(all=True).saved == 60
    inbox.receive(body="new", message_id=ID)
    inbox.receive(raw=relayed(make_email(body="0", message_id=ID)))
    read, parse = [], identity.parse
    monkeypatch.setattr(identity, "parse", lambda raw: read.append(raw) or parse(raw))

    assert save_emails().saved == 1
    assert len(read) == identity.MOST_WITH_A_HEADER_KEY


def test_copies_cost_no_query_each(inbox):
    def queries_for(count):
        for _ in range(count):
            inbox.receive(raw=(raw := make_email(attachments=FILES)))
            inbox.receive(raw=relayed(raw))
        save_emails(all=True, data_object="One")
        with CaptureQueriesContext(connection) as queries:
            assert save_emails(all=True, data_object="Two").saved == count
        return len(queries)

    queries_for(1)
    assert queries_for(2) == queries_for(8)


@pytest.mark.parametrize("released", [False, True])
def test_a_copy_of_a_deleted_email_stays_deleted(inbox, released):
    inbox.receive(raw=(raw := make_email(message_id=None)))
    save_emails()
    delete_email(SavedEmail.objects.get(), SYSTEM)
    if released:
        DeletedEmail.objects.update(fingerprint="")
    inbox.receive(raw=raw if released else relayed(raw))

    assert (save_emails().deleted, records()) == (2, [])


def test_after_a_renamed_login_only_new_mail_is_saved(inbox, dovecot):
    inbox.receive("Old")
    first = save_emails()
    rename_login(inbox, dovecot)
    inbox.receive("New")

    dry, real = save_emails(dry_run=True), save_emails()

    assert (dry.subjects, real.subjects, real.already_saved) == (["New"], ["New"], 1)
    assert DataObject.objects.get().name == first.data_object


@pytest.mark.parametrize("data_object", ["", "Mail"])
class TestAMovedConnection:
    @pytest.fixture(autouse=True)
    def _moved(self, inbox, data_object):
        old, self.new = (Vault.objects.create(name=name, limited=True) for name in ("A", "B"))
        move(inbox.connection, old, SYSTEM)
        inbox.receive("Deleted")
        inbox.receive("Old", attachments=FILES)
        save_emails(data_object=data_object, save_attachments=False)
        delete_email(SavedEmail.objects.get(subject="Deleted"), SYSTEM)
        move(inbox.connection, self.new, SYSTEM)
        inbox.receive("New")
        self.member = User.objects.create_user("bob", role="editor")
        self.new.members.add(self.member)

    def test_only_new_mail_is_saved_and_old_mail_stays_where_it_was(self, data_object):
        dry = save_emails(data_object=data_object, dry_run=True)
        real = save_emails(data_object=data_object)

        assert (dry.subjects, real.subjects, real.already_saved) == (["New"], ["New"], 1)
        vaults = SavedEmail.objects.values_list("subject", "object__vault__name")
        assert dict(vaults) == {"Old": "A", "New": "B"}
        assert File.objects.get().vault.name == "A"

    def test_old_mail_is_neither_shown_to_nor_saved_again_for_an_outsider(self, data_object):
        save_emails(data_object=data_object)

        found = search(acting(self.member), "ops").messages

        assert [each.envelope.subject for each in found] == ["New"]
        again = save_emails(data_object=data_object, user=self.member, subject_contains="Old")
        assert (again.subjects, again.already_saved) == ([], 1)
