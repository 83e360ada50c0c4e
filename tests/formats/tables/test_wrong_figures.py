"""Files in which a figure could come out wrong, or a total as a row. A bar ends a line."""

import io

import pytest
import xlsxwriter

from common.errors import InvalidInput
from tests.formats.pdf.writer import Writer
from tests.formats.tables.reading import read, table, workbook

FUNDS = "Fund,NAV,Ccy|" + "".join(f"F{n},1{n}.50,USD|" for n in range(5))


def rows(text, **settings):
    return table(text.replace("|", "\n"), **settings)[1:]


def values(text, **settings):
    return [row[-1] for row in rows(text, **settings)]


def page(*cells):
    lines = "".join(f"<tr><td>A</td><td>{cell}</td></tr>" for cell in cells)
    return f"<table><tr><th>Fund</th><th>NAV</th></tr>{lines}</table>"


@pytest.mark.parametrize(
    "label",
    ["*** TOTAL ***", "T O T A L", "Gesamtergebnis", "合計", "Fund total (USD)", "All funds"],
)
def test_a_total_is_no_row_however_it_is_labelled(label):
    assert values(f"Fund,NAV|A,10.25|B,20.50|{label},30.75|") == ["10.25", "20.50"]


def test_a_subtotal_after_the_names_of_its_group_is_known_by_its_sum():
    text = "Fund,Class,Ccy,Name,Value|A,I,USD,x,10|A,I,USD,y,20|A,I,USD,Total,{}|B,I,USD,x,5|"

    assert values(text.format(30)) == ["10", "20", "5"]
    assert values(text.format(25)) == ["10", "20", "25", "5"]


@pytest.mark.parametrize(
    ("unit", "scale"),
    [("USD k", "thousands"), ("T€", "thousands"), ("EUR Mio", "millions"), ("$bn", "billions")],
)
def test_a_scale_is_known_both_in_a_title_and_under_a_name(unit, scale):
    assert read(f"Values ({unit})\n\nFund,NAV\nA,12\nB,3\n").scale == scale
    assert table(f"Fund,NAV\n,{unit}\nA,12\nB,3\n")[:2] == [["Fund", f"NAV {unit}"], ["A", "12"]]


def test_a_scale_joins_the_name_above_it():
    head = "Fund,NAV,Fees\n,£000,USD m\n"

    assert table(f"{head}A,1200,5\nB,300,6\n{head}C,1,2\n") == [
        ["Fund", "NAV £000", "Fees USD m"],
        ["A", "1200", "5"],
        ["B", "300", "6"],
        ["C", "1", "2"],
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"{FUNDS}G,12.50",
        f"{FUNDS.replace(',USD', '').replace(',Ccy', '')}G,12",
        "Fund     NAV   Ccy|" + "A      11.50   USD|" * 5 + "B      12.",
        page("11.50", "12.50").partition("2.50")[0],
    ],
)
def test_a_file_that_stops_within_a_row_is_refused(text):
    with pytest.raises(InvalidInput, match="cut short"):
        rows(text)


def test_a_last_row_that_is_only_short_is_read():
    assert rows(f"{FUNDS}G,12|")[-1] == ["G", "12", None]
    assert rows(f"{FUNDS}G,12", skip_footer=0)[-1] == ["G", "12", None]
    assert rows(f"{FUNDS}G,12,USD")[-1] == ["G", "12", "USD"]


def test_a_trailer_that_counts_more_records_than_there_are_fails_the_file():
    assert len(rows(f"{FUNDS}Record count: 7|")) == len(rows(f"{FUNDS}TRL,5,|")) == 5
    with pytest.raises(InvalidInput, match="counts 50 records"):
        rows(f"{FUNDS}Record count: 50|")


@pytest.mark.parametrize(
    "cell",
    [
        "<s>101</s> 102",
        '<span style="text-decoration:line-through"><b>98</b></span> 102',
        '<span style="display:none"><b>9</b></span>102',
        '102<font style="visibility:hidden">00</font>',
    ],
)
def test_struck_out_and_hidden_digits_are_no_part_of_a_number(cell):
    assert values(page(cell)) == ["102"]


def test_a_footnote_s_mark_that_is_raised_by_a_style_is_no_digit():
    assert values(page('1.5<span style="vertical-align:super">2</span>')) == ["1.5²"]


@pytest.mark.parametrize(
    "text",
    [
        "Fund           NAV   Units|A    -    1,234.50      10|B            34.50      20|",
        "Fund           NAV   Units|A    (    1,234.50)     10|B            34.50      20|",
        "Fund       NAV    Text|A     1,234.50 DR Fee|B        34.50    Coupon|",
    ],
)
def test_a_sign_in_fixed_width_text_stays_with_its_amount(text):
    assert [row[:2] for row in rows(text)] == [["A", "-1234.50"], ["B", "34.50"]]


def accounts(minus):
    """As Excel prints them, with the sign at the left of its cell."""
    lines = [["Fund", "ISIN", "Units", "NAV"], ["A", "X", "10", "1.50"], ["B", "Y", "20", "2.50"]]
    writer = Writer().rows(80, lines)
    writer.text(405, 95, minus)
    return writer.pdf()


def test_a_minus_between_two_figures_is_not_given_to_the_wrong_one():
    right = ["A", "X", "10", "-1.50"]
    assert table(accounts("-$"))[1] == right
    assert table(accounts("-"), column_edges=["120", "300", "402"])[1] == right
    text = "Fund  Units         NAV\nA        10  -     1.50\nB        20        2.50\n"
    for content in (accounts("-"), text):
        with pytest.raises(InvalidInput, match="minus sign"):
            table(content)


@pytest.mark.parametrize("wraps", [False, True])
def test_a_last_page_with_only_closing_lines_is_of_the_same_table(wraps):
    head = ["Security", "ISIN", "Units", "Price", "Value"]
    held = [[name, "GB01", "100", "1.50", "150.25"] for name in "ABC"]
    foot = [["Total investments at their market value", "", "", "", "450.75"]]
    foot += [["Cash", "", "", "", "10.00"], ["Total assets", "", "", "", "460.75"]]
    writer = Writer().rows(80, [head, *held]).new_page().rows(70, [head])
    if wraps:
        writer.text(40, 85, "Total investments at their")
        writer.text(560, 90, "450.75", right=True)
        writer.text(40, 95, "market value")
    writer.rows(110 if wraps else 85, foot[wraps:])

    assert [row[-1] for row in table(writer.pdf())[1:]] == [*["150.25"] * 3, "10.00"]


def test_formulas_that_all_stand_at_zero_were_never_calculated():
    data = workbook({"S": [["Fund", "Units", "NAV"], ["A", 2, "=B2*10"]]})

    assert table(data)[1] == ["A", "2", "#UNCALCULATED"]


def test_a_merged_name_is_that_of_each_row_and_a_merged_amount_counts_once():
    data = io.BytesIO()
    with xlsxwriter.Workbook(data) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Fund", "Class", "Units", "NAV", "Fee"])
        sheet.merge_range("A2:A3", "Alpha")
        sheet.merge_range("D2:D3", 100)
        for line, name in enumerate("IR", 1):
            sheet.write_row(line, 1, [name, 5])
            sheet.write_formula(line, 4, "=1", value=line - 1)

    assert table(data.getvalue())[1:] == [
        ["Alpha", "I", "5", "100", "0"],
        ["Alpha", "R", "5", None, "1"],
    ]


def test_in_html_an_amount_that_spans_rows_counts_once():
    spans = "".join(f"<td rowspan=2>{cell}" for cell in ("Alpha", "4711", "1.25", "100"))
    head = "<tr><th>Fund<th>Account<th>FX rate<th>NAV<th>Class<th>Units"

    assert rows(f"<table>{head}<tr>{spans}<td>I<td>5<tr><td>R<td>6</table>") == [
        ["Alpha", "4711", "1.25", "100", "I", "5"],
        ["Alpha", "4711", "1.25", None, "R", "6"],
    ]


@pytest.mark.parametrize("label", ["Net assets", "Total net assets", "NAV (USD)"])
@pytest.mark.parametrize("foot", ["", "|Source: the administrator|"])
def test_net_assets_under_the_rows_that_they_add_up_are_no_row(label, foot):
    text = f"Name,Ccy,Value|A,USD,10.25|B,USD,20.50|{label},USD,30.75|{foot}"

    assert values(text) == ["10.25", "20.50"]
    assert values(f"Fund,Name,Value|F,A,1.25|F,B,2.50|F,{label},3.75|") == ["1.25", "2.50"]


@pytest.mark.parametrize(
    "foot",
    [
        "Net assets,USD,30.75|Shares in issue,,10|NAV per share,USD,3.075|",
        "Net assets,,30.75|Shares in issue,,10|NAV per share,,3.075|",
        "Gross assets,USD,30.75|Net asset value,USD,30.75|Price per share,USD,3.075|",
        "Total net assets,USD,30.75|NAV per share,USD,3.075|",
    ],
)
def test_net_assets_and_the_figures_that_follow_them_are_no_holdings(foot):
    assert values(f"Name,Ccy,Value|A,USD,10.25|B,USD,20.50|{foot}") == ["10.25", "20.50"]


def test_the_net_assets_of_each_fund_are_checked_against_its_holdings():
    text = "Fund,Name,Value|F,A,1.25|F,B,2.50|F,NAV,3.75|" + "G,A,1.50|" * 40 + "G,NAV,{}|"
    text += "H,A,2.25|" * 10

    assert values(text.format("60.00")) == ["1.25", "2.50", *["1.50"] * 40, *["2.25"] * 10]
    with pytest.raises(InvalidInput, match=r"61\.50.*60\.00"):
        rows(text.format("61.50"))


@pytest.mark.parametrize(
    "text",
    [
        "Item,Value|Investments,10.25|Cash,20.50|Net assets,30.75|NAV per share,3.075|",
        "Item,Value|Equities,10.25|Bonds,20.50|Net assets,30.75|NAV per share,3.075|",
        "Item,Note,Value|Investments,1,10.25|Cash,2,20.50|Net assets,,30.75|NAV per share,,3.075|",
        "Fund,Basis,Amount|A,Bid,1250|B,Bid,1250|C,NAV,2500|D,Bid,700|",
        "Ticker,Units|A,100|B,200|NAV,300|X,50|",
    ],
)
def test_a_row_named_like_net_assets_stays_in_accounts_and_where_its_sum_may_be_chance(text):
    assert len(rows(text)) == 4


@pytest.mark.parametrize(
    "foot",
    [
        "Total,,,30.75|of which pledged,,,10.25|",
        "Total,,,30.75|Gross exposure,,,41.00|",
        "Total,,,30.75|Previous day,,,30.00|Change,,,0.75|",
        "Net assets,,,30.75|Shares outstanding,,,10|Price per share,,,3.075|",
        "Fondsvermögen,,,30.75|Umlaufende Anteile,,,10|Anteilwert,,,3.075|",
    ],
)
def test_the_figures_that_close_a_valuation_are_no_holdings(foot):
    assert values(f"Name,ISIN,Units,Value|A,X,7,10.25|B,Y,8,20.50|{foot}") == ["10.25", "20.50"]


def test_a_label_that_ends_in_a_percentage_is_still_a_label():
    text = "Name,ISIN,Units,Value|A,X,7,10.25|B,Y,8,20.50|TOTAL INVESTMENTS - 96.1%,,,30.75|"
    text += "Other assets less liabilities - 3.9%,,,1.25|NET ASSETS - 100.0%,,,32.00|"

    assert values(text) == ["10.25", "20.50", "1.25"]


def test_brackets_in_cells_of_their_own_do_not_leave_an_amount_positive():
    with pytest.raises(InvalidInput, match="Row 3 has a minus sign or a bracket"):
        rows("Fund,,Value,|A,$,1200.50,|B,(,400.25,)|C,,10.00,|")


def test_net_assets_that_are_no_sum_are_a_row():
    assert values("Item,Value|Units,10|Price,2.5|Net assets,25|") == ["10", "2.5", "25"]


@pytest.mark.parametrize(
    "text",
    [
        "Type,Fund,Amount|D,A,1000.00|D,B,234.56|T,2,1234.56|",
        "Type,Fund,Ccy,Amount|D,A,USD,1000.00|D,B,USD,234.56|T,0004,1234.56|",
        "Ticker,Units,Amount|A,7,1000.00|B,8,234.56|T,2,1234.56|",
        "Type,Fund,Amount|D,A,1000.00|D,B,234.56|T,2|",
    ],
)
def test_a_trailer_record_is_no_row(text):
    assert values(text) == ["1000.00", "234.56"]


def test_a_trailer_that_disagrees_is_refused_and_a_ticker_is_a_row():
    assert values("Ticker,Units,Amount|A,7,10.50|B,8,20|T,2,45.10|") == ["10.50", "20", "45.10"]
    with pytest.raises(InvalidInput, match="could be a total"):
        rows("Type,Fund,Amount|D,A,1000.00|D,B,234.56|T,3,1300.00|")


def test_a_maturity_with_a_short_year_is_in_this_century():
    assert rows("Issued,Maturity|22/10/98,22/10/73|22/10/21,22/10/1999|") == [
        ["1998-10-22", "2073-10-22"],
        ["2021-10-22", "1999-10-22"],
    ]


@pytest.mark.parametrize("code", ["1e5", "12E345"])
def test_an_identifier_is_no_power_of_ten(code):
    assert rows(f"Security ID,Units|1001,1e3|{code},2|") == [["1001", "1000"], [code, "2"]]
