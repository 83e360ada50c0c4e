"""A correction replaces the earlier rows, also after its mailbox has moved to another vault."""

import pytest

from core.accounts.actor import Actor
from drafting.samples import Sample
from drafting.targets import table_named
from records.models import DataObject, SavedEmail
from tables.filters import Query, find_records
from tables.kinds import as_seen_by
from tables.loading.loads import undo
from tables.models import Load
from tests.handling.conftest import clock  # noqa: F401
from tests.handling.support import READ, apply, run, save, step
from tests.support.actors import SYSTEM
from tests.support.mail import make_email
from tests.support.saving import MONDAY, connect_imap
from tests.support.workflows import retry_all
from tests.tables.combining.support import keep, mail
from tests.upkeep.reprocessing import support as reprocessing
from vaults.connections import move
from vaults.models import Vault

BY_KEY = keep("NAV", "upsert", key=["Fund"])
BY_SCOPE = keep("NAV", "replace", scope=["Fund"])


def limited(name, *members):
    vault = Vault.objects.create(name=name, limited=True)
    vault.members.add(*members)
    return vault


def load(inbox, **files):
    mail(inbox, **files)
    done = run()
    assert done.status == "succeeded", done.error


def seen(actor=SYSTEM, name="NAV", **query):
    """By vault, the rows of each table of that name."""
    return {
        table.vault.name: sorted(
            ",".join(cell["text"] for cell in row.cells)
            for row in find_records(as_seen_by(table, actor), Query(**query), actor)[:100]
        )
        for table in DataObject.objects.visible_to(actor).filter(name=name)
    }


@pytest.mark.parametrize("saving", [BY_KEY, BY_SCOPE])
@pytest.mark.parametrize("how", ["moved", "its vault is limited"])
def test_an_open_table_goes_on_and_outsiders_see_no_new_or_stale_row(inbox, editor, saving, how):
    apply(save(), READ, saving)
    load(inbox, first="Fund,N A,1 B,2")
    board = Vault.objects.create(name="Board", limited=how == "moved")
    move(inbox.connection, board, SYSTEM)
    Vault.objects.filter(pk=board.pk).update(limited=True)

    load(inbox, second="Fund,N,Secret A,7,x C,3,y")

    assert seen() == {"Shared": ["A,7,x", "B,2,", "C,3,y"]}
    assert seen(Actor.of(editor)) == {"Shared": ["B,2"]}
    assert seen(Actor.of(editor), archived=None) == {"Shared": ["A,1", "B,2"]}


def test_mending_its_workflow_starts_from_that_table(inbox):
    workflow = apply(save(), READ, BY_KEY)
    load(inbox, first="Fund,N A,1")
    move(inbox.connection, limited("Board"), SYSTEM)
    load(inbox, second="Fund,N A,7")
    sample = Sample(SavedEmail.objects.get(subject="second"), None)

    assert table_named("NAV", sample, SYSTEM, workflow.pk).vault == Vault.default()
    assert table_named("NAV", sample, SYSTEM) is None


def test_a_table_that_is_worked_out_from_it_goes_on_too(inbox, editor):
    apply(save(), READ, BY_KEY)
    total = step("query_tables", query="select sum(N) as N from NAV")
    apply(total, keep("Total", "replace"), name="Sum")
    load(inbox, first="Fund,N A,1 B,2")
    run("Sum")
    move(inbox.connection, limited("Board"), SYSTEM)
    load(inbox, second="Fund,N A,7")

    run("Sum")

    assert seen(name="Total") == {"Shared": ["9"]}
    assert seen(Actor.of(editor), "Total") == {"Shared": []}


def test_another_mailbox_of_a_limited_vault_keeps_a_table_of_its_own(inbox, dovecot):
    apply(save(), READ, BY_KEY)
    load(inbox, first="Fund,N A,1")
    other = dovecot.new_account()
    connect_imap(other, "board", vault=limited("Board"))
    other.deliver(make_email("second", attachments={"b.csv": b"Fund,N\nA,7"}), MONDAY)
    apply(save(mailbox="board"), READ, BY_KEY)

    run()

    assert seen() == {"Shared": ["A,1"], "Board": ["A,7"]}


@pytest.mark.parametrize(
    ("saving", "left"), [(BY_KEY, ["B,2"]), (BY_SCOPE, ["B,2"]), (keep("NAV", "replace"), [])]
)
@pytest.mark.parametrize("new", ["Shared", "South"])
def test_a_limited_table_keeps_no_stale_row_until_the_correction_is_undone(
    inbox, editor, saving, left, new
):
    move(inbox.connection, limited("North", editor), SYSTEM)
    apply(save(), READ, saving)
    load(inbox, first="Fund,N A,1 B,2")
    move(inbox.connection, limited(new) if new == "South" else Vault.default(), SYSTEM)

    load(inbox, second="Fund,N,Secret A,7,x")

    assert seen() == {"North": left, new: ["A,7,x"]}
    assert seen(Actor.of(editor), archived=None)["North"] == ["A,1", "B,2"]
    undo(Load.objects.get(object__vault__name=new), SYSTEM)
    assert seen() == {"North": ["A,1", "B,2"], new: []}
    retry_all()
    assert seen() == {"North": left, new: ["A,7,x"]}


def test_a_reprocess_that_changes_a_key_supersedes_the_right_row(inbox):
    def mapped(source):
        return step("map_columns", columns=[{"name": "Fund", "from": source}, "N"])

    move(inbox.connection, limited("North"), SYSTEM)
    apply(save(), READ, mapped("Wrong"), BY_KEY)
    load(inbox, first="Wrong,Right,N A,A,1 B,B,2")
    move(inbox.connection, limited("South"), SYSTEM)
    load(inbox, second="Wrong,Right,N A,B,7")
    apply(save(), READ, mapped("Right"), BY_KEY)

    done = reprocessing.reprocess("Flow")

    assert seen() == {"North": ["A,1"], "South": ["B,7"]}
    reprocessing.undo(done)
    assert seen() == {"North": ["B,2"], "South": ["A,7"]}
