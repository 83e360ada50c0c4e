"""The body of an Outlook message that has it only as compressed RTF. Run it apart."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"\\\*\\htmltag\d* ?|\\(?P<word>[a-z]+)(?P<number>-?\d+)? ?|\\'..|\\.|[{}]|[^\\{}]+",
    re.DOTALL | re.IGNORECASE,
)


def body_in(compressed: bytes) -> tuple[str, str]:
    """Its subtype, `html` or `plain`, and its text."""
    from compressed_rtf import decompress
    from striprtf.striprtf import rtf_to_text

    rtf = decompress(compressed).decode("cp1252", "replace")
    is_html = "\\fromhtml1" in rtf[:200]
    text = rtf_to_text("".join(_html_in(rtf)) if is_html else rtf, errors="replace")
    # RTF writes a character beyond the first 65,536 as two halves.
    whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return "html" if is_html else "plain", whole


def _html_in(rtf: str) -> Iterator[str]:
    """As RTF whose text is the HTML that Outlook wrapped in it. See [MS-OXRTFEX]."""
    only_for_rtf = [False]  # For each group that is open.
    for token in _TOKEN.finditer(rtf):
        text, word = token[0], token["word"]
        if text == "{":
            only_for_rtf.append(only_for_rtf[-1])
        elif text == "}" and len(only_for_rtf) > 1:
            only_for_rtf.pop()
        if word == "htmlrtf":
            only_for_rtf[-1] = token["number"] != "0"
        elif text.startswith("\\*\\htmltag"):
            only_for_rtf[-1] = False
        # A font gives the code page of what follows.
        elif text in ("{", "}") or word == "f" or not only_for_rtf[-1]:
            yield f"{text.rstrip()} " if word else text
