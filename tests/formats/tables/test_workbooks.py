import io
import zipfile
from datetime import date
from pathlib import Path

import openpyxl
import pytest

from common.deadline import Deadline
from common.errors import InvalidInput
from formats.detection import open_source
from formats.reader import cells_as_they_stand
from formats.tables import sheet_marks
from formats.tables.options import ReadOptions
from tests.formats.tables.binary_workbooks import xlsb, xlsm
from tests.formats.tables.reading import read, table, workbook

TITLED = [
    ["Daily NAV"],
    [],
    ["Fund", "Code", "Day", "NAV"],
    ["Société", "007", date(2026, 3, 4), 0.1 + 0.2],
]
SHEETS = {
    "Cover": [["Monthly pack"]],
    "NAV Jan": [["Fund", "NAV"], ["A", 1]],
    "NAV Feb": [[], ["nav", "Fund"], [2, "B"]],
    "_Workings": [["Fund", "NAV"], ["C", 3]],
}


def test_cells_are_read_as_the_spreadsheet_shows_them():
    rows = [["Code", "Day", "NAV", "Sum", "Open"], [42, date(2026, 3, 4), 1.234, 0.1 + 0.2, True]]
    data = workbook({"NAV": rows}, formats={0: "00000"}, date_1904=True)

    assert table(data, "lies.csv", decimal_mark=",")[1] == [
        *("00042", "2026-03-04", "1.234", "0.3", True)
    ]


@pytest.mark.parametrize(
    "content",
    [
        # The same rows, as xlwt wrote them.
        pytest.param(Path(__file__).with_name("nav.xls").read_bytes(), id="xls"),
        pytest.param(xlsb("NAV", TITLED), id="xlsb"),
        pytest.param(xlsm("NAV", TITLED), id="xlsm"),
    ],
)
def test_every_kind_of_excel_workbook_gives_the_same_rows(content):
    reading = read(content, "report")

    assert [column["type"] for column in reading.columns] == ["text", "text", "date", "number"]
    assert list(reading.rows()) == [("NAV", 4, ["Société", "007", "2026-03-04", "0.3"])]


def test_a_number_too_long_for_a_spreadsheet_gains_no_digits():
    assert table(workbook({"S": [["Account"], [1234567890123456789]]}))[1] == [
        "1.23456789012346E+18"
    ]


def test_the_first_sheet_with_a_table_is_read_and_the_others_are_named():
    reading = read(workbook(SHEETS))

    assert list(reading.rows()) == [("NAV Jan", 2, ["A", "1"])]
    assert "NAV Feb" in reading.notes[0]


def test_a_cover_that_is_spread_over_several_columns_is_still_a_cover():
    cover = [["Fund", "", "", "Alpha"], ["Month", "", "", "March"]]

    assert table(workbook({"Cover": cover, "NAV": TITLED}))[0] == TITLED[2]


@pytest.mark.parametrize(
    ("name", "cover"),
    [
        ("Sheet1", [["Valued", "2 March 2026"]]),
        ("Sheet1", [["Fund:", "Alpha"]]),
        ("Sheet1", [["Daily NAV", "Alpha", date(2026, 3, 2)]]),
        ("Cover", [["Fabrikam", "Daily NAV", "Confidential"]]),
        ("Cover page", [["Fund", "Alpha"], ["Manager", "Fabrikam"]]),
        ("Cover", [["Report", "NAV pack", "Final"], ["Prepared by", "Fabrikam"]]),
    ],
)
def test_a_cover_as_wide_as_the_table_is_not_taken_for_it(name, cover):
    data = workbook({name: cover, "NAV": SHEETS["NAV Jan"]})

    assert table(data) == [["Fund", "NAV"], ["A", "1"]]


def test_a_header_with_no_rows_is_no_cover():
    assert table(workbook({"Trades": [["Fund", "Side", "Units"]], "NAV": TITLED})) == [
        ["Fund", "Side", "Units"]
    ]


def test_a_formula_that_was_never_calculated_is_not_an_empty_cell():
    book, data = openpyxl.Workbook(), io.BytesIO()
    rows = [["Fund", "Fee", "Units"], ["A", 1, 1], ["B", "=B2*2", 2], ["C", 3, 3]]
    for row in [*rows, ["Total", "=SUM(B2:B4)", "=SUM(C2:C4)"]]:
        book.active.append(row)
    book.save(data)

    assert table(data.getvalue())[1:] == [
        ["A", "1", "1"],
        ["B", "#UNCALCULATED", "2"],
        ["C", "3", "3"],
    ]


@pytest.mark.parametrize("piece", range(60, 100, 7))
def test_such_a_formula_is_found_wherever_the_sheet_is_cut_into_pieces(piece, monkeypatch):
    monkeypatch.setattr(sheet_marks, "_CHUNK", piece)
    book, data = openpyxl.Workbook(), io.BytesIO()
    for number in range(20):
        book.active.append([number, "=1+1"])
    book.save(data)

    found = sheet_marks.marks_in(data.getvalue(), "Sheet")

    assert found.uncalculated == [(line, 2) for line in range(1, 21)]


def test_several_sheets_line_up_by_column_name():
    rows = read(workbook(SHEETS), sheet="*n*").rows()

    assert list(rows) == [("NAV Jan", 2, ["A", "1"]), ("NAV Feb", 3, ["B", "2"])]


def test_cells_as_they_stand_need_no_settings():
    data = io.BytesIO(workbook({"S": [["03/04/2026", 1.5]]}))

    source = open_source(data, "a.xlsx", ReadOptions(), Deadline())

    assert list(cells_as_they_stand(source, Deadline())) == [["03/04/2026", "1.5"]]


def test_a_missing_sheet_is_refused_with_the_choices():
    with pytest.raises(InvalidInput, match="NAV Feb, NAV Jan"):
        read(workbook(SHEETS), sheet="March")


def test_a_workbook_that_was_cut_short_is_refused():
    with pytest.raises(InvalidInput, match="damaged"):
        read(workbook(SHEETS)[:900])


def test_an_open_document_sheet_is_read():
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    cells = ['"string" office:string-value="NAV"', '"float" office:value="1.234"']
    rows = "".join(
        f"<table:table-row><table:table-cell office:value-type={cell}/></table:table-row>"
        for cell in cells
    )
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="S">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )

    assert table(data.getvalue(), "a.ods") == [["NAV"], ["1.234"]]
