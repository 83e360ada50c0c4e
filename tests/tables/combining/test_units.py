"""Figures in other currencies or scales are neither added up nor matched."""

import pytest

from tests.handling.support import save, step
from tests.tables.combining.support import MAIL, keep, output, through
from tests.tables.loading.support import told

TOTAL = step("summarise", sum="N", files="together")
UNPIVOT = step("unpivot", keep="Fund, Class", name="Kind", value="Amount")


def send(inbox, name, sign="", title="NAV"):
    text = f"{title}\n\nFund,Class,N\n{name},I,{sign}1.50\n{name},R,{sign}2.25\n"
    inbox.receive(name, attachments={f"{name}.csv": text.encode()})


def mapped(**column):
    return step("map_columns", columns=["Fund", "Class", {"name": "N"} | column])


def query(text):
    return step("query_tables", query=text)


def test_a_total_follows_its_column_back_to_the_files(inbox):
    send(inbox, "One", "$")
    send(inbox, "Two", "€")
    converted = mapped(expression='N * (2 if Fund == "Two" else 1)')
    in_sql = query("select N * (case Fund when 'Two' then 2 else 1 end) as N from input")
    flows = {
        "mapped": [converted, TOTAL],
        "queried": [in_sql, TOTAL],
        "both": [converted, query("select sum(N) from input")],
        "grouped": [query("select Fund, sum(N) from input group by all order by 1")],
        "chosen": [query("select sum(N) from input where Fund = 'One'")],
        "renamed": [
            mapped(name="V", **{"from": "N"}),
            step("summarise", sum="V", files="together"),
        ],
        "unpivoted": [UNPIVOT, step("summarise", sum="Amount", files="together")],
        "summed": [query("select Class, round(sum(n), 2) from input group by 1")],
    }

    done = {name: through(*MAIL, *steps, name=name) for name, steps in flows.items()}

    assert {n: "is in $, and in € in Two.csv" in e.error or output(e) for n, e in done.items()} == {
        **{name: ["11.25"] for name in ("mapped", "queried", "both")},
        **{"grouped": ["One,3.75", "Two,3.75"], "chosen": ["3.75"]},
        **dict.fromkeys(["renamed", "unpivoted", "summed"], True),
    }


def test_the_columns_of_one_file_keep_their_currencies_through_unpivot(inbox):
    inbox.receive(attachments={"One.csv": "Fund,Class,US,EU\nF,I,$1.50,€2.25\n".encode()})

    def total(by):
        return through(*MAIL, UNPIVOT, step("summarise", by=by, sum="Amount"), name=by)

    assert "Amount is in $, and in €" in total("Fund").error
    assert output(total("Kind")) == ["US,1.50", "EU,2.25"]


@pytest.mark.parametrize(
    ("held", "given", "why"),
    [
        (["$"], ["€"], "N is in €, and in $ in"),
        (["", "NAV in millions"], ["", "NAV in thousands"], "N is in thousands, and in millions"),
    ],
)
def test_figures_in_other_units_are_not_matched(inbox, held, given, why):
    send(inbox, "Books", *held)
    send(inbox, "Custody", *given)
    books, custody = ([save(subject_contains=each), MAIL[1]] for each in ("Books", "Custody"))
    same, doubled = mapped(), mapped(expression="N * 2")
    through(*books, keep("Held"), doubled, keep("Converted"), name="Fill")

    def compared(name, *steps, key="Class", **other):
        compare = step("compare_rows") | {"with": {"key": key, "columns": "N", **other}}
        return through(*steps, compare, name=name)

    assert why in compared("table", *custody, table="Held").error
    assert why in compared("step", *books, same | {"name": "B"}, *custody, step="B").error
    assert "2 different" in told(compared("ours", *custody, doubled, table="Held"))
    assert "2 different" in told(compared("theirs", *custody, table="Converted"))
    assert "4 breaks" in told(compared("apart", *custody, key="Fund, Class", table="Held"))
