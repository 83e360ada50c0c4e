"""The runs of an email's files give, between them, what the email would give."""

import io
import zipfile

import pytest
from django.utils import timezone

from files.models import File
from tests.support import workflows
from tests.support.saving import save_emails
from tests.tables.loading.support import lines
from tests.tables.mail import csv, load_by_file, loading, output, xlsx
from workflows.models import Run, StepRun
from workflows.table import Table

pytestmark = pytest.mark.django_db
NAV, BOOK = csv("Fund,NAV A,1.5"), xlsx(["Fund", "NAV"], ["A", 1.5])


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def funds_read():
    reads = StepRun.objects.filter(action="read_table")
    return sorted(row.values["Fund"] for each in reads for row in Table(each))


PACK = {"pack.zip": zipped({"nav.csv": NAV})}
BOTH = {"nav.csv": NAV, "nav.xlsx": BOOK}


@pytest.mark.parametrize(
    ("files", "extension"),
    [
        *((PACK, each) for each in ("[]", "zip", "csv")),
        *((BOTH, each) for each in ("[]", "xlsx", "csv")),
        ({"outer.zip": zipped(PACK)}, "zip"),
        (PACK | {"nav.csv": NAV}, "[]"),
        (PACK | {"nav.xlsx": BOOK}, "[zip, xlsx]"),
    ],
)
def test_a_report_is_read_once_whichever_of_its_files_fire(inbox, files, extension):
    trigger = f"{{type: file_received, extension: {extension}}}"

    runs = load_by_file(inbox, files, "mode: append, when_empty: fail", "when_empty: fail", trigger)

    assert ({run.error for run in runs}, funds_read()) == ({""}, ["A"])


def test_a_container_that_is_given_by_hand_is_read_whole(inbox):
    inbox.receive(attachments=PACK)
    save_emails()
    pack = File.objects.get(name="pack.zip")
    run = workflows.run(loading("", first="", trigger="file_received"), file=str(pack.pk))

    assert output(run, "read_table") == "A,1.5"


@pytest.mark.parametrize("files", [PACK, BOTH])
@pytest.mark.parametrize("name", [".", "zip", "xlsx"])
def test_no_file_is_left_to_a_run_that_an_if_turns_away(inbox, files, name):
    workflows.activate(
        "{name: Load, trigger: file_received, steps: [{action: if, then: [{action: read_table}],"
        f" with: {{value: '{{{{Name}}}}', operator: contains, compare_to: '{name}'}}}}]}}"
    )
    inbox.receive(at=timezone.now(), attachments=files)
    save_emails()
    workflows.settle()

    assert funds_read() == ["A"] * any(name in each for each in files)
    assert not Run.objects.exclude(status="succeeded")


def test_a_side_file_passes_quietly_from_the_first_email_on(inbox):
    for fund in "AB":
        files = {"legend.csv": csv("Code,Use x,1"), "nav.csv": csv(f"Fund,NAV {fund},1.5 C,2.5")}

        runs = load_by_file(inbox, files)

        assert ([run.error for run in runs], lines()) == (["", ""], f"{fund},1.5 C,2.5")


def test_two_files_of_one_format_with_equal_rows_add_up(inbox):
    files = {"a.csv": NAV, "a.xlsx": BOOK, "b.csv": NAV, "b.xlsx": BOOK}

    load_by_file(inbox, files, "mode: append")

    assert lines() == "A,1.5 A,1.5"
