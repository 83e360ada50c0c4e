import pytest

from common.errors import InvalidInput
from formats.tables.values import convert
from tests.formats.tables.reading import read, table


def column(*cells, **settings):
    reading = read("Key;Value\n" + "".join(f"k;{cell}\n" for cell in cells), **settings)
    return reading.columns[1]["type"], [row[1] for *_, row in reading.rows()]


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("1,234.50", "1234.50"),
        ("1.234,50", "1234.50"),
        ("1\u00a0234,5", "1234.5"),
        ("1'234.5", "1234.5"),
        ("12,34,567.5", "1234567.5"),
        ("(98.70)", "-98.70"),
        ("98.7-", "-98.7"),
        ("−98.7", "-98.7"),
        ("($1,200.00)", "-1200.00"),
        ("1.2345E+03", "1234.5"),
        ("35.50 DR", "-35.50"),
        ("1,250.00Cr", "1250.00"),
        ("-35,50 PLN", "-35.50"),
        ("(EUR 1 000,50)", "-1000.50"),
        ("USD 35.50 DR", "-35.50"),
        ("+ $1,150.00", "1150.00"),
        ("12,50 zł", "12.50"),
        ("$250,000", "250000"),
        ("0,125", "0.125"),
        ("CHF 1'200.\u2013", "1200.00"),
        ("-15,-", "-15.00"),
        ("\u20115.10", "-5.10"),
        ("１２", "12"),
        ("123456789012345678901234567890.12", "123456789012345678901234567890.12"),
    ],
)
def test_an_amount_is_exact_however_it_is_written(cell, number):
    assert column(cell) == ("number", [number])
    assert convert(cell, "number") == number


@pytest.mark.parametrize(
    "cell",
    ["00123", "4111111111111111", "+442071234567", "123456E10", "1.2.10", "12-03-45", "2026-02-30"],
)
def test_what_only_looks_like_a_number_or_a_date_stays_text(cell):
    assert column(cell) == ("text", [cell])


@pytest.mark.parametrize(
    "cell",
    [
        "31/01/2026",
        "1/31/26",
        "31.01.2026",
        "2026/1/31",
        "31-Jan-26",
        "January 31, 2026",
        "31JAN2026",
        "2026.01.31.",
        "31. 1. 2026",
        "31. Jänner 2026",
        "31 janv. 2026",
        "31 de enero de 2026",
        "31 stycznia 2026 r.",
        "2026. január 31.",
        "31-gen-26",
    ],
)
def test_a_date_comes_out_in_iso_form(cell):
    assert column(cell) == ("date", ["2026-01-31"])


def test_one_time_of_day_gives_every_date_a_time():
    assert column("2026-01-30", "1/31/2026 12:05 AM", "2026-02-01T10:00:00Z") == (
        "datetime",
        ["2026-01-30T00:00:00", "2026-01-31T00:05:00", "2026-02-01T10:00:00+00:00"],
    )


@pytest.mark.parametrize(
    ("cell", "setting", "choice", "value"),
    [
        ("03/04/2026", "day_first", True, "2026-04-03"),
        ("03/04/2026", "day_first", False, "2026-03-04"),
        ("1,234", "decimal_mark", ",", "1.234"),
        ("1.234", "decimal_mark", ",", "1234"),
    ],
)
def test_two_readings_stop_it_until_the_setting_is_given(cell, setting, choice, value):
    with pytest.raises(InvalidInput, match=f'Row 2, column "Value": "{cell}" could be') as refusal:
        column(cell)

    assert refusal.value.field == setting
    assert column(cell, **{setting: choice})[1] == [value]


def test_a_cell_far_down_settles_its_column():
    assert column(*["03/04/2026"] * 5000, "13/04/2026")[1][0] == "2026-04-03"
    assert column(*["12"] * 5000, "012")[0] == "text"


def test_another_column_settles_it():
    assert table("A;B;C;D\n1,234;2,5;03/04/2026;04/13/2026")[1] == [
        *("1.234", "2.5", "2026-03-04", "2026-04-13")
    ]


def test_commas_between_cells_settle_a_point_but_not_a_comma():
    assert table("A,B\nx,1.234")[1] == ["x", "1.234"]
    with pytest.raises(InvalidInput, match="Decimal mark"):
        read('A,B\nx,"1,234"')


def test_words_for_no_value_are_empty_only_among_values():
    assert column("1", "n/a") == ("number", ["1", None])
    assert column("NA", "ZA") == ("text", ["NA", "ZA"])
    assert column("TRUE", "false") == ("boolean", [True, False])


@pytest.mark.parametrize("cell", [" -   ", "--", "\u2013", " $ -   ", "#N/A Field Not Applicable"])
def test_an_accountant_s_dash_leaves_its_column_numbers(cell):
    assert column("1,200.50", cell) == ("number", ["1200.50", None])
    assert convert(cell, "number") is None


def test_an_identifier_neither_keeps_its_guard_nor_gains_digits():
    assert column('="00123"') == ("text", ["00123"])
    assert column("1.23457E+15") == ("text", ["1.23457E+15"])
    assert column("1.23457E+11") == ("text", ["1.23457E+11"])


def test_the_cell_that_makes_text_of_numbers_is_named():
    assert '"#REF!" is not a number like the rest (Row 3)' in read("A,B\nx,1\ny,#REF!").notes[-1]


def test_amounts_in_several_currencies_keep_them():
    assert column("$5", "€5") == ("text", ["$5", "€5"])


@pytest.mark.parametrize(
    ("text", "type", "value"),
    [
        ("007", "number", "7"),
        ("12.5%", "number", "0.125"),
        ("46085", "date", "2026-03-04"),
        ("46085.5", "datetime", "2026-03-04T12:00:00"),
        ("20260304", "date", "2026-03-04"),
        ("No", "boolean", False),
        (" ", "date", None),
    ],
)
def test_a_chosen_type_reads_more(text, type, value):
    assert convert(text, type) == value


@pytest.mark.parametrize(
    ("text", "type", "why"),
    [("1,234", "number", "Decimal mark"), ("1/2/26", "date", "Day-first"), ("x", "date", "not a")],
)
def test_a_chosen_type_does_not_guess(text, type, why):
    with pytest.raises(InvalidInput, match=why):
        convert(text, type)


@pytest.mark.parametrize(
    "cell", ["TOP 10", "CAD123", "EUR 000", "12 ABC", "-5.00 DR", "12DR", "12€50"]
)
def test_letters_beside_digits_need_not_make_an_amount(cell):
    assert column(cell) == ("text", [cell])


def test_currency_codes_get_a_column_of_their_own():
    assert table("Amount;Amount currency\n1,50 EUR;a\nn/a;b\nUSD -2,25;c") == [
        ["Amount", "Amount currency 2", "Amount currency"],
        ["1.50", "EUR", "a"],
        [None, None, "b"],
        ["-2.25", "USD", "c"],
    ]


@pytest.mark.parametrize(
    "cells", [("US$5", "HK$5"), ("$5", "5 EUR"), ("5.00", "7.00 CR"), ("5.00", "0.50 CR")]
)
def test_a_mark_that_tells_rows_apart_is_never_dropped(cells):
    assert column(*cells) == ("text", list(cells))


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("16-03-26", "2026-03-16"),
        ("20230522", "2023-05-22"),
        ("20230522;093105", "2023-05-22T09:31:05"),
    ],
)
def test_a_heading_makes_a_date_of_what_could_be_a_code(cell, value):
    assert table(f'TradeDate,Update\n"{cell}","{cell}"')[1] == [value, cell]


def test_one_number_that_is_no_date_keeps_its_column_numbers():
    assert table("Date,B\n" + "20230522,x\n" * 1500 + "20231399,y")[1] == ["20230522", "x"]


def test_custom_settles_what_has_one_real_answer():
    assert table("A;B\n02.03.2026;1,50")[1] == ["2026-03-02", "1.50"]
    assert table('A,B\n"1,000","€250,000"')[1] == ["1000", "250000"]


@pytest.mark.parametrize(
    "row",
    ["02.03.2026;1.50", "02/03/2026;1,50", "02-03-26;1", "x;€1,234", "x;$1.234", "x;R$ 1,234"],
)
def test_it_still_asks_where_there_are_two(row):
    with pytest.raises(InvalidInput, match="could be"):
        read(f"Date;B\n{row}")


@pytest.mark.parametrize(
    ("text", "day_first", "advice"),
    [
        ("16/12/2026", False, "If the day comes first in it, set Day-first dates to yes."),
        ("12/16/2026", True, "If the month comes first in it, set Day-first dates to no."),
        ("16/16/2026", True, "Correct it, or read it as text."),
    ],
)
def test_a_date_in_the_other_order_names_the_setting(text, day_first, advice):
    with pytest.raises(InvalidInput) as refusal:
        convert(text, "date", day_first)

    assert str(refusal.value) == f'"{text}" is not a date. {advice}'


@pytest.mark.parametrize("cells", [["16/12/2026"], ["01/12/2026", "02/12/2026", "16/12/2026"]])
def test_a_column_that_is_text_for_the_order_of_its_dates_names_the_setting(cells):
    reading = read("Key;Value\n" + "".join(f"k;{cell}\n" for cell in cells), day_first=False)

    assert reading.notes[-1].endswith("If the day comes first in it, set Day-first dates to yes.")


def test_zero_is_on_neither_side():
    assert column("0.00", "7.00 CR") == ("number", ["0.00", "7.00"])


def test_an_account_s_number_does_not_settle_the_decimal_mark():
    with pytest.raises(InvalidInput, match="could be"):
        read('Account No.,Units\n12.345.678,"1,000"')


def test_dates_that_a_spreadsheet_has_half_swapped_are_no_dates():
    assert column("2026-11-03", "2026-12-03", "13/03/2026")[0] == "text"
    assert column("2026-03-11", "2026-03-12", "13/03/2026")[0] == "date"
