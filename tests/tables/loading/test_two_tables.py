"""Two tables of one file can load into the same data object."""

import io

import openpyxl
import pytest

from common.errors import SparkError
from files.uploads import upload
from tables.loading.loads import undo as undo_load
from tables.models import Load
from tests.support import workflows
from tests.support.actors import SYSTEM
from tests.tables.checks.support import decide
from tests.tables.loading.support import lines
from tests.upkeep.reprocessing.support import (
    APPEND,
    SAVE,
    apply,
    outcomes,
    reprocess,
    run,
    step,
    text_of,
    undo,
)
from vaults.models import Vault


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, row in sheets.items():
        sheet = book.create_sheet(name)
        sheet.append(["Fund", "NAV"])
        sheet.append(row)
    book.save(data)
    return data.getvalue()


BOOK = workbook(Equities=["A", 1], Bonds=["B", 2])
MAIL = SAVE | {"name": "mail"}
BOTH = step("read_table", sheet="*") | {"input": "mail"}


def load(sheet, file="", **how):
    read = step("read_table", sheet=sheet, file=str(file)) | ({} if file else {"input": "mail"})
    return read, step("save_rows", data_object="NAV", **how or {"mode": "append"})


@pytest.mark.parametrize(
    "how", [{"mode": "append"}, {"mode": "replace"}, {"mode": "upsert", "key": "Fund"}]
)
def test_they_add_up_once_and_a_later_file_supersedes_both(db, how):
    def load_both(data):
        file = upload("nav.xlsx", data, Vault.default(), SYSTEM).pk
        steps = *load("Equities", file, **how), *load("Bonds", file, **how)
        assert [run(*steps).error for _ in range(2)] == ["", ""]

    load_both(BOOK)
    assert (lines(), Load.objects.count()) == ("A,1 B,2", 2)
    load_both(workbook(Equities=["A", 3], Bonds=["B", 4]))
    assert lines() == ("A,1 A,3 B,2 B,4" if how["mode"] == "append" else "A,3 B,4")


def test_two_sheets_with_equal_rows_both_count_but_may_not_share_a_key(inbox):
    inbox.receive(attachments={"nav.xlsx": workbook(Equities=["A", 1], Bonds=["A", 1])})
    assert run(MAIL, *load("Equities"), *load("Bonds")).error == ""
    assert lines() == "A,1 A,1"

    how = {"mode": "upsert", "key": "Fund"}
    inbox.receive(attachments={"nav.xlsx": workbook(Equities=["A", 1], Bonds=["A", 2])})
    assert "is also in nav.xlsx" in run(MAIL, *load("Equities", **how), *load("Bonds", **how)).error


def test_a_retry_loads_only_the_table_that_failed(inbox):
    inbox.receive(attachments={"nav.xlsx": BOOK})
    run(MAIL, *load("Equities"), *load("Bonsd"))
    apply(MAIL, *load("Equities"), *load("Bonds"))

    workflows.retry_all()

    assert (lines(), workflows.stuck()) == ("A,1 B,2", [])


def test_another_workflow_adds_another_table_but_not_the_same_one(inbox):
    inbox.receive(attachments={"nav.xlsx": BOOK})
    for name, sheet in ("One", "Equities"), ("Two", "Bonds"), ("Three", "Bonds"):
        assert run(MAIL, *load(sheet), name=name).error == ""

    assert lines() == "A,1 B,2"


def test_a_reprocess_adds_the_second_table_and_removes_it_again(inbox):
    inbox.receive(attachments={"nav.xlsx": BOOK})
    run(MAIL, *load("Equities"))
    Load.objects.update(slot="")  # As an earlier release has left it.

    apply(MAIL, *load("Equities"), *load("Bonds"))
    assert outcomes(reprocess(dry_run=True)) == outcomes(reprocess()) == ["same", "added"]
    assert lines() == "A,1 B,2"
    apply(MAIL, *load("Equities"))
    assert (outcomes(reprocess()), lines()) == (["same", "removed"], "A,1")


def test_a_table_that_a_reprocess_adds_to_an_upload_does_not_supersede_the_other(db):
    save = step("save_rows", data_object="NAV", mode="replace") | {"name": "bonds"}
    workflows.activate(text_of(step("read_table", sheet="Bonds"), save, trigger="file_received"))
    file = upload("nav.xlsx", BOOK, Vault.default(), SYSTEM).pk
    workflows.settle()
    equities, (read, _) = load("Equities", file, mode="replace"), load("Bonds", file)
    apply(*equities, read, save, trigger="file_received")

    assert (outcomes(reprocess(files=[file])), lines()) == (["added", "same"], "A,1 B,2")


def test_two_steps_that_become_one_leave_no_row_twice_after_an_approval(inbox):
    inbox.receive(attachments={"nav.xlsx": BOOK})
    run(MAIL, *load("Equities"), *load("Bonds"))
    apply(MAIL, BOTH, step("approve", role="admin"), APPEND)

    applied = reprocess()
    decide("accept")

    assert (lines(), Load.objects.in_force().count()) == ("A,1 B,2", 1)
    undo(applied)
    assert (lines(), Load.objects.in_force().count()) == ("A,1 B,2", 2)


def test_two_steps_that_become_one_leave_no_row_twice_after_a_retry(inbox):
    inbox.receive(attachments={"nav.xlsx": BOOK})
    run(MAIL, *load("Equities"), *load("Bonds"))
    apply(MAIL, BOTH, step("map_columns", columns=["Fund", "Misspelt"]), APPEND)
    reprocess()
    apply(MAIL, BOTH, APPEND)

    workflows.retry_all()

    assert (lines(), workflows.stuck()) == ("A,1 B,2", [])


def test_a_reprocess_does_not_add_rows_that_another_workflow_has_loaded(inbox):
    inbox.receive(attachments={"nav.xlsx": BOOK})
    run(MAIL, *load("Equities"))
    bonds = run(MAIL, *load("Bonds"), name="Bonds").loads.get()
    apply(MAIL, BOTH, APPEND)

    assert f"as load {bonds.pk}, so they would count twice" in reprocess().files[0].reason
    assert lines() == "A,1 B,2"
    undo_load(bonds, SYSTEM)
    workflows.retry_all()
    assert lines() == "A,1 B,2"


def test_an_undo_does_not_bring_back_rows_that_another_workflow_has_loaded_since(inbox):
    inbox.receive(attachments={"nav.xlsx": BOOK})
    run(MAIL, BOTH, APPEND)
    apply(MAIL, *load("Equities"))
    applied = reprocess()
    bonds = run(MAIL, *load("Bonds"), name="Bonds").loads.get()

    with pytest.raises(SparkError, match=f"Load {bonds.pk} has rows that this would bring back"):
        undo(applied)
    undo_load(bonds, SYSTEM)
    assert (undo(applied).error, lines()) == ("", "A,1 B,2")
