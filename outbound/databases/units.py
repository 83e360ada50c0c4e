"""The check on scales and currencies. The steps that wrote earlier files still know theirs."""

from collections.abc import Collection, Iterator

from common.text import fingerprint, header_key
from outbound.databases.ledger import Ledger
from outbound.databases.written import with_superseded, writes
from records.lookups import facts_of
from tables.loading.modes import EMAIL_DIGITS, Part, parts_of
from tables.loading.units import LOADS_COMPARED, Earlier, note_units, require_units_of, undated
from tables.models import EMAIL_IN_RANK
from workflows.actions.support import unread_vaults

SEVERAL = "several"
PartsByStep = dict[int, list[Part]]  # Of the step at work, and of those that it has looked up.


def _digest(part: Part) -> str:
    return fingerprint({header_key(name): units for name, units in part.units.items()})[:32]


def require_units(
    ledger: Ledger, part: Part, matching: Collection[str], written: PartsByStep
) -> None:
    """In most tables every file has the same, and then no earlier one need be seen."""
    if part.units and (known := ledger.recall("units")) and known.met_by != _digest(part):
        require_units_of(part, _namesakes(ledger, part, written), matching)


def keep_units(ledger: Ledger, part: Part) -> None:
    if not part.units:
        return
    if not (known := ledger.recall("units")):
        ledger.note("units", value=_digest(part))
    elif known.met_by not in (SEVERAL, _digest(part)):
        ledger.note("units", value=SEVERAL)


def _namesakes(ledger: Ledger, part: Part, written: PartsByStep) -> Iterator[Earlier]:
    """The latest files of its sender's other emails that have its name, but for a date."""
    name, step = undated(part.name), part.step
    for rank, pk in ledger.latest(LOADS_COMPARED, lambda other: undated(other) == name):
        if pk not in written:
            seen = writes().exclude(run__vaults__in=unread_vaults(step))
            written[pk] = []
            for record in seen.filter(pk=pk):
                written[pk] = parts_of(step.with_input(with_superseded(record)))
                note_units(record.run_id, written[pk])
        file, email = int(rank[EMAIL_DIGITS:]), int(rank[EMAIL_IN_RANK])
        for each in written[pk]:
            is_its = each.file == file if file else (each.file, each.email) == (None, email)
            if is_its and _is_same_sender(each, part):
                yield Earlier.of(each)


def _is_same_sender(other: Part, part: Part) -> bool:
    if not (other.email and part.email):
        return other.email == part.email and other.file != part.file
    emails = facts_of([other.email, part.email])
    senders = {each.from_address for each in emails.values()}
    return len(senders) == 1 and other.fingerprint != part.fingerprint
