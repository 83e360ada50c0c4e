"""What the ledger says became of messages, in the data objects that a person may see."""

from collections import defaultdict
from collections.abc import Collection

from django.db.models import Q

from core.models import User
from core.text import fingerprint
from ingestion.models import Fate, Ledger, Outcome
from ingestion.sources.base import SOURCES, MailFolder, MailSource
from records.models import DataObject, Mailbox, SavedEmail

# Within one data object, a save outweighs what other settings made of the message.
WEIGHT: list[str] = [Fate.LEFT_OUT, Fate.FAILED, Fate.WAITING, Fate.DELETED, Fate.SAVED]
# Across data objects, what needs a look comes first.
URGENCY: list[str] = [Fate.FAILED, Fate.WAITING, Fate.SAVED, Fate.DELETED, Fate.LEFT_OUT]


class Fates:
    def __init__(
        self, user: User | None, mailbox: Mailbox, source: MailSource, folder: MailFolder
    ) -> None:
        ledgers = Ledger.objects.filter(
            folder__mailbox=mailbox, object__in=DataObject.objects.visible_to(user)
        )
        self._visible = SavedEmail.objects.visible_to(user)
        self._here = ledgers.filter(folder__key=fingerprint(source.identity, folder.id))
        self._relevant = Q(ledger__in=self._here)
        if source.ids_span_folders:
            account = SOURCES[mailbox.kind].account(mailbox)
            self._relevant = Q(ledger__in=ledgers) & (self._relevant | Q(email__account=account))

    def of(self, ids: Collection[str]) -> dict[str, list[Outcome]]:
        """For each message, one outcome a data object. A message with none is not yet seen."""
        found = Outcome.objects.filter(self._relevant, provider_id__in=ids)
        weightiest = {
            (each.provider_id, each.ledger.object_id): each
            for each in sorted(
                found.select_related("ledger__object"),
                key=lambda each: (WEIGHT.index(each.fate), each.pk),
            )
        }
        records = {each.email_id for each in weightiest.values() if each.email_id}
        visible = set(self._visible.filter(pk__in=records).values_list("pk", flat=True))
        outcomes = defaultdict(list)
        for each in sorted(weightiest.values(), key=lambda each: URGENCY.index(each.fate)):
            if each.email_id not in visible:  # It stayed behind when its connection moved.
                each.email_id, each.is_copy = None, False
            outcomes[each.provider_id].append(each)
        return outcomes

    def data_objects(self) -> list[str]:
        """Those that this folder has been saved to, the latest first."""
        names = self._here.order_by("-pk").values_list("object__name", flat=True)
        return list(dict.fromkeys(names))
