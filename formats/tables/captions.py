"""The words by which a line among a table's rows says that it is not one of them."""

import re

from formats.tables.totals import SIGNS

PAGE_NUMBER = re.compile(r"(page|seite) \d+( ?(of|von|/) ?\d+)?", re.IGNORECASE)
NOTHING = re.compile(
    r"no (holdings|positions|transactions|trades|movements|activity|data|records)"
    r"( (found|held|available|to report|(for|in) th(e|is) period))?\.?",
    re.IGNORECASE,
)
RULE = re.compile(r"[-=_]{3,}")
FOOTNOTE = re.compile(
    r"[*©(\x1a]|# |```|--|(source|notes?|disclaimer):"
    r"|(generated|printed|exported|end of|page \d)\b",
    re.IGNORECASE,
)
SIGN_OFF = re.compile(
    r"((record|row) ?count|(total|number of) (records|rows)|trailer|trl|eof"
    r"|(prepared|reviewed|approved|checked|generated|printed) (by|on|at))(:.*| \d+)?",
    re.IGNORECASE,
)
ROW_COUNT = re.compile(
    r"(?:(?:record|row) ?count|(?:total|number of) (?:records|rows))\W+(\d{1,9})", re.IGNORECASE
)
AVERAGE = re.compile(r"(weighted )?(average|avg\.?|mean|median):?", re.IGNORECASE)
CLOSING = re.compile(
    r"(net assets?|nav|(shares|units) (in issue|outstanding)|number of|exchange rate"
    r"|(available|ledger|cleared) (balance|funds)|(price|value) per (share|unit)|of which|thereof"
    r"|(gross|net) exposure|anteilwert|umlaufende anteile|davon|valeur liquidative)\b.*"
    r"|((unit|share) price|(previous|prior) (day|month)|(daily )?change):?",
    re.IGNORECASE,
)
# Rows can be called so too. Only its figures make a last line with such a label a sum.
NET_ASSETS = re.compile(
    r"(total |fund )?(net assets?( value)?|nav|(net )?portfolio value|actif net"
    r"|(netto|fonds|nettofonds)vermögen|gross assets|portfolio of investments)"
    r"( attributable .*| \(?(?-i:[A-Z]{3})\)?|\W+100([.,]0+)? ?%\)?)?:?",
    re.IGNORECASE,
)
SIGNS_OF_NET_ASSETS = (" asset", "nav", "portfolio ", "vermögen", "actif net")
# The lines of a fund's accounts, among which its net assets are the figure that is wanted most.
LINE_ITEM = re.compile(
    r"asset|liabilit|investment|securities|portfolio|cash|bank|receivable|payable|debtor|creditor"
    r"|accru|fee|expense|income|interest|dividend|tax|gain|loss|profit|p&l|result|capital|value"
    r"|opening|beginning|previous|prior|subscription|redemption|contribution|withdrawal|\bnav\b"
    r"|equities|bonds|derivatives|futures|options|forwards|swaps|deposits|margin|other"
    r"|distribution|wertpapier|forderung|verbindlich|vermögen|titres|créances|dettes|actif",
    re.IGNORECASE,
)
TRAILER = re.compile(r"T|TR|TRL|TRLR|(?i:trailer|footer)|Z|9{1,3}")
DETAIL = re.compile(r"D|DT|DTL|DET|(?i:detail)")
# A day, a page or a currency. Any other words describe a movement: "Balance of invoice 12".
_WHEN = (
    r"(?:[\W\d]|(?<=\d)(?:st|nd|rd|th)|\b(?:as|at|of|on|in|per|from|to|the|previous|next|last|page"
    r"|statement|period|vo[nm]|am|zum|seite|au|(?-i:[A-Z]{3})"
    r"|(?:jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6})\b)*+"
)
_FORWARD = (
    r"((opening |closing )?balance |(sub)?total )?"
    r"((brought|carried) (forward|fwd|over)|[bc]/f(wd)?)|saldovortrag|(solde )?(à reporter|reporté)"
)
_OPENING_OR_CLOSING = (
    r"(opening|closing|beginning|ending|starting|previous|new) (ledger |cash )?balance"
    r"|(anfangs|end|schluss|alter |neuer )(saldo|bestand|kontostand)"
    r"|(ancien|nouveau) solde|solde (initial|final)|saldo (inicial|final|iniziale|finale)"
)
CARRIED = re.compile(rf"({_FORWARD}|übertrag){_WHEN}", re.IGNORECASE)
# No movement is called so, whereas an Übertrag is also a transfer.
LEDGER_BALANCE = re.compile(rf"({_FORWARD}|{_OPENING_OR_CLOSING}){_WHEN}", re.IGNORECASE)
BALANCE = re.compile(
    rf"({_OPENING_OR_CLOSING})\b.*"
    rf"|({_FORWARD}|übertrag|final balance|balance (as )?(at|of|on)|solde au){_WHEN}",
    re.IGNORECASE,
)
# In lower case, parts of those words, by which a long file is searched quickly.
SIGNS_OF_A_SUM = (
    *SIGNS,
    *("forward", "fwd", "/f", "over", "balance", "saldo", "trag", "stand", "solde", "report"),
)
_SIGNS_OF_A_FOOT = (
    *("trailer", "count", "eof", " by", " on", " at", "number of", "average"),
    *("trl", "t o t", "all fund", "all portfolio", "all class"),
)
ANY_SIGN = re.compile("|".join(map(re.escape, (*SIGNS_OF_A_SUM, *_SIGNS_OF_A_FOOT))))
