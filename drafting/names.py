"""What a column's name says of it, and which of two reports' columns mean the same."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher

from common.text import folded, header_key
from tables.loading.fit import family
from workflows.table import Column

# Whom a report is about.
OWNER = re.compile(
    r"(?i)^((sub-?)?fund|account|acct|portfolio|client|entity|custodian|fonds|konto|depot|compte)"
    r"( ?(name|code|id|no\.?|nr\.?|number|#))?$"
)
# What one of its rows is about.
SUBJECT = re.compile(r"(?i)\b(isin|cusip|sedol|ticker|symbol|class|pair|security|ccy|currency)$")
EVENT = re.compile(
    r"(?i)^(our |your )?(ref(erence)?|referenz)\b|\b(trade|transaction|deal|order|ticket|invoice|"
    r"confirmation|notice|call|payment) ?(ref(erence)?|id|no|nr|number|#)\.?$"
)
# It may differ between a report and its correction.
INCIDENTAL = re.compile(
    r"(?i)print|generat|creat|produc|prepar|\brun\b|issued|sent|status|version|time|page"
    r"|\b(tel|telephone|phone|fax|mobile|e-?mail|web|website|contact)\b"
)
# A value that says which version of a report this is.
STAGE = re.compile(
    r"(?i)draft|final|prelim|estimat|provis|indicativ|flash|official|initial|original|correct|revis"
    r"|amend|restat|updat|replac|re-?(sen[dt]|run|issue)|intraday"
    r"|entwurf|vorl[äa]ufig|korr|d[ée]finit|urgent|external|morning|evening"
    r"|\b(v\d+|re|fwd?|aw|wg|tr|[ap]m|[se]od|est|new|copy)\b"
)
_AS_OF = re.compile(r"(?i)valuation|as[ _]?(of|at)|statement|position|report|nav|business|^date$")

# A date that is the row's own, and says nothing of the report.
_OF_THE_ROW = re.compile(r"(?i)matur|expir|coupon|settle|f[äa]llig|[ée]ch[ée]ance|inception")
_ENTRY = "trade|booking|posting|transaction"
OF_ENTRIES = re.compile(f"(?i){_ENTRY}")
DAY_OF_ENTRY = re.compile(rf"{_AS_OF.pattern}|{_ENTRY}|^datum$")

_SYNONYMS = [
    "quantity, qty, units, nominal, shares, position, holding, face, par, settled",
    "market value, mv, mkt value, mkt val, value, valuation, amount",
    "date, valuation date, as of, as at, as of date, statement date, position date, nav date",
    "currency, ccy, cur, curr",
    "security, name, description, instrument, security name, asset, issue",
    "account, portfolio, fund, acct, account number, account no, fund name, portfolio code",
    "price, px, market price, close, last price",
    "nav, net asset value, net assets, total net assets, tna",
    "reference, ref, id, trade id, trade reference, our ref",
]
_MEANINGS = {word: n for n, group in enumerate(_SYNONYMS) for word in group.split(", ")}
# Names that differ in one of these are different figures, however alike they look.
_QUALIFIERS = {
    "local",
    "base",
    "gross",
    "net",
    "opening",
    "closing",
    "prior",
    "book",
    "cost",
    "per",
}
LEAST_LIKENESS = 0.6


def report_date(names: Iterable[str]) -> str | None:
    """Of these dates, the one that a report is for."""
    own = [name for name in names if not (INCIDENTAL.search(name) or _OF_THE_ROW.search(name))]
    return next(filter(_AS_OF.search, own), own[0] if own else None)


def likeness(one: str, other: str) -> float:
    if header_key(one) == header_key(other):
        return 1
    first, second = (re.findall(r"[^\W_]+", folded(each)) for each in (one, other))
    if _MEANINGS.get(" ".join(first), -1) == _MEANINGS.get(" ".join(second)):
        return 0.8
    own, others = {*first} & _QUALIFIERS, {*second} & _QUALIFIERS
    if not (first and second) or (own and others and own != others):
        return 0
    shared = len({*first} & {*second}) / min(len({*first}), len({*second}))
    spelling = SequenceMatcher(None, "".join(sorted(first)), "".join(sorted(second))).ratio()
    return max(0.6 * shared + 0.15 * spelling, 0.9 * spelling if spelling > 0.75 else 0)


def matches(
    wanted: Sequence[Column],
    given: Sequence[Column],
    known_as: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, str]:
    """For each wanted column, the given one that seems to mean the same. A person confirms it."""
    scores = [
        (max(likeness(name, other["name"]) for name in names), one, other)
        for one in wanted[:200]
        for names in [[one["name"], *(known_as or {}).get(one["name"], ())]]
        for other in given[:200]
    ]
    found: dict[str, str] = {}
    for score, one, other in sorted(scores, key=lambda each: -each[0]):
        fits = score == 1 or family(one["type"]) == family(other["type"])
        # An account's number is a number in one report and text in another.
        fits = fits or bool(OWNER.match(one["name"]) and OWNER.match(other["name"]))
        is_free = one["name"] not in found and other["name"] not in found.values()
        if score >= LEAST_LIKENESS and fits and is_free:
            found[one["name"]] = other["name"]
    return found


def unused(name: str, taken: Iterable[str]) -> str:
    keys = set(map(header_key, taken))
    names = (name, *(f"{name} {number}" for number in range(2, len(keys) + 2)))
    return next(each for each in names if header_key(each) not in keys)
