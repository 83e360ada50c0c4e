from datetime import date, datetime
from decimal import Decimal

import pytest

from tables.mapping.cells import text_of
from tables.mapping.expressions import Expression

CELLS = {
    "Net Assets": Decimal("12345678901234567890.10"),
    "Units": Decimal(3),
    "NAV [USD]": Decimal("2.5"),
    "Fund": "Macro",
    "Day": date(2026, 3, 1),
    "Blank": None,
    "Fee": "9.50",
    "Cut": datetime.fromisoformat("2026-03-02T16:00:00+01:00"),
    "Sent": datetime.fromisoformat("2026-03-02T16:00:00Z"),
    "Loss": "(1,200)",
    "Time": datetime.fromisoformat("2026-03-02T16:00:00"),
    "Long": "x" * 60_000,
}


def result(text):
    return text_of(Expression(text).values(lambda name: [CELLS[name]] * 2, 2)[1])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.1 + 0.2", "0.3"),
        ("0.12345678901234567890123 * 1", "0.12345678901234567890123"),
        ("[Net Assets] * Units", "37037036703703703670.30"),
        ("round([NAV [USD]]])", "3"),
        ("round(2 / Units, 4)", "0.6667"),
        ("-Units * 0", "0"),
        ("Blank * 2", ""),
        ("coalesce(Blank, 0) + 1", "1"),
        ("Units / Blank if Blank else None", ""),
        ('"é [Fund] " + upper(Fund) if Units > 2.5 else ""', "é [Fund] MACRO"),
        ("concat(left(Fund, 2), Blank, right(Fund, 1), Units)", "Mao3"),
        ('mid(Fund, find(Fund, "c"), 2)', "cr"),
        ('find(Fund, "z")', "0"),
        ('concat(split("a / b/c", "/", 2), split("a/b", "/", -1), split("a", "/", 2))', "bb"),
        (r'extract("Ref T-17 of 3", r"T-([0-9]+)\b")', "17"),
        ('matches(Long, "^(x+x+)+y") or matches(Blank, "")', "false"),
        ('add_months(parse_date("31012026", "%d%m%Y"), 1)', "2026-02-28"),
        ('format_date(month_end(Day), "%d %b %y")', "31 Mar 26"),
        ("date(year(Day), month(Day) + 1, day(Day) + weekday(Day))", "2026-04-08"),
        ("concat(Cut - Sent, Sent - Cut)", "00"),
        ('concat("1417" + "1012", Fee, "-" + Fee)', "141710129.50-9.50"),
        ('max("1417", "1012") if Fund > "100" and Fee >= Fee else None', "1417"),
        ('Time <= "2026-03-02" and Time == "2026-03-02" and Time >= "2026-03-02"', "true"),
        ('Time > "2026-03-02" or Time < "2026-03-02" or Time <= "2026-03-02T00:00"', "false"),
        ('Fee + "-1"', "9.50-1"),
        ('format_date(Day, "%Y.%m") > "2025.12"', "true"),
        ("Day - 1", "2026-02-28"),
        ('Day >= "2026-03-01" and "ac" in Fund', "true"),
    ],
)
def test_an_expression_is_exact(text, expected):
    assert result(text) == expected


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("Net Assets / 2", "square brackets"),
        ('extract(Fund, "(?=a)")', "RE2"),
        ('format_date(Day, "%999999Y")', "layout"),
        ('parse_date("1 2 2026", "%m %m %Y")', "no date"),
        ("add_months(Day, 99999)", "no date"),
        ("year(Fund)", "needs a date"),
        ("Fund.upper()", "no such function"),
        ("Fund.__class__", "can only use"),
        ("open('x')", "no such function"),
        ("9 ** 9 ** 9", "can only use"),
        ("f'{Units:>99999999}'", "can only use"),
        (r"'a\0'", "stands for no character"),
        (r"'\ud800'", "stands for no character"),
        ("1e999999", "no number"),
        ("1+" * 400 + "1", "too many parts"),
        ("1" * 1001, "1,000 characters"),
        ("Fund * 99999", "needs a number"),
        ("1e90 * 1e90", "100 digits"),
        ("Long + Long", "100,000 characters"),
        ("replace(Long, 'x', Long)", "100,000 characters"),
        ("Units / 0", "divides by zero"),
        ("Units == '3'", "compares the number"),
        ("coalesce(Fee, 0) + Loss", "adds the text '9.50'"),
        ("Fee > '100'", "in order"),
        ("min('9', '100')", "in order"),
        ("max('02/03/2026', '01/04/2026')", "in order"),
        ("Cut == '2026-03-02T16:00:00'", "only one has a time zone"),
        ("Cut <= '2026-03-02'", "Write a time with its zone"),
        ("max('-1.50', '-2.50')", "in order"),
        ("round()", "wrong number"),
    ],
)
def test_what_is_unsafe_or_wrong_is_refused_with_a_reason(text, why):
    with pytest.raises(ValueError, match=why):
        result(text)
