"""Decode RFC 2047 encoded words, as senders really write them."""

import re
from collections.abc import Iterator
from itertools import chain, groupby, pairwise

import pybase64

from files.mime.charsets import Decoder, codec_for, one_line
from files.mime.transfer import decode_loose_base64, decode_quoted_printable

_OPENING = re.compile(r"=\?([^?=\s]{0,60}+)\?([bBqQ])\?")
_CLOSING = re.compile(r"\?=(?![0-9A-F]{2})")

# An encoded word as (charset, "b" or "q", content), or plain text as ("", "", text).
_Piece = tuple[str, str, str]


def header_text(value: bytes) -> str:
    decoder = Decoder()
    return decode_words(decoder.decode(value), decoder)


def decode_words(text: str, decoder: Decoder) -> str:
    if "=?" not in text:
        return one_line(text)
    decoded: list[str] = []
    for (label, encoded), run in groupby(_pieces(text), key=lambda p: (p[0], bool(p[1]))):
        if encoded:
            # A character may be cut between two words, so bytes are joined before decoding.
            decoded.append(decoder.decode(b"".join(_bytes_of(run)), label))
        else:
            decoded.extend(content for _, _, content in run)
    return one_line("".join(decoded))


def _pieces(text: str) -> Iterator[_Piece]:
    at = 0
    for word, following in pairwise(chain(_OPENING.finditer(text), [None])):
        assert word
        between = text[at : word.start()]
        if between.strip(" \t"):
            yield "", "", between
        limit = following.start() + 1 if following else len(text)
        closing = _CLOSING.search(text, word.end(), limit)
        stop = closing.start() if closing else text.find("?=", word.end(), limit)
        if stop >= 0:
            content, at = text[word.end() : stop], stop + 2
        else:
            at = following.start() if following else len(text)
            content = text[word.end() : at].rstrip("? \t")
        yield word[1].lower(), word[2].lower(), content
    yield "", "", text[at:]


def _bytes_of(words: Iterator[_Piece]) -> Iterator[bytes]:
    """Decode neighbouring words. An escape or a base64 group may be cut between two of them."""
    for (label, encoding), run in groupby(words, key=lambda word: word[:2]):
        contents = [content for _, _, content in run]
        if encoding == "q":
            text = "".join(contents).replace("_", " ")
            codec = "ascii" if text.isascii() else codec_for(label) or "utf-8"
            yield decode_quoted_printable(text.encode(codec, "replace"))
            continue
        chunks = [content.encode("ascii", "ignore") for content in contents]
        each_is_whole = all(map(_is_whole_base64, chunks[:-1]))
        yield decode_loose_base64((b"=" if each_is_whole else b"").join(chunks))


def _is_whole_base64(chunk: bytes) -> bool:
    return pybase64.b64encode(decode_loose_base64(chunk)).rstrip(b"=") == chunk.rstrip(b"=")
