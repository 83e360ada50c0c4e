import re
from datetime import timedelta

import pytest

from common.deadline import OutOfTime
from common.errors import InvalidInput, SparkError
from core.models import User
from ingestion.explorer.messages import NoSuchMailbox, mailboxes_of, open_message
from ingestion.explorer.search import search
from ingestion.mailbox.address import turn_on
from ingestion.mailbox.delivery import deliver
from ingestion.saving.filters import MailFilter
from tests.providers.contract import add, subjects_in
from tests.providers.pop3.test_source import Box
from tests.support.actors import SYSTEM, acting
from tests.support.mail import make_email
from tests.support.microsoft.fixtures import microsoft, outlook, stand_in  # noqa: F401
from tests.support.saving import MONDAY, connect_imap, save_emails
from vaults import connections
from vaults.vaults import personal_vault, save_shared_vault


def test_old_mail_that_was_filed_late_stands_by_its_arrival(inbox, monkeypatch):
    monkeypatch.setattr("providers.imap.source.UIDS_A_COMMAND", 2)
    for day in (5, 4, 1, 3, 2):
        inbox.receive(str(day), at=MONDAY + timedelta(days=day))

    assert subjects_in(search(SYSTEM, "ops", limit=2)) == ["5", "4"]


def test_a_page_asks_only_about_the_top_of_the_folder(inbox, start_proxy, monkeypatch):
    monkeypatch.setattr("providers.imap.source.UIDS_A_COMMAND", 5)
    proxy = inbox.through(start_proxy(inbox.account.imap_port))
    for number in range(1, 21):
        inbox.receive(str(number))

    assert subjects_in(search(SYSTEM, "ops", limit=2)) == ["20", "19"]
    asked = b",".join(re.findall(rb"FETCH (\S+)", proxy.sent)).split(b",")
    assert (min(map(int, asked)), proxy.body_fetches) == (16, [])


def test_the_next_page_is_right_after_mail_has_come_or_gone(inbox):
    mail = {number: inbox.receive(str(number)) for number in range(5)}
    after = search(SYSTEM, "ops", limit=2).after

    newest = inbox.receive("new")
    assert subjects_in(search(SYSTEM, "ops", after=after)) == ["2", "1", "0"]
    for message in (newest, mail[3]):
        inbox.account.expunge(message)
    assert subjects_in(search(SYSTEM, "ops", after=after)) == ["2", "1", "0"]


@pytest.mark.parametrize(("gone", "left"), [((5, 4, 3), "210"), ((5, 4, 3, 2), "10")])
def test_moving_a_page_of_mail_away_skips_none_of_the_rest(inbox, gone, left):
    mail = {number: inbox.receive(str(number)) for number in range(6)}
    after = search(SYSTEM, "ops", limit=3).after

    for number in gone:
        inbox.account.expunge(mail[number])

    assert subjects_in(search(SYSTEM, "ops", after=after)) == list(left)


def test_a_flood_of_new_mail_repeats_no_page(inbox, monkeypatch):
    monkeypatch.setattr("ingestion.explorer.search.DRIFT", 1)
    for subject in "abc":
        inbox.receive(subject)
    after = search(SYSTEM, "ops", limit=2).after

    for subject in "def":
        inbox.receive(subject)

    assert subjects_in(search(SYSTEM, "ops", after=after)) == ["a"]


def test_a_long_search_pauses_and_goes_on(inbox, monkeypatch):
    monkeypatch.setattr("ingestion.explorer.search.SEARCH_SECONDS", 0)
    for subject in ("wanted", "b", "c"):
        inbox.receive(subject)
    wanted = MailFilter(subject_contains="wanted")

    first = search(SYSTEM, "ops", "", wanted, limit=2)

    assert (first.messages, first.examined, first.out_of_time) == ([], 2, True)
    assert subjects_in(search(SYSTEM, "ops", "", wanted, after=first.after)) == ["wanted"]


def test_a_silent_server_meets_the_time_limit(inbox, start_proxy, monkeypatch):
    monkeypatch.setattr("ingestion.explorer.messages.TIME_LIMIT", 0.3)
    inbox.through(start_proxy(inbox.account.imap_port, stall_after=0))

    with pytest.raises(OutOfTime):
        search(SYSTEM, "ops")


@pytest.mark.parametrize("wrong", [{"limit": 0}, {"limit": 101}, {"after": "-1:x"}])
def test_a_wrong_page_is_refused(db, wrong):
    with pytest.raises(InvalidInput):
        search(SYSTEM, "ops", **wrong)


def test_pop3_is_explored_with_top_alone(db, imap_account, start_proxy):
    box = Box(imap_account, start_proxy)
    add(box, "NAV", body="final")

    (message,) = search(SYSTEM, "ops", "", MailFilter(body_contains="final")).messages
    assert b"final" in open_message(SYSTEM, "ops", "", message.ref.id).content.raw
    assert not re.search(b"RETR|DELE", box.proxy.sent)


def test_a_corrupt_item_does_not_hide_a_microsoft_folder(outlook):  # noqa: F811
    messages = [add(outlook, str(number), number) for number in range(3)]
    messages[1].corrupt = True

    found = search(SYSTEM, "ops").messages

    assert [each.envelope.subject for each in found if each.envelope] == ["2", "0"]
    assert ["cannot list" in each.problem for each in found if each.problem] == [True]


def test_the_workspaces_mailbox_is_explored_too(db, monkeypatch):
    monkeypatch.setattr("ingestion.sources.workspace.WorkspaceSource.page", 2)
    assert mailboxes_of(SYSTEM) == []
    turn_on(SYSTEM)
    for subject in "abc":
        deliver(make_email(subject), "", "")

    found = search(SYSTEM, "workspace")

    assert subjects_in(found) == ["c", "b", "a"]
    assert (
        b"Subject: a" in open_message(SYSTEM, "workspace", "", found.messages[2].ref.id).content.raw
    )


def test_a_personal_mailbox_is_its_owners_alone_and_viewers_explore_nothing(inbox):
    ann = User.objects.create_user("ann", role="editor")
    connect_imap(inbox.account, "mine", vault=personal_vault(ann))
    inbox.receive("Payslip")

    assert subjects_in(search(acting(ann), "mine")) == ["Payslip"]
    for other in (None, User.objects.create_user("root", role="admin")):
        with pytest.raises(NoSuchMailbox):
            search(acting(other), "mine")
    with pytest.raises(SparkError, match="Only editors"):
        search(acting(User.objects.create_user("vic")), "ops")


def test_what_a_closed_data_object_holds_is_not_told(inbox):
    ann, bob = (User.objects.create_user(name, role="editor") for name in ("ann", "bob"))
    shared = inbox.connection.vault
    connections.move(inbox.connection, save_shared_vault("Board", [ann], SYSTEM), SYSTEM)
    inbox.receive()
    save_emails()
    connections.move(inbox.connection, shared, SYSTEM)

    assert [len(search(acting(user), "ops").messages) for user in (ann, bob)] == [1, 0]
