"""What a save asks of the ledger, as functions of plain values, which can be prepared."""

from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet

from ingestion.models import Ledger, Listed, Outcome
from ingestion.models import OutcomeState as State


def listed_in(folder: int, reused: list[str]) -> QuerySet[Listed]:
    return Listed.objects.filter(folder=folder, gone=False).exclude(provider_id__in=reused)


def outcomes_in(ledger: int, reused: list[str]) -> QuerySet[Outcome]:
    return Outcome.objects.filter(ledger=ledger).exclude(provider_id__in=reused)


class View(NamedTuple):
    """What one run asks of a ledger, as the plain values that a prepared query takes."""

    folder: int
    ledger: int
    reused: list[str]
    window: tuple[datetime, datetime]
    chosen: list[str] | None
    skips_saved: bool
    now: datetime

    @property
    def outcomes(self) -> QuerySet[Outcome]:
        return outcomes_in(self.ledger, self.reused)

    @property
    def is_settled(self) -> Q:
        if self.chosen is not None:
            return Q(pk=0)
        settled = Q(fate__in=[State.LEFT_OUT, State.DELETED]) | Q(retry_at__gt=self.now)
        return settled | Q(fate=State.SAVED) if self.skips_saved else settled

    @property
    def in_window(self) -> QuerySet[Listed]:
        within = Q(received__range=self.window) | Q(received=None)
        rows = listed_in(self.folder, self.reused).filter(within)
        return rows if self.chosen is None else rows.filter(provider_id__in=self.chosen)

    @property
    def unsettled(self) -> QuerySet[Listed, Any]:
        settled = self.outcomes.filter(self.is_settled, provider_id=OuterRef("provider_id"))
        rows = self.in_window.exclude(Exists(settled))
        return rows.order_by("pk").values_list("provider_id", "received", "size")

    @property
    def judged_in_vain(self) -> QuerySet[Outcome, str]:
        return self.outcomes.exclude(self.is_settled).values_list("provider_id", flat=True)

    @property
    def settled_and_there(self) -> QuerySet[Outcome]:
        there = self.in_window.filter(provider_id=OuterRef("provider_id"))
        return self.outcomes.exclude(fate=State.LEFT_OUT).filter(self.is_settled, Exists(there))


def whole_copies(
    mailbox: int, homes: list[int], ids: list[str], account: str | None, folder: int
) -> QuerySet[Outcome]:
    """With an account, from all of its folders."""
    ledgers = Ledger.objects.filter(folder__mailbox=mailbox, object__in=homes)
    saved = Outcome.objects.filter(
        ledger__in=ledgers, provider_id__in=ids, email__waiting=False, is_copy=False
    )
    if account is not None:
        saved = saved.filter(email__account=account)
    else:
        saved = saved.filter(ledger__in=ledgers.filter(folder=folder))
    return saved.select_related("email").defer("email__body")
