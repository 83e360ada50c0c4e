from html import unescape

import pytest
from django.utils import timezone
from lxml import html

from monitoring.models import Expectation
from records.models import SavedEmail
from tables.query.service import Question, answer
from tests.drafting.reports import COLUMNS, DAYS, at, confirmation, pack
from tests.drafting.screen import ScreenPage
from tests.formats.pdf.writer import Writer
from tests.support.actors import SYSTEM
from tests.support.api_client import api_client
from tests.support.mail import make_email
from tests.support.workflows import activate, settle, stuck
from workflows.models import Schedule, Workflow

CSV = "Account,Date,ISIN,Quantity,Note\nA1,{day},XS0000000017,10,x\nA1,{day},XS0000000025,20,y\n"


@pytest.fixture
def screen(client, editor):
    return lambda email: ScreenPage(client, f"/turn-into-table/?email={email.pk}")


@pytest.fixture
def arrives(inbox):
    def arrives(raw):
        inbox.receive(raw=raw, at=timezone.now())
        Schedule.objects.update(due_at=timezone.now())
        settle()

    return arrives


def rows(query):
    return [list(row.values()) for row in answer(Question(query=query), SYSTEM, 100).rows]


def positions(day, text=CSV, name="pos_{day}.csv", subject="Positions", **more):
    files = {name.format(day=day): text.format(day=day).encode()}
    return make_email(f"{subject} {day}", attachments=files, **more), at(day)


def mend(client):
    (address,) = html.fromstring(client.get("/attention/").content).xpath(
        "//a[contains(., 'Mend')]/@href"
    )
    return ScreenPage(client, unescape(address))


def test_columns_are_renamed_retyped_and_dropped_and_the_history_is_left_out(screen, received):
    page = screen(received(positions(DAYS[0]), positions(DAYS[1])))

    page.click("Drop Note").do(name="Book", name_3="Units", type_1="text")
    assert page.columns == ["Account", "Date", "ISIN", "Units"]
    assert "Two columns are named" in page.do("next", name_2="units").alerts
    page.do("next", name_2="ISIN").do(history=False, due=False, check_0=False).finish()

    assert rows("select * from Book order by Units") == [
        ["A1", "2026-03-17", "XS0000000017", "10"],
        ["A1", "2026-03-17", "XS0000000025", "20"],
    ]
    assert not Expectation.objects.exists()
    assert "isin" not in str(Workflow.objects.get().version.definition)
    assert "does this already" in page.do("finish").alerts


def test_a_part_of_the_name_that_becomes_a_column_may_differ(screen, received):
    text = "ISIN,Quantity\nXS0000000017,10\nXS0000000025,20\n"
    macro, _ = positions(DAYS[0], text, "pos_MACRO_{day}.csv")
    page = screen(received((macro, at(DAYS[0], 5)), positions(DAYS[0], text, "pos_ASIA_{day}.csv")))

    assert "pos_MACRO_*.csv" in page.do("next").text
    page.do("back").click("ASIA").do("next", name="Book", name_1="Fund")

    assert "files named pos_*.csv" in page.text
    assert "for the same Fund and Date" in page.text
    page.finish()
    assert rows("select distinct Fund, Date from Book order by 1") == [
        ["ASIA", "2026-03-16"],
        ["MACRO", "2026-03-16"],
    ]


def twice_a_day(name, subject, parts, date="Date"):
    for day in DAYS[:2]:
        for n, part in enumerate(parts):
            text = f"{date},ISIN,Quantity\n{day},XS0000000017,1{n}\n{day},XS0000000025,2{n}\n"
            own = part.format(run=f"9{day.day}")
            raw, _ = positions(day, text, name.replace("#", own), subject.replace("#", own))
            yield raw, at(day, 6 + n)


@pytest.mark.parametrize(
    ("mail", "count"),
    [
        (("pos_#_{day}.csv", "Positions", ["10442", "20871"]), 8),
        (("pos_{day}.csv", "Positions - # -", ["Macro", "Asia"]), 8),
        (("fills_{day}_#.csv", "Fills", ["1100", "1700"], "Trade date"), 8),
        # These are versions of one report.
        (("pos_{day}.csv", "Positions - # -", ["Estimate", "Final"]), 4),
        (("pos_{day}.csv", "#Positions -", ["", "Look: "]), 4),
        (("pos_{day}_#.csv", "Positions", ["1100", "1700"]), 4),
        (("pos_{day}_#.csv", "Positions", ["{run}1", "{run}2"]), 4),
    ],
)
def test_reports_that_only_their_names_tell_apart_are_all_kept(screen, received, mail, count):
    screen(received(*twice_a_day(*mail))).do("next", name="Book").finish()

    assert (len(rows("select * from Book")), stuck()) == (count, [])


def test_a_late_entry_does_not_replace_the_rest_of_its_day(screen, received):
    first = "Account,Booking date,Amount\nA1,2026-03-16,1\nA1,2026-03-16,2\n"
    second = "Account,Booking date,Amount\nA1,2026-03-16,4\nA1,2026-03-17,8\n"

    page = screen(received(positions(DAYS[0], first), positions(DAYS[1], second)))
    page.do("next", name="Book").finish()

    assert rows("select sum(Amount) from Book") == [["15"]]


def test_a_date_with_two_readings_is_asked_about(screen, received):
    page = screen(received(positions(DAYS[0], CSV.replace("{day}", "03/04/2026"))))

    assert "could be" in page.do("next").alerts
    page.click("The day comes first")

    assert not page.alerts
    assert "2026-04-03" in page.text


def test_a_heading_cannot_write_a_tag_or_markup(screen, received):
    tagged = received(positions(DAYS[0], CSV.replace("Note", "{{{{subject}}}}")))
    marked = received(positions(DAYS[1], CSV.replace("Note", "<script>x</script>")))

    assert "would be taken for a tag" in screen(tagged).alerts
    assert not screen(marked).form.xpath("//script")


def test_a_second_sender_feeds_the_same_table(screen, received):
    screen(received(positions(DAYS[0]))).do("next", name="Book").finish()
    text = (
        "Nominal;ISIN;Portfolio;As of;Desk\n5;XS0000000017;B2;{day};r\n6;XS0000000033;B2;{day};s\n"
    )
    raw, _ = positions(DAYS[0], text, "h{day}.csv", "Holdings", sender="ops@contoso.example")
    page = screen(received((raw, at(DAYS[0], 9))))

    assert "That table exists" in page.do("next", name="Book").alerts
    assert page.matched == {
        "Account": "Portfolio",
        "Date": "As of",
        "ISIN": "ISIN",
        "Quantity": "Nominal",
        "Note": "",
    }
    page.do("match:4", from_4="Desk").do("next").finish()

    assert rows("select Account, sum(Quantity), max(Note) from Book group by 1 order by 1") == [
        ["A1", "30", "y"],
        ["B2", "11", "s"],
    ]
    assert sorted(map(str, Workflow.objects.all())) == [
        "Load Book",
        "Load Book from contoso.example",
    ]


def test_senders_that_would_replace_each_other_are_warned(screen, received):
    text = "Date,ISIN,Quantity\n{day},XS0000000017,1\n{day},XS0000000025,2\n"
    screen(received(positions(DAYS[0], text))).do("next", name="Book").finish()
    page = screen(received(positions(DAYS[1], text, sender="ops@contoso.example")))

    assert "replace the other's rows" in page.click("Add to that table").do("next").alerts


def test_a_changed_layout_is_mended_from_needs_attention(client, screen, received, arrives):
    screen(received((pack(DAYS[0]), at(DAYS[0])))).do("next").finish()
    names = [*COLUMNS[:4], "MV"]
    arrives(pack(DAYS[1], name="Pack{:%d%m%y}.xlsx", names=names, sheet="Book", label="NAV date"))

    page = mend(client)

    assert page.texts("//div[@role='status']//li") == [
        "The file is named Pack170326.xlsx, and not NAV_GMF_*.xlsx. Pack*.xlsx will be read too.",
        "The table is now on the sheet “Book”.",
        "The label “Valuation date” is now “NAV date”.",
        "“Market value” is gone, and “MV” seems to have taken its place.",
    ]
    assert page.do("next").tried()[0] == "Would load"
    assert "Market value will be read from “MV”." in page.text
    assert "is gone" not in page.text
    page.finish()
    assert stuck() == []
    assert rows('select count(*), count("Market value") from Holdings') == [["10", "10"]]


@pytest.mark.parametrize("by_file", [False, True])
def test_a_workflow_that_was_written_by_hand_is_mended_too(client, editor, arrives, by_file):
    saving = "{type: schedule, every: 1h}, steps: [{action: save_emails, with: {mailbox: ops}}"
    if by_file:
        activate(f"{{name: Save, trigger: {saving}]}}")
    workflow = activate(f"""
        {{name: By hand, trigger: {"file_received, steps: [" if by_file else f"{saving},"}
          {{action: read_table}},
          {{action: save_rows, with: {{data_object: Book, mode: replace, scope: [Date]}}}},
          {{action: log, with: {{message: Done}}}}]}}
    """)
    arrives(positions(DAYS[0])[0])
    arrives(positions(DAYS[1], CSV.replace("Quantity", "Units"))[0])

    page = mend(client).do("next")
    assert page.tried() == ["Would load", "Loaded already"]
    page.finish()

    actions = [each.action for each in Workflow.objects.get(pk=workflow.pk).version.parsed.steps]
    assert actions[-4:] == ["read_table", "map_columns", "save_rows", "log"]
    assert rows("select sum(Quantity) from Book") == [["60"]]


def test_a_person_activates_what_an_agent_has_drafted(client, editor, received):
    email = received(*((confirmation(day), at(day)) for day in DAYS[:2]))
    agent = api_client("read", "manage")
    draft = agent.post("table-drafts/", {"email": email.pk, "name": "Trades"}).json()["draft"]
    draft["checks"].append({"rule": {"column": "Side", "one_of": ["Buy", "Sell"]}})
    saved = agent.post("table-drafts/save/", {"draft": draft}).json()

    page = ScreenPage(client, saved["review_path"])
    assert page.tried() == ["Would load"] * 2
    page.finish()

    workflow = Workflow.objects.get()
    assert (workflow.state, Expectation.objects.get().workflow) == ("active", workflow)
    assert "one_of" in str(workflow.version.definition)
    assert rows("select count(*) from Trades") == [["2"]]
    own = draft | {"workflow": workflow.pk, "version": workflow.version.number}
    assert "a person must confirm" in str(agent.post("table-drafts/save/", {"draft": own}).json())


def test_an_edge_parts_two_columns_of_a_pdf_that_were_taken_for_one(screen, received):
    lines = [["Ccy Security", "", "Quantity", "Price"]]
    lines += [
        [f"{ccy} Bond {n}", "", f"{n}00", "9.50"] for n, ccy in enumerate(["USD", "EUR"] * 2, 1)
    ]
    files = {"book.pdf": Writer("Courier").rows(100, lines).pdf()}
    page = screen(received((make_email("Book", attachments=files), at(DAYS[0]))))
    assert page.columns == ["Ccy Security", "Quantity", "Price"]
    edges = page.click("Mend the columns").form.xpath("//@data-edge")

    assert "runs through" in page.do(f"edges:59,{edges[0]},468").alerts
    page.do(f"edges:59,{','.join(edges)}").do("next").finish()

    assert rows("select * from Book where Quantity = 200") == [["EUR", "Bond 2", "200", "9.50"]]


def test_held_mail_is_neither_a_sample_nor_history(client, screen, received):
    forged, email = received(positions(DAYS[0])), received(positions(DAYS[1]))
    SavedEmail.objects.filter(pk=forged.pk).update(held=True, demand="verified")

    assert client.get(f"/turn-into-table/?email={forged.pk}").status_code == 400
    assert screen(email).do("next").tried() == ["Would load"]


def test_a_grid_of_labels_and_values_is_no_table(screen, received):
    grid = "Trade Ref,T-1001,Side,BUY\nISIN,XS0000000017,Quantity,1500\nPrice,101.25,Ccy,USD\n"

    page = screen(received(positions(DAYS[0], grid)))

    assert page.columns == ["Trade Ref", "Side", "ISIN", "Quantity", "Price", "Ccy"]


@pytest.mark.parametrize(
    ("changed", "told"),
    [
        (CSV.replace(",10,", ",TBC,"), "TBC"),
        ("Account,Date,ISIN,Note\nA1,{day},XS0000000017,x\n", "Choose its column below"),
    ],
    ids=["bad value", "lost column"],
)
def test_mend_opens_on_a_file_that_gives_no_row(client, screen, received, arrives, changed, told):
    screen(received(positions(DAYS[0]))).do("next", name="Book").finish()
    arrives(positions(DAYS[1], changed)[0])

    assert told in mend(client).alerts


def test_a_mend_that_would_misread_earlier_files_says_so(client, screen, received, arrives):
    first = screen(received(positions(DAYS[0], CSV.replace("{day}", "03/04/2026"))))
    first.do("answer:month").do("next", name="Book").finish()
    arrives(positions(DAYS[1], CSV.replace("{day}", "17/03/2026"))[0])

    page = mend(client).do("answer:day").do("next")

    assert page.tried() == ["Would load", "Loaded already"]
    assert "would give other values" in page.text
    assert "reprocess it" not in page.text
