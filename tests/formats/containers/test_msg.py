"""A .msg file whose body exists only as compressed RTF."""

import pytest
from compressed_rtf import compress

from formats.containers import msg
from formats.mime import parse
from tests.support.containers import outlook_message

WRAPPED_HTML = rb"""{\rtf1\ansi\ansicpg1252\fromhtml1 \deff0{\fonttbl
{\f0\fswiss\fcharset0 Arial;}{\f1\fswiss\fcharset204 Arial;}}
{\*\htmltag19 <html>}{\*\htmltag241 <style>td \{color: red\}</style>}{\*\htmltag96 <table>}
{\*\htmltag96 <tr><td>}\htmlrtf {\b \htmlrtf0 Geb\'fchr{\*\htmltag84 &amp;}\htmlrtf &\htmlrtf0 Co
\htmlrtf\cell }\htmlrtf0
{\*\htmltag96 </td><td>}\htmlrtf{\f1\htmlrtf0 \'d4\'ee\'ed\'e4\htmlrtf}\htmlrtf0
{\*\mhtmltag84 <img src="x">}{\*\htmltag96 </td><td>}1.50{\*\htmltag104 </td></tr></table>}}"""


def converted(rtf, body=""):
    data = outlook_message("NAV", "a@b.example", body, {"nav.csv": b"1,2"}, rtf)
    email = parse(b"".join(msg._converted(data)))
    assert [(part.name, part.data) for part in email.parts] == [("nav.csv", b"1,2")]
    return email


@pytest.mark.parametrize(
    ("rtf", "text"),
    [
        (rb"{\rtf1\ansi{\fonttbl{\f0 Arial;}}NAV is \b 1.50\b0\par Final}", "NAV is 1.50\nFinal"),
        (rb"{\rtf1\ansi\ansicpg1251 \'d4\'ee\'ed\'e4 \u8364?5}", "Фонд €5"),
        (rb"{\rtf1\ansi Up \u-10179?\u-9016?}", "Up 📈"),
    ],
)
@pytest.mark.parametrize("is_packed", [True, False])
def test_rtf_becomes_text(rtf, text, is_packed):
    assert converted(compress(rtf, is_packed)).text.strip() == text


def test_html_that_outlook_wrapped_in_rtf_comes_back():
    assert converted(compress(WRAPPED_HTML)).html.strip() == (
        "<html><style>td {color: red}</style><table>"
        "<tr><td>Gebühr&amp;Co</td><td>Фонд</td><td>1.50</td></tr></table>"
    )


def test_a_body_of_its_own_comes_first():
    assert converted(compress(rb"{\rtf1 Other}"), "Own").text.strip() == "Own"


def test_damaged_rtf_says_so_and_costs_no_attachment():
    assert "is damaged" in converted(compress(rb"{\rtf1 Final}")[:-3]).text
