"""ISO 20022 cash reports, statements and notifications: camt.052, .053 and .054."""

import re
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import Any

from common.errors import InvalidInput
from formats.bank.statements import Balance, Entry, Statement, cash_source, signed
from formats.tables.grid import Source
from formats.tables.values import quoted

MESSAGES = {
    "BkToCstmrAcctRpt": "Rpt",
    "BkToCstmrStmt": "Stmt",
    "BkToCstmrDbtCdtNtfctn": "Ntfctn",
}
_BALANCES = {
    "OPBD": "Opening",
    "PRCD": "Previous closing",
    "CLBD": "Closing",
    "ITBD": "Interim",
    "OPAV": "Opening available",
    "CLAV": "Available",
    "ITAV": "Interim available",
    "FWAV": "Forward available",
}
_AMOUNT = re.compile(r"\+?(?:\d{1,18}(?:\.\d{0,9})?|\.\d{1,9})", re.ASCII)
_REFERENCES = ("Refs/EndToEndId", "RmtInf/Strd/CdtrRefInf/Ref", "Refs/InstrId", "Refs/TxId")


def _messages(root: Any) -> Iterator[Any]:
    """A bank may wrap them in an envelope."""
    return root.iter(*(f"{{*}}{name}" for name in MESSAGES))


def is_camt(root: Any) -> bool:
    return next(_messages(root), None) is not None


def camt_source(root: Any, wanted: str) -> Source:
    statements: list[Statement] = []
    for message in list(_messages(root)):
        for element in message.iter("{*}*"):  # Each version has its own namespace.
            element.tag = element.tag.rpartition("}")[2]
        statements += map(_statement, message.iterfind(MESSAGES[message.tag]))
    for each in statements:
        if each.balances:
            each.mark = each.name, each.account, *each.balances, *each.entries
    return cash_source(statements, wanted)


def _text(element: Any, *paths: str) -> str:
    """The first that is given."""
    texts = ((element.findtext(path) or "").strip() for path in paths)
    return next((text for text in texts if text not in ("", "NOTPROVIDED")), "")


def _fault(element: Any, what: str) -> InvalidInput:
    return InvalidInput(
        f"The {element.tag} at line {element.sourceline} has {what}. "
        "Ask the bank for the file again."
    )


def _day(element: Any, path: str) -> date | None:
    text = _text(element, f"{path}/Dt", f"{path}/DtTm")
    try:
        return date.fromisoformat(text[:10]) if text else None
    except ValueError:
        raise _fault(element, f"the date {quoted(text)}") from None


def _money(element: Any, path: str = "Amt", side: str = "") -> tuple[Decimal, str]:
    """A reversal too is marked with the side that it is booked on."""
    text, side = _text(element, path), _text(element, "CdtDbtInd") or side
    if not _AMOUNT.fullmatch(text):
        raise _fault(element, f"the amount {quoted(text)}")
    if side not in ("CRDT", "DBIT"):
        raise _fault(element, "no mark of credit or debit")
    return signed(Decimal(text), side == "DBIT"), element.find(path).get("Ccy", "")


def _statement(element: Any) -> Statement:
    account = _text(element, "Acct/Id/IBAN", "Acct/Id/Othr/Id", "Acct/Id/PrtryAcct/Id")
    statement = Statement(_text(element, "Id"), account)
    for balance in element.iterfind("Bal"):
        code = _text(balance, "Tp/CdOrPrtry/Cd", "Tp/CdOrPrtry/Prtry", "Tp/Cd")
        kind = _BALANCES.get(code, code)
        statement.balances.append(Balance(_day(balance, "Dt"), kind, *_money(balance)))
    for each in element.iterfind("Ntry"):
        payments = each.findall("NtryDtls/TxDtls")
        entry = _entry(each)
        statement.entries.append(_with_payment(entry, payments[0]) if len(payments) == 1 else entry)
        if len(payments) > 1:
            side = _text(each, "CdtDbtInd")
            statement.details += [_detail(entry, payment, side) for payment in payments]
    _check(statement, is_whole=element.tag == "Stmt")
    return statement


def _check(statement: Statement, is_whole: bool) -> None:
    """A page of a whole statement may open or close with an interim balance."""
    kinds: dict[str, dict[str, list[Balance]]] = {}
    for balance in statement.balances:
        kinds.setdefault(balance.currency, {}).setdefault(balance.type, []).append(balance)
    for stated in kinds.values():
        interim = stated.get("Interim", []) if is_whole else []
        opening = stated.get("Opening") or stated.get("Previous closing") or interim
        closing = stated.get("Closing") or interim
        if opening and closing and opening[0] is not closing[-1]:
            statement.check(opening[0], closing[-1])


def _entry(element: Any) -> Entry:
    value_day = _day(element, "ValDt")
    domain = [_text(element, f"BkTxCd/Domn/{p}") for p in ("Cd", "Fmly/Cd", "Fmly/SubFmlyCd")]
    return Entry(
        _day(element, "BookgDt") or value_day,
        value_day,
        *_money(element),
        reference=_text(element, "NtryRef", "NtryDtls/Btch/PmtInfId", "AcctSvcrRef"),
        description=_text(element, "AddtlNtryInf"),
        bank_reference=_text(element, "AcctSvcrRef"),
        type="/".join(filter(None, domain)) or _text(element, "BkTxCd/Prtry/Cd"),
        reversal=_text(element, "RvslInd") in ("true", "1"),
        status=_text(element, "Sts/Cd", "Sts") or "BOOK",
    )


def _with_payment(entry: Entry, payment: Any) -> Entry:
    is_paid_out = bool(entry.amount and entry.amount < 0) != entry.reversal
    party = "RltdPties/Cdtr" if is_paid_out else "RltdPties/Dbtr"
    remittance = " ".join(line.text or "" for line in payment.iterfind("RmtInf/Ustrd")).strip()
    more = _text(payment, "RmtInf/Strd/AddtlRmtInf", "AddtlTxInf")
    return entry._replace(
        reference=_text(payment, *_REFERENCES) or entry.reference,
        description=remittance or more or entry.description,
        counterparty=_text(payment, f"{party}/Nm", f"{party}/Pty/Nm"),
        counterparty_account=_text(payment, f"{party}Acct/Id/IBAN", f"{party}Acct/Id/Othr/Id"),
    )


def _detail(entry: Entry, payment: Any, side: str) -> Entry:
    paths = ("Amt", "AmtDtls/TxAmt/Amt", "AmtDtls/InstdAmt/Amt")
    path = next((path for path in paths if _text(payment, path)), None)
    if path is None:
        return _with_payment(entry, payment)._replace(amount=None)
    amount, currency = _money(payment, path, side)
    return _with_payment(entry._replace(amount=amount, currency=currency), payment)
