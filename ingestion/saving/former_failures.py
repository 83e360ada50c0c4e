"""Messages that failed before a change of server or login, and now have other ids."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime

from django.db.models import OuterRef, Subquery

from ingestion.models import Ledger, Listed, Outcome
from ingestion.models import OutcomeState as State
from ingestion.saving.matching import Verdict


class FormerFailures:
    """Each stays listed until it is met again, which only its arrival can tell."""

    def __init__(self, folders: Collection[int], data_object: int) -> None:
        self._folders = folders
        listed = Listed.objects.filter(
            folder=OuterRef("ledger__folder"), provider_id=OuterRef("provider_id")
        )
        self._failed = Outcome.objects.filter(
            pk__in=Outcome.objects.filter(retry_at__isnull=False).values("pk"),
            ledger__in=Ledger.objects.filter(folder__in=folders, object=data_object),
            fate=State.FAILED,
        )
        dated = self._failed.annotate(at=Subquery(listed.values("received"))).exclude(at=None)
        self._by_arrival: dict[datetime | None, set[tuple[int, str]]] = defaultdict(set)
        for at, folder, id in dated.values_list("at", "ledger__folder", "provider_id"):
            self._by_arrival[at].add((folder, id))

    def replace_with(self, verdicts: Iterable[Verdict]) -> None:
        """Call it in the transaction that records them."""
        for each in verdicts:
            if (alike := self._by_arrival.get(each.ref.received)) and self._may_be_one(each):
                folder, id = alike.pop()
                self._failed.filter(ledger__folder=folder, provider_id=id).delete()

    def _may_be_one(self, verdict: Verdict) -> bool:
        """What was saved from the former folder is another message of the same second."""
        if not verdict.email_id:
            return verdict.fate == State.FAILED
        had = Outcome.objects.filter(email=verdict.email_id, ledger__folder__in=self._folders)
        return not had.exists()
