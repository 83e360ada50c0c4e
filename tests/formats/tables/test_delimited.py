import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.deadline import Deadline, OutOfTime
from common.errors import InvalidInput
from formats.reader import is_table, read_table
from tests.formats.tables.reading import read, table

CLEAN = "Fund,Code,NAV\nSociété,007,1.5\nBeta,008,2.5\n"
ROWS = [["Fund", "Code", "NAV"], ["Société", "007", "1.5"], ["Beta", "008", "2.5"]]


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ")),
        *(CLEAN.replace("\n", end) for end in ("\r", "\r\n", ",\n", "\n \n,,\n")),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=~\n" + CLEAN.replace(",", "~"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(content):
    assert table(content) == ROWS


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("Daily NAV, final\n\n" + CLEAN, 1),
        ("Client,Acme\nDate,2026-01-31\n" + CLEAN, 2),
        (CLEAN.replace("NAV\n", "NAV\n,,(EUR)\n"), 2),
        (CLEAN.replace("Beta", "Fund,Code,NAV\nBeta"), 3),
        (CLEAN + "Total,,4.0\n", 4),
        (CLEAN + "Total Portfolio,,4.0\n", 4),
        (CLEAN + ",,4.0\n", 4),
        (CLEAN + "Total,,4.0\nPrepared by:,Jo\n", 4),
        (CLEAN + "Record count: 2\n", 4),
        (CLEAN + "TRAILER,2\n", 4),
        ("Fund:,Alpha,Date:,31/01/2026\n" + CLEAN, 1),
        (CLEAN + "\nPast results are no guide to the future\n", 5),
    ],
)
def test_what_surrounds_the_table_is_passed_over_and_named(content, line):
    assert table(content) == ROWS
    assert any(note.startswith(f"Row {line} ") for note in read(content).notes)


@pytest.mark.parametrize(
    ("content", "last"),
    [
        (CLEAN + "Total Return Fund,,4.0", ["Total Return Fund", None, "4.0"]),
        (CLEAN + "Total Produce,,4.5", ["Total Produce", None, "4.5"]),
        (CLEAN + ",,4.5", [None, None, "4.5"]),
        ("Name,Land,Code,Qty\nA,GB,x,1\nB,GB,y,2\nTotal,FR,,5", ["Total", "FR", None, "5"]),
        ("ISIN,Ccy,Cash\n,USD,\nB,EUR,1", ["B", "EUR", "1"]),
        ("Fund,Bid,Ask\nA,closed,closed\nB,1,2", ["B", "1", "2"]),
        ("Item,Value\nFund,A\nPrepared by,Jo", ["Prepared by", "Jo"]),
        (CLEAN + "Gamma,,", ["Gamma", None, None]),
        ("Fund,NAV\nA,1\n\nB,n/a\nC,3", ["C", "3"]),
        ("Name\nSmith, J\nBo", ["Bo"]),
        ("Fund,2025,2026\nA,1,2", ["A", "1", "2"]),
    ],
)
def test_an_odd_row_is_still_a_row(content, last):
    rows = table(content)

    assert (len(rows), rows[-1]) == (len(list(filter(None, content.split("\n")))), last)


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("", "empty"),
        ("A,1.5\nB,2.5", "give Headers"),
        ("Fund,NAV\nA,1\nTotal Produce,1\nB,2", "Rows to skip at the foot"),
        ("Client,Acme\n\nFund,NAV\nA,1", "Row 1 or row 3"),
        ("Fund,Net,Units\nName,Assets,in issue\nA,1,2", "Row 1 or row 2"),
        ("Fund,NAV\nA,1\nB,1,234,567.5", "Row 3 has more cells"),
        ("A,B\nx,y\nx,y\nv,w,x,y,z\nx,y", "Row 4 has more cells"),
        ('A,B\nx,1\ny,"2\nz,3', "Line 3 is not valid CSV"),
        ('A,"B\nx,1', "Line 1 is not valid CSV"),
        ("%PDF-1.7\n", "damaged"),
        pytest.param("x" * 2_000_000, "A line is over", id="long line"),
        pytest.param("a," * 3000, "2,000 columns", id="wide"),
    ],
)
def test_a_file_that_cannot_be_read_safely_is_refused(content, why):
    with pytest.raises(InvalidInput, match=why):
        read(content)


@pytest.mark.parametrize("total", ["Total;USD;;3,5", "Total;;100%;3,5", "Total net;;;3,5"])
def test_a_total_with_other_words_in_it_is_known_by_its_sum(total):
    rows = table(f"Fund;Ccy;Share;NAV\nA;USD;43%;1,5\nB;USD;57%;2\n{total}")

    assert [row[0] for row in rows] == ["Fund", "A", "B"]


def test_a_total_is_checked_against_every_row_of_a_long_file():
    content = "Fund,Ccy,NAV\n" + "A,USD,0.25\n" * 4000

    assert (len(table(content + ",,1000")), len(table(content + ",,500"))) == (4001, 4002)


@pytest.mark.parametrize("foot", ["Total,3", "Fund total,3"])
def test_a_total_that_adds_up_is_no_row(foot):
    assert table(f"Fund,NAV\nA,1\nB,2\n{foot}") == [["Fund", "NAV"], ["A", "1"], ["B", "2"]]


def test_details_as_wide_as_the_table_are_not_its_header():
    assert table("Fund,Alpha,Ccy,USD\n\nISIN,Name,Qty,MV\nX,a,1,2.5") == [
        ["ISIN", "Name", "Qty", "MV"],
        ["X", "a", "1", "2.5"],
    ]


def test_settings_overrule_what_it_would_work_out():
    assert table("A,1.5\nB,2.5", headers="Fund,NAV")[:2] == [["Fund", "NAV"], ["A", "1.5"]]
    assert table("a,b\nc,d\ne,f", header_row=2, headers="X,Y") == [["X", "Y"], ["e", "f"]]
    assert table(CLEAN + "Total,,4", skip_footer=0)[-1] == ["Total", None, "4"]
    assert table("a;b\tc\nd;e\tf", separator=";")[1] == ["d", "e\tf"]
    assert table("a\nя".encode("koi8-r"), encoding="koi8-r")[1] == ["я"]
    with pytest.raises(InvalidInput, match="Set Encoding"):
        read(CLEAN.encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize("count", [999, 1000, 1001, 4500])
@pytest.mark.parametrize("end", ["\n", "\n\n"])
def test_a_long_file_loses_only_its_foot(count, end):
    content = f"A,B{end}" + "".join(f"x,{number}{end}" for number in range(count))

    assert [row[1] for row in table(content, skip_footer=3)[1:]] == list(map(str, range(count - 3)))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_be_far_down(encoding):
    content = "A,B\n" + f"{'x' * 300},1\n" * 2000 + "Société,2\n"

    assert table(content.encode(encoding))[-1] == ["Société", "2"]


@pytest.mark.parametrize("shift", range(3))
def test_a_letter_cut_by_the_sample_does_not_change_the_encoding(shift):
    content = "A,B\né," + "x" * shift + "語" * 9000

    assert table(content)[1][0] == "é"


def test_a_row_leads_back_to_its_line():
    assert [line for _, line, _ in read('A,B\n"x\ny",1\n\nz,2').rows()] == [2, 5]


def test_columns_without_a_name_of_their_own_get_one():
    assert table("A,a,,B\n1,2,3,4")[0] == ["A", "a 2", "Column 3", "B"]


def test_it_stops_at_the_deadline():
    with pytest.raises(OutOfTime):
        read_table(io.BytesIO(CLEAN.encode()), "a.csv", deadline=Deadline(0))


def test_a_table_is_known_by_its_name_or_its_content():
    assert is_table("NAV.XLSX", b"") and is_table("export", CLEAN.encode())
    assert not is_table("note.txt", b"Hello,\nsee below.\nThanks\n")
    assert not is_table("a.pdf", b"%PDF-1.7")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.text('xé,;|\t"\n ').map("x{}x".format), min_size=3, max_size=3)),
    st.sampled_from(",;\t|"),
)
def test_text_comes_back_as_it_was_written(rows, separator):
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows([["A", "B", "C"], *rows])

    assert table(written.getvalue()) == [["A", "B", "C"], *rows]


@pytest.mark.parametrize("cell", ['class "A" units', 'class "A"', '12" pipe', 'say "hi", twice'])
def test_quotes_within_a_cell_need_not_be_doubled(cell):
    content = '"A","B"\n' + '"x","y"\n' * 1500 + f'"two\n""lines"" here","y"\n"{cell}","z"\n'

    assert table(content)[1500:] == [["x", "y"], ['two\n"lines" here', "y"], [cell, "z"]]


def test_a_quote_that_would_join_two_cells_is_refused():
    with pytest.raises(InvalidInput, match="Line 2 is not valid CSV"):
        read('"A","B","C"\n"x,"y","z"\n')


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Opłata za księgowanie", "cp1250"),
        ("Částka zaúčtování", "cp1250"),
        ("Wrocław Gdańsk", "cp1250"),
        ("Crème", "cp1252"),
        ("Zürich Genève", "cp1252"),
        ("Société Générale Ações", "cp1252"),
        ("FTSE® Class A £", "cp1252"),
        ("Gilt 3¼% £m", "cp1252"),
        ("Yapı Kredi Eskişehir", "cp1254"),
        ("Сбербанк", "cp1251"),
        ("Πειραιώς", "cp1253"),
        ("トヨタ自動車", "cp932"),
        ("Ēriks £", "utf-8"),
    ],
)
def test_a_short_file_keeps_its_letters(name, encoding):
    assert table(f"A;B\n{name};1".encode(encoding))[1] == [name, "1"]
    plain = "Global Equity Fund;Barclays\0\n" + "Cash;HSBC Holdings\n" * 20
    assert table(f"A;B\n{plain}x;{name}".encode(encoding))[-1] == ["x", name]
