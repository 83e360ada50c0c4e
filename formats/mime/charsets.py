"""Turn bytes into text, whatever their charset label says."""

import codecs
import re
from encodings.aliases import aliases
from functools import lru_cache

import webencodings

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
WESTERN = "cp1252"

# Senders name the small charset and write in the larger one that their system has.
_SUPERSETS = {
    "gbk": "gb18030",
    "gb2312": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
    "euc_jp": "euc_jis_2004",
    "iso2022_jp": "iso2022_jp_ext",
    "iso8859-1": WESTERN,
}
_MULTIBYTE = ("utf", "gb", "big5", "cp932", "cp949", "cp950", "euc", "iso2022", "hz", "johab")
_NOT_CHARSETS = ("_codec", "rot_13", "mbcs")
_PYTHON_NAMES = {
    re.sub("[^a-z0-9]", "", name): codec
    for alias, codec in aliases.items()
    if not codec.endswith(_NOT_CHARSETS)
    for name in (alias, codec)
} | {"cp874": "cp874", "koi8u": "koi8_u", "unicode11utf7": "utf_7"}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_LATIN = (WESTERN, "cp1250", "iso8859-2", "cp1254")
_CANDIDATES = (*_LATIN, "cp932", "euc-jp", "gb18030", "big5", "cp949")
# These have no letters in ASCII, so text in them has whole words beyond it.
_OTHER_ALPHABETS = ("cp1251", "koi8-r", "cp1253", "cp1255", "cp1256", "cp874")
_HIGH_WORD = re.compile(rb"[\x80-\xff]{3}")
# The second byte of an East Asian character can be any from @ to ~.
_WORD = re.compile(rb"(?<![@-~])[@-~]*+(?:(?:[\x81-\xfe]\d){2}|[\x80-\xff][@-~]*+)++")
_HIGH_PAIR = re.compile(rb"[\x80-\xff]{2}")
_WIDE = re.compile(rb"[^\0]\0[^\0]\0|[^\0]\0{3}[^\0]\0{3}")  # UTF-16 and UTF-32.
_SAMPLE_BYTES = 50_000
_HIGH_BYTE = re.compile(rb"[\x80-\xff]")
NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x01-\x1f\x7f-\x9f\u2028\u2029]+")


class Decoder:
    """Decodes the pieces of one text. Guessing is slow, so the first guess serves them all."""

    def __init__(self) -> None:
        self._guess = ""

    def decode(self, data: bytes, label: str = "") -> str:
        text = _as_declared(data, codec_for(label))
        if text is None:
            self._guess = self._guess or guess_codec(data)
            text = data.decode(self._guess, "replace")
        return storable(text.removeprefix("\ufeff"))


def storable(text: str) -> str:
    """Drop what databases and UTF-8 refuse."""
    text = text.replace("\0", "")
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def one_line(text: str) -> str:
    return _CONTROL.sub(" ", text).replace("\ufeff", "").strip()


def codec_for(label: str) -> str:
    """Python's codec for a charset label, or "" for a label that says nothing useful."""
    return _codec_for(label[:60].lower())


@lru_cache(maxsize=256)
def _codec_for(label: str) -> str:
    words = re.findall(r"[a-z0-9][\w.:-]*", label.rpartition("=")[2].removeprefix("3d"), re.ASCII)
    name = words[0] if words else ""
    squeezed = re.sub("[^a-z0-9]", "", name.removeprefix("x-"))
    python_name = _PYTHON_NAMES.get(re.sub(r"^(?:windows|win|ms|ansi)(?=\d)", "cp", squeezed))
    if python_name == "ascii":
        return ""
    web = webencodings.lookup(name)
    if web and web.name not in ("replacement", "x-user-defined"):
        codec = web.codec_info.name
    else:
        codec = codecs.lookup(python_name).name if python_name else ""
    return _SUPERSETS.get(codec, codec)


def _as_declared(data: bytes, codec: str) -> str | None:
    """The text, or None when neither the label nor UTF-8 fits the bytes."""
    codec = next((c for mark, c in _BYTE_ORDER_MARKS.items() if data.startswith(mark)), codec)
    if codec == "iso2022_jp_ext" or (codec in ("", "utf-8") and b"\x1b$B" in data):
        return _iso_2022_jp(data)
    # Text in a legacy charset is almost never valid UTF-8 by chance.
    utf8_first = not data.isascii() and not codec.startswith(_MULTIBYTE)
    order = [c for c in (("utf-8", codec) if utf8_first else (codec, "utf-8")) if c]
    for errors in ("strict", "replace"):
        for candidate in order:
            try:
                text = data.decode(candidate, errors)
            except (UnicodeError, RuntimeError):  # the ISO 2022 codecs raise both
                continue
            if errors == "strict" or _slightly_damaged(text, candidate):
                return text
    return None


def _slightly_damaged(text: str, codec: str) -> bool:
    if codec != "utf-8" and not codec.startswith(_MULTIBYTE):
        return True
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return text.count("\ufffd") * 2 <= beyond_ascii


def _iso_2022_jp(data: bytes) -> str | None:
    if not data.isascii():
        return _as_declared(data.replace(b"\x1b", b""), "cp932")
    try:
        return data.decode("iso2022_jp_ext")
    except (UnicodeError, RuntimeError):
        # Windows adds circled digits and the like, which JIS X 0213 has in the same places.
        return _as_declared(data.replace(b"\x1b$B", b"\x1b$(Q"), "iso2022_jp_2004")


def guess_codec(data: bytes, also: tuple[str, ...] = ()) -> str:
    """The likeliest of the legacy charsets, and of the codecs in `also`."""
    import chardet

    sample = _sample_of(data)
    candidates = (*_CANDIDATES, *also, *(_OTHER_ALPHABETS if _HIGH_WORD.search(sample) else ()))
    found = chardet.detect(
        sample, include_encodings=candidates, empty_input_encoding=WESTERN, compat_names=False
    )
    name = found["encoding"] or ""
    return name if name in also else codec_for(name) or WESTERN


def _sample_of(data: bytes) -> bytes:
    """The words that tell charsets apart. Among figures and English, a few count for nothing."""
    first = _HIGH_BYTE.search(data)
    start = max(first.start() - 200, 0) // 2 * 2 if first else 0
    part = data[start : start + _SAMPLE_BYTES]
    if not first or _WIDE.search(part) or part.startswith(tuple(_BYTE_ORDER_MARKS)):
        return part
    words = [each for each in dict.fromkeys(_WORD.findall(part)) if _is_telling(each)]
    end = b" " if part[-1:].isascii() else b""  # It may be cut in the middle of a character.
    return b" " + b" ".join(words) + end if words else b""


def _is_telling(word: bytes) -> bool:
    """Not a sign by itself, such as £, which is of no language. Nor Zürich, the same in each."""
    if _HIGH_PAIR.search(word):
        return True
    word = word.removesuffix("®".encode(WESTERN))
    return len(word) > 2 and len({word.decode(each, "replace") for each in _LATIN}) > 1
