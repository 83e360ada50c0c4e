"""What a person types into a search box."""

import re

from core.search.words import LONGEST_SEARCH, terms_of, words_of
from tests.fuzz.checks import assert_storable, typed

PARSERS = ("core.search.words",)
WORDS = "基金 한 ﷺ ㍿ İ ß ½ ™ ａ \u200b \u0301 \" ' * : & | NEAR".encode().split()


def seeds():
    return [b"NAV report 2026-03", 'Zoë\'s 基金净值 "a" OR b*'.encode()]


def check(data):
    text = typed(data)[:LONGEST_SEARCH]
    indexed = words_of(text)
    assert_storable(indexed)
    for word, _ in terms_of(text):
        assert word in indexed or (word == "§" and not indexed), "A text must find itself."
        assert not re.search(r"[\s!-/:-@\[-`{-~]", word), "A word must not be query syntax."
    return True
