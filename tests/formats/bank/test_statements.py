import pytest

from common.errors import InvalidInput
from formats.bank.camt import MESSAGES
from formats.detection import is_table_content
from tests.formats.bank.samples import MT535, MT940, MT942, camt
from tests.formats.tables.reading import read, table


def columns(content, names, **settings):
    header, *rows = table(content, "a.txt", **settings)
    return [[row[header.index(name)] for name in names.split(", ")] for row in rows]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_each_entry_has_its_account_sign_and_year(line_end):
    content = MT940.replace("\n", line_end)

    assert columns(content, "Account, Date, Value date, Amount, Currency, Reference") == [
        ["0012345", "2027-01-02", "2026-12-31", "1250.5", "EUR", "1.234"],
        ["0012345", "2026-12-31", "2027-01-02", "-0.50", "EUR", "NONREF"],
        ["777", "2026-02-28", "2026-02-28", "1.234", "USD", "03/04/2026"],
    ]
    assert columns(content, "Description, Counterparty, Reversal") == [
        ["GUTSCHRIFT Coupon on Bund", "Larch Fund", False],
        ["Sent in error at :12:30", None, True],
        ["Interest", None, True],
    ]


def test_balances_are_a_second_table():
    assert columns(MT940, "Type, Amount", sheet="balances")[:2] == [
        *(["Opening", "-100"], ["Closing", "1150.00"])
    ]
    assert {sheet for sheet, *_ in read(MT940, sheet="all").rows()} == {"Entries", "Balances"}


def test_an_interim_report_needs_no_balances():
    assert columns(MT942, "Account, Amount, Currency") == [["777", "-10", "CHF"]]
    assert read(MT942).columns[0] == {"name": "Account", "type": "text"}


def test_holdings_take_the_nearest_account_and_their_own_figures():
    assert columns(MT535, "Account, Date, ISIN, Quantity, Price, Price unit, Value, Currency") == [
        ["007", "2026-03-04", "NO0010096985", "-100", "2.5", "NOK", "-250", "NOK"],
        ["MAIN", "2026-03-04", None, "1000", "99.5", "PRCT", "995", "NZD"],
    ]


@pytest.mark.parametrize("kind", MESSAGES.items())
def test_camt_gives_entries_and_the_payments_of_a_batch(kind):
    assert columns(camt(*kind), "Account, Date, Amount, Status, Reference, Description") == [
        ["42", "2026-03-04", "-3", "BOOK", None, None],
        ["42", "2026-03-04", "-9.125", "PDNG", "E9", "Fee"],
    ]
    assert columns(camt(*kind), "Amount, Reference", sheet="Details") == [
        ["-1", "E1"],
        ["-2", "E2"],
    ]


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (MT940.replace("1150,00", "1150,01"), "come to 1150.00 EUR.* is 1150.01 EUR"),
        (MT940.partition(":62F:")[0], "cut short"),
        (MT940.replace("1250,5", "1.250,5"), "Line 6 is not a valid :61:"),
        (MT942.replace("D10,", "D11,"), "debits come to 11, not 10"),
        (MT535.rpartition(":16S:FIN")[0], "cut short"),
        (MT535.replace(":93B::AGGR//FAMT/1000,\n", ""), "lacks its security or its quantity"),
        (MT535.replace("SUBSAFE", "CONFDET"), "no statement of cash or holdings"),
        (camt().replace("2.00", "2.01"), "come to -2 EUR.* is -2.01 EUR"),
        (camt().replace(">3<", ">3,0<"), 'the amount "3,0"'),
    ],
    ids=lambda value: value[-20:],
)
def test_a_faulty_statement_gives_no_rows(content, why):
    with pytest.raises(InvalidInput, match=why):
        read(content)


def test_statements_are_known_by_content():
    assert all(is_table_content(each.encode()) for each in (MT940, MT942, MT535, camt()))
    assert table(f'Id,Message\n1,"\n{MT942}"')[0] == ["Id", "Message"]


def cash_page(number, opens="M", closes="M"):
    return (
        f":20:S{number}\n:25:777\n:28C:51/{number}\n:60{opens}:C260304EUR{number},\n"
        f":61:260304C1,NTRFA\n:62{closes}:C260304EUR{number + 1},\n-\n"
    )


CASH_PAGES = [cash_page(1, opens="F"), cash_page(2), cash_page(3, closes="F")]
HOLDINGS_PAGES = [
    MT535.replace(":98C:", f":28E:{page}\n:98C:") for page in ("1/MORE", "2/MORE", "3/LAST")
]


@pytest.mark.parametrize("pages", [CASH_PAGES, HOLDINGS_PAGES], ids=["MT940", "MT535"])
@pytest.mark.parametrize("lost", range(3))
def test_a_statement_that_lacks_a_page_is_refused(pages, lost):
    rest = "".join(pages[:lost] + pages[lost + 1 :])

    with pytest.raises(InvalidInput, match=f"lacks (page {lost + 1}|the page before page 2)"):
        read(rest)
    assert 3 * len(table(rest, check_totals=False)[1:]) == 2 * len(table("".join(pages))[1:])


@pytest.mark.parametrize("content", [MT940, MT942, MT535, "".join(HOLDINGS_PAGES)], ids=len)
def test_a_statement_that_a_file_repeats_is_read_once(content):
    assert table(content * 2) == table(content)


def test_so_is_one_in_camt():
    assert table(f"<All>{camt() * 2}</All>") == table(camt())
