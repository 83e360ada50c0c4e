"""A table's rows outlive their file, and a workflow that copies them still knows them by it."""

import pytest

from records.models import SavedEmail
from tests.support.actors import SYSTEM
from tests.tables.checks.support import decide
from tests.tables.loading.support import arrive, lines
from tests.tables.mail import csv
from tests.upkeep.reprocessing.support import APPEND, READ, RIGHT, SAVE, UPSERT, receive, run, step
from upkeep.deletion import delete_email
from upkeep.file_deletion import delete_file

KEEP = step("save_rows", data_object="History", mode="append")


def copy(*steps):
    assert run(step("read_records", data_object="History"), *steps, name="Copy").error == ""
    return lines()


@pytest.mark.parametrize("was_copied", [True, False])
@pytest.mark.parametrize(("how", "rows"), [(APPEND, "A,1 A,2"), (UPSERT, "A,2")])
def test_they_load_once_and_keep_their_place(inbox, how, rows, was_copied):
    receive(inbox, 2, "A,10,1")
    receive(inbox, 3, "A,20,2")
    run(SAVE, READ, RIGHT, KEEP)
    assert not was_copied or copy(how) == rows

    delete_email(SavedEmail.objects.get(subject="NAV 2"), SYSTEM)

    assert copy(how) == copy(how) == rows


def test_so_do_the_rows_of_a_body(inbox):
    table = "<table><tr><th>Fund<th>NAV<tr><td>A<td>{}</table>"
    for nav in 1, 2:
        inbox.receive(f"NAV {nav}", html=table.format(nav))
    run(SAVE, READ, KEEP)
    copy(APPEND)

    delete_email(SavedEmail.objects.get(subject="NAV 1"), SYSTEM)

    assert copy(APPEND) == "A,1 A,2"


def test_the_files_of_a_deleted_email_still_add_up(inbox):
    inbox.receive(attachments={"a.csv": csv("Fund,NAV A,1"), "b.csv": csv("Fund,NAV B,2")})
    run(SAVE, READ, KEEP)

    delete_email(SavedEmail.objects.get(), SYSTEM)

    assert copy(step("save_rows", data_object="NAV", mode="replace")) == "A,1 B,2"


def test_deleted_uploads_of_one_name_stay_apart_also_in_a_review(db):
    for minute in 1, 2:
        file = arrive(f"Fund,NAV A,{minute}", minute)
        run(step("read_table", file=str(file.pk)), KEEP)
        delete_file(file, SYSTEM)
    steps = step("check_rows", rules=[{"column": "NAV", "max": 1}]), APPEND

    assert copy(*steps) == "A,1"
    decide("accept")

    assert lines() == copy(APPEND) == "A,1 A,2"
