"""Each email, file and load stays with its own vault, whichever data object lists it."""

import pytest

from common.errors import SparkError
from core.models import User
from files.models import File
from ingestion.explorer.messages import open_message
from ingestion.explorer.saving import save_chosen
from ingestion.explorer.search import search
from monitoring.reconciliation.starting import start_reconciling
from records.models import DataObject, SavedEmail
from tables.models import Load
from tests.handling.support import LOAD, READ, activate, nav, run, save, step
from tests.support import workflows
from tests.support.actors import SYSTEM, acting
from tests.support.api_client import api_client
from tests.support.containers import zipped
from tests.support.copies import relayed
from tests.support.mail import make_email
from tests.support.saving import MONDAY, Inbox, connect_imap, save_emails
from tests.support.workflows import settle, stuck
from upkeep.deletion import delete_email
from vaults.connections import move
from vaults.models import Vault
from vaults.vaults import personal_vault, remove_vault, save_shared_vault
from workflows.models import Run
from workflows.runs.control import see_through
from workflows.runs.starting import start_by_hand
from workflows.table import Table

SECRET = "merger"


@pytest.fixture
def bob(db):
    """An editor who is in no limited vault."""
    return User.objects.create_user("bob", role="editor")


@pytest.fixture
def board(inbox, dovecot):
    """A second mailbox, in a vault that is open so far."""
    vault = save_shared_vault("Board", None, SYSTEM)
    other = Inbox.__new__(Inbox)
    other.account, other._clock = dovecot.new_account(), MONDAY
    other.connection = connect_imap(other.account, "board", vault=vault)
    return other


def limit(name="Board"):
    return save_shared_vault(name, [], SYSTEM)


def reopen(name="Board"):
    return save_shared_vault(name, None, SYSTEM)


def subjects(user):
    emails = SavedEmail.objects.visible_to(acting(user)).current()
    return sorted(emails.values_list("subject", flat=True))


def run_as(user, *steps, name="Own"):
    flow = workflows.apply(str({"name": name, "steps": list(steps)}), user)
    return see_through(start_by_hand(flow, {}, acting(user)))


def read(run, column="subject"):
    return [row.values[column] for row in Table(run.steps.get(action="read_records"))]


def text_of(response):
    return response.getvalue().decode()


class TestMailInASharedDataObject:
    @pytest.fixture(autouse=True)
    def _saved(self, inbox, board):
        inbox.receive("Open")
        board.receive(SECRET, attachments={"pack.zip": zipped({f"{SECRET}.csv": b"a,b\n1,2"})})
        save_emails(data_object="Mail")
        save_emails("board", data_object="Mail")
        self.mail, self.email = DataObject.objects.get(), SavedEmail.objects.get(subject=SECRET)

    def test_it_closes_and_opens_with_its_vault(self, client, bob):
        client.force_login(bob)
        data = f"/data/{self.mail.pk}/"
        lists = ["/", data, f"{data}export/", "/search/?q=merg", "/files/"]
        own = [f"/data/emails/{self.email.pk}/", *(f"/files/{f.pk}/" for f in File.objects.all())]

        def shown():
            listed = {SECRET in text_of(client.get(url)) for url in lists}
            return listed | {client.get(url).status_code == 200 for url in own}

        limit()
        assert (shown(), "1 email<" in text_of(client.get("/data/"))) == ({False}, True)
        reopen()
        assert shown() == {True}

    def test_a_program_gets_neither_it_nor_its_count(self, bob):
        limit()
        api, source = api_client("read", user=bob), f"data-objects/{self.mail.pk}/"

        assert api.get(source).json()["count"] == 1
        assert api.get(f"{source}retention/?keep_days=1").json()["past_retention"] == 1
        assert api.get(f"emails/{self.email.pk}/").status_code == 404
        assert SECRET not in text_of(api.get(f"{source}records/"))
        with pytest.raises(SparkError, match="closed to you"):
            delete_email(self.email, acting(bob))

    def test_a_run_is_as_closed_as_the_records_that_it_read(self, bob):
        reading = step("read_records", data_object="Mail")
        earlier = run_as(bob, reading, step("write_file", name="all.csv"))
        limit()
        later = run_as(bob, reading, name="Later")

        assert (read(earlier), read(later)) == (["Open", SECRET], ["Open"])
        assert set(Run.objects.visible_to(acting(bob)).exclude(workflow=None)) == {later}
        assert File.objects.filter(name="all.csv").exists()
        assert not File.objects.visible_to(acting(bob)).exists()

    def test_what_was_passed_over_is_read_once_the_vault_opens(self, bob, inbox):
        since = step("read_records", data_object="Mail", period="since_last_successful_run")
        inbox.receive("Later")
        save_emails(data_object="Mail")
        limit()
        first = run_as(bob, since)
        reopen()

        assert [read(each) for each in (first, run_as(bob, since), run_as(bob, since))] == [
            ["Open", "Later"],
            [SECRET],
            [],
        ]

    def test_its_vault_cannot_be_removed_from_under_it(self, board):
        vault = board.connection.vault
        board.connection.delete()
        Run.objects.all().delete()
        File.objects.update(vault=Vault.default())

        with pytest.raises(SparkError, match="still has saved emails"):
            remove_vault(vault, SYSTEM)


class TestAnEmailThatCameThroughTwoVaults:
    @pytest.fixture(autouse=True)
    def _both_have_it(self, inbox, board):
        save_emails(data_object="Mail")
        board.receive(raw=(raw := make_email("Both", attachments=nav("A"))))
        inbox.receive(raw=relayed(raw))
        save_emails("board", data_object="Mail")

    def test_it_stays_for_those_who_see_the_data_objects_own_vault(self, bob):
        save_emails(data_object="Mail")
        limit()

        assert (subjects(bob), File.objects.visible_to(acting(bob)).count()) == (["Both"], 1)

    @pytest.mark.parametrize("met_while_open", [False, True])
    def test_the_open_vault_gets_its_own_copy(self, inbox, bob, met_while_open):
        move(inbox.connection, save_shared_vault("Desk", None, SYSTEM), SYSTEM)
        if met_while_open:
            save_emails(data_object="Mail")
        limit()

        assert [save_emails(data_object="Mail", user=bob).saved for _ in range(2)] == [1, 0]
        assert save_emails("board", data_object="Mail").saved == 0
        assert subjects(bob) == subjects(None) == ["Both"]
        assert SavedEmail.objects.visible_to(acting(bob)).get().account == inbox.account.user


class TestATableFedFromTwoVaults:
    @pytest.fixture(autouse=True)
    def _loaded(self, inbox, board):
        upsert = step("save_rows", data_object="NAV", mode="upsert", key=["Fund"])
        inbox.receive(attachments=nav("A", "B"))
        closed = {f"{SECRET}.csv": f"Fund,NAV,{SECRET}\nA,987.6,x".encode()}
        board.receive(attachments=closed, at=MONDAY.replace(hour=9))
        run_as(None, save(), READ, upsert, name="Open")
        run_as(None, save(mailbox="board"), READ, upsert, name="Closed")
        self.table = DataObject.objects.get(name="NAV")
        limit()

    def test_no_row_column_or_load_of_the_closed_one_shows(self, client, bob):
        client.force_login(bob)
        api, data = api_client("read", user=bob), f"/data/{self.table.pk}/"
        source = f"data-objects/{self.table.pk}/"
        pages = [data, f"{data}?archived=1", f"{data}loads/", f"{data}export/", "/search/?q=A"]
        answers = ["data-objects/", source, f"{source}records/", f"{source}loads/"]

        shown = "".join(map(text_of, [*map(client.get, pages), *map(api.get, answers)]))

        assert (SECRET in shown, "987.6" in shown, "nav.csv" in shown) == (False, False, True)
        assert Load.objects.visible_to(acting(bob)).get().name == "nav.csv"

    def test_a_row_that_it_superseded_does_not_pass_for_current(self, bob):
        rows = Table(run_as(bob, step("read_records", data_object="NAV")).steps.get())

        assert [row.values for row in rows] == [{"Fund": "B", "NAV": "1.5"}]
        assert rows.names == ["Fund", "NAV"]

    def test_a_member_reads_all_in_a_closed_run(self, bob):
        reading = run_as(None, step("read_records", data_object="NAV"))

        assert read(reading, SECRET) == [None, "x"]
        assert reading not in Run.objects.visible_to(acting(bob))

    def test_an_open_load_is_not_told_of_the_closed_columns(self, inbox):
        inbox.receive(attachments=nav("C"))

        lines = run("Open").steps.get(action="save_rows").log.values_list("message", flat=True)

        assert [line.split()[0] for line in lines] == ["Loaded"]


@pytest.fixture(params=["limited first", "limited later"])
def moved(request, inbox):
    """`ops` has saved mail in a limited vault, and is now in Shared with more."""
    save_emails(data_object="Mail")
    move(inbox.connection, limit() if request.param == "limited first" else reopen(), SYSTEM)
    inbox.receive(SECRET, attachments=nav(SECRET))
    save_emails(data_object="Mail")
    limit()
    move(inbox.connection, Vault.default(), SYSTEM)
    inbox.receive("New", attachments=nav("New"))


@pytest.mark.usefixtures("moved")
class TestAConnectionMovedToShared:
    @pytest.mark.parametrize("skip", [True, False])
    @pytest.mark.parametrize("data_object", ["Mail", "Other"])
    @pytest.mark.parametrize("outsider", [True, False])
    def test_old_mail_is_not_saved_in_the_open(self, bob, outsider, data_object, skip):
        user = bob if outsider else None
        for dry_run in True, False:
            saved = save_emails(
                user=user, data_object=data_object, skip_already_saved=skip, dry_run=dry_run
            )
            if saved.run in Run.objects.visible_to(acting(bob)):
                assert (saved.subjects, saved.already_saved) == (["New"], 1)

        assert (subjects(bob), subjects(None)) == (["New"], ["New", SECRET])
        assert File.objects.visible_to(acting(bob)).count() == 1

    def test_an_outsiders_workflow_gets_only_the_new_mail(self, bob):
        runs = [run_as(bob, save(data_object="Other"), READ, LOAD) for _ in range(2)]
        settle()

        assert [each.status for each in runs] == ["succeeded"] * 2
        assert (Load.objects.get().email.subject, stuck()) == ("New", [])

    def test_a_members_workflow_keeps_the_old_mails_rows_closed(self, bob):
        activate(save(data_object="Mail"), READ, LOAD, start=str(MONDAY.date()))
        for _ in range(2):
            run()
            settle()

        loads = Load.objects.values_list("email__subject", "object__vault__name")
        assert (sorted(loads), stuck()) == ([("New", "Shared"), (SECRET, "Shared")], [])
        assert Load.objects.visible_to(acting(bob)).get().email.subject == "New"

    def test_reconciliation_misses_nothing(self, bob):
        run_as(bob, save(data_object="Other"))

        result = see_through(start_reconciling(acting(bob), "ops")).steps.get().result

        assert (result["saved"], result["unaccounted"]) == (2, 0)

    def test_only_someone_who_may_see_it_can_share_it_by_picking_it(self, bob):
        old = search(SYSTEM, "ops").messages[1].ref.id
        assert [each.envelope.subject for each in search(acting(bob), "ops").messages] == ["New"]
        with pytest.raises(SparkError, match="not in this folder"):
            open_message(acting(bob), "ops", "INBOX", old)
        for user, seen in (bob, []), (None, [SECRET]):
            see_through(save_chosen(acting(user), "ops", "INBOX", [old], "Other", on_worker=False))
            assert subjects(bob) == seen


def test_mail_of_a_personal_vault_stays_there_and_what_was_deleted_stays_gone(inbox):
    ann = User.objects.create_user("ann", role="admin")
    move(inbox.connection, personal_vault(ann), acting(ann), confirmed=True)
    inbox.receive("Deleted")
    inbox.receive(SECRET)
    save_emails(user=ann)
    delete_email(SavedEmail.objects.get(subject="Deleted"), acting(ann))
    move(inbox.connection, Vault.default(), acting(ann))
    inbox.receive("New")

    saved = save_emails(user=ann)

    assert (saved.subjects, saved.already_saved, saved.deleted) == (["New"], 1, 1)
    assert (subjects(None), subjects(ann)) == (["New"], ["New", SECRET])


def test_limiting_the_vault_that_made_a_shared_data_object_takes_only_its_own(inbox, board, bob):
    board.receive(SECRET, attachments=nav(SECRET))
    inbox.receive("Open", attachments=nav("Open"))

    def both():
        run_as(None, save(mailbox="board", data_object="Mail"), READ, LOAD, name="Closed")
        run_as(bob, save(data_object="Mail"), READ, LOAD)

    both()
    limit()
    board.receive("Later", attachments=nav("Later"))
    both()

    assert (subjects(bob), subjects(None)) == (["Open"], ["Later", "Open", SECRET])
    assert (Load.objects.count(), Load.objects.visible_to(acting(bob)).count()) == (3, 1)
    name = Load.objects.first().object.name
    rows = step("read_records", data_object=name)
    assert sorted(read(run_as(None, rows, name="R"), "Fund")) == ["Later", "Open", SECRET]
    assert read(run_as(bob, rows, name="His"), "Fund") == ["Open"]
    assert "under Vault" in run_as(None, step("read_records", data_object="Mail"), name="R").error
    own = run_as(None, step("read_records", data_object="Mail", vault="Board"), name="R")
    assert read(own) == ["Later"]
