"""A body gives its sender's table or a forwarded one, and never a quoted one or a signature."""

import pytest

from tests.tables.mail import load_mail, output, set_aside

pytestmark = pytest.mark.django_db
OLD = "<table><tr><th>Fund<th>NAV<tr><td>A<td>1.1<tr><td>B<td>1.2</table>"
NEW = "<table><tr><th>Fund<th>NAV<tr><td>A<td>2.2</table>"
TEXT = "Fund,NAV\nA,1.1\nB,1.2"
FIELDS = "From: Al <al@fabrikam.example>\nSent: Monday, 2 March 2026\nTo: Jo\nSubject: NAV\n"
HEAD = "<b>From:</b> Al<br><b>Sent:</b> Monday<br><b>To:</b> Jo<br><b>Subject:</b> NAV"
GMAIL = (
    '<div class="gmail_quote"><div>On Monday, Al wrote:<br></div><blockquote>{}</blockquote></div>'
)
GMAIL_FORWARD = (
    f'<div class="gmail_quote"><div>----- Forwarded message -----<br>{HEAD}</div>{{}}</div>'
)
OUTLOOK = f'<div style="border-top:solid #E1E1E1 1.0pt"><p>{HEAD}</p></div>{{}}'
OUTLOOK_WEB = '<hr><div id="divRplyFwdMsg"><b>Od:</b> Al</div><div>{}</div>'
APPLE = (
    f'<blockquote type="cite"><div>Begin forwarded message:</div><div>{HEAD}</div>{{}}</blockquote>'
)
QUOTES = [
    *({"html": f"<p>See below.</p>{way.format(OLD)}"} for way in (GMAIL, OUTLOOK, OUTLOOK_WEB)),
    {"html": f"<blockquote>{OLD}</blockquote>"},
    {"html": OUTLOOK.format(TEXT.replace("\n", "<br>"))},
    {"body": f"{FIELDS}\n{TEXT}"},
    {"body": f"-----Original Message-----\n{FIELDS}\n{TEXT}"},
    {"body": "On Monday, Al wrote:\n> " + TEXT.replace("\n", "\n> ")},
]


def read(inbox, subject, **mail):
    inbox.receive(subject, **{"body": None} | mail)
    run = load_mail("")
    return output(run, "read_table"), set_aside(run)


@pytest.mark.parametrize("mail", QUOTES)
def test_a_quoted_table_is_read_in_a_forward_but_not_in_a_reply(inbox, mail):
    assert read(inbox, "RE: FW: NAV", **mail) == ("", ["RE: FW: NAV"])
    assert read(inbox, "[EXT] FW: NAV", **mail) == ("A,1.1 B,1.2", [])


def test_the_cause_is_named(inbox):
    inbox.receive("RE: NAV", html=GMAIL.format(OLD))

    assert "A table that it quotes from an earlier email is not read" in load_mail().error


@pytest.mark.parametrize("way", [GMAIL_FORWARD, APPLE])
def test_a_forward_is_read_under_any_subject_but_not_what_it_quotes(inbox, way):
    assert read(inbox, "Today", html=way.format(NEW + GMAIL.format(OLD))) == ("A,2.2", [])
    assert read(inbox, "Fwd: NAV", html=way.format(OUTLOOK.format(OLD))) == ("", ["Fwd: NAV"])


@pytest.mark.parametrize(
    "mail",
    [
        {"html": NEW + OUTLOOK.format(OLD)},
        {"html": GMAIL.format(OLD) + NEW},
        {"html": f'<blockquote style="margin:40px;border:none;padding:0px">{NEW}</blockquote>'},
        {"html": f"<p>From: 1 March</p><p>To: 2 March</p>{NEW}"},
        {"body": f"Fund,NAV\nA,2.2\n\n{FIELDS}\n{TEXT}"},
    ],
)
def test_a_reply_gives_its_own_table(inbox, mail):
    assert read(inbox, "RE: NAV", **mail) == ("A,2.2", [])


def test_a_row_may_start_with_more_than(inbox):
    assert read(inbox, "NAV", body="Term,Sum\n1y,2\n>5y,3\n") == ("1y,2 >5y,3", [])


@pytest.mark.parametrize(
    "rows",
    [
        "Jane Doe<td>Tel<tr><td>Fabrikam<td>020 7946 0000<tr><td>Floor<td>3",
        "Jane Doe<td>Tel<tr><td>Fabrikam<td>5551234",
        "Jane Doe<td>Analyst<tr><td>Floor<td>3<tr><td>Fabrikam<td>jane@fabrikam.example",
        "Jane Doe<td>Fabrikam<tr><td>Analyst<td>London",
    ],
)
def test_a_signature_is_not_the_first_table(inbox, rows):
    html = f"<p>Hi, NAV to follow.</p><table><tr><td>{rows}</table>"

    assert read(inbox, "Soon", html=html) == ("", ["Soon"])


def test_a_table_of_amounts_may_hold_contacts(inbox):
    html = "<table><tr><td>Client<td>Email<td>Due<tr><td>Jo<td>jo@client.example<td>5</table>"

    assert read(inbox, "Due", html=html) == ("Jo,jo@client.example,5", [])
