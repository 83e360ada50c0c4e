"""Cuts text into words. A word holds only letters, marks and digits, so it is never syntax."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from common.errors import InvalidInput
from common.text import folded

LONGEST_TEXT = 300_000
LONGEST_SEARCH = 200
LONGEST_WORD = 40
# The start of a shorter word would match most of the index.
SHORTEST_PREFIX = 3
# PostgreSQL holds a megabyte for each row.
MOST_BYTES = 900_000

# Accents, the vowel points of Hebrew and Arabic, and variation selectors.
_OPTIONAL = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\ufe00-\ufe0f]")
# Thai, Lao, Tibetan, Myanmar, Khmer, kana, Chinese and Korean put no space between words.
_UNSPACED = re.compile(
    "([\u0e00-\u109f\u1780-\u17ff\u3005-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af]+)"
)


class Term(NamedTuple):
    word: str
    is_prefix: bool = False


class _Plain(dict[int, str]):
    """A table for `str.translate` that fills itself: no case, no accents, no punctuation."""

    def __missing__(self, code: int) -> str:
        if len(self) > 50_000:
            self.clear()
        self[code] = plain = _plain(chr(code))
        return plain


def _plain(character: str) -> str:
    if "\uac00" <= character <= "\ud7a3":  # Korean syllables stay whole.
        return character
    if character != "\u200b" and unicodedata.category(character) == "Cf":
        return ""
    if not _is_in_words(character):
        return " "
    apart = _OPTIONAL.sub("", unicodedata.normalize("NFKD", folded(character)))
    return "".join(each if _is_in_words(each) else " " for each in apart)


def _is_in_words(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN"


_PLAIN = _Plain()
_ASCII = bytes(range(128))


def _without_a_few_accents(text: str) -> str:
    """Only for speed: one accent makes `translate` many times as slow on all that follows."""
    if len(text) < 2000 or text.isascii():
        return text
    others = text.encode(errors="ignore").translate(None, _ASCII).decode()
    if len(others) < len(text) // 10 and len(distinct := set(others)) <= 20:
        for each in distinct:
            if (plain := _PLAIN[ord(each)]).isascii():
                text = text.replace(each, plain)
    return text


def _runs(text: str) -> tuple[list[str], list[str]]:
    """The words, and the runs of characters in which no space marks them."""
    plain = _without_a_few_accents(text).translate(_PLAIN)
    pieces = [plain] if plain.isascii() else _UNSPACED.split(plain)
    return [word[:LONGEST_WORD] for word in " ".join(pieces[::2]).split()], pieces[1::2]


def _pairs(run: str) -> Iterator[str]:
    return (run[at : at + 2] for at in range(len(run) - 1))


def _tag(field: str) -> str:
    return f"§{field}§" if field else ""


def words_of(text: str, field: str = "") -> list[str]:
    """What to index. With a `field`, only a search of that field finds them."""
    words, runs = _runs(text[:LONGEST_TEXT])
    for run in runs:
        words += [*run, *_pairs(run)]
    return [_tag(field) + word for word in words] if field else words


def entry_of(words: Iterable[str]) -> str:
    """Each word once. Past the limit the last are lost, so give the most telling first."""
    return " ".join(dict.fromkeys(words)).encode()[:MOST_BYTES].decode(errors="ignore").strip()


def terms_of(search: str, field: str = "") -> list[Term]:
    """What an entry must hold, all of it, to match what a person typed."""
    if len(search) > LONGEST_SEARCH:
        raise InvalidInput(f"A search has {LONGEST_SEARCH} characters at most. Use fewer words.")
    if not search.strip():
        return []
    words, runs = _runs(search)
    terms = [Term(_tag(field) + word, len(word) >= SHORTEST_PREFIX) for word in words]
    terms += [Term(_tag(field) + pair) for run in runs for pair in list(_pairs(run)) or [run]]
    # Punctuation alone finds nothing, rather than everything.
    return list(dict.fromkeys(terms)) or [Term("§")]
