"""Mail that was saved in a closed vault stays there when its connection moves.

It is never saved again in the new vault, and only those who may see the old one get it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import QuerySet

from core import prepared
from core.accounts.actor import Actor
from ingestion.models import Ledger
from records.models import DataObject, Mailbox, SavedEmail
from vaults import policy
from vaults.models import Vault


def _closed_but(vault: int) -> QuerySet[Vault, tuple[int, int | None]]:
    others = Vault.objects.exclude(pk=vault).exclude(owner=None, limited=False)
    return others.values_list("pk", "owner")


@dataclass(frozen=True)
class EarlierVaults:
    mailbox: Mailbox
    # The closed vaults but the mailbox's own, and those of them that the save may not show.
    closed: frozenset[int]
    unseen: frozenset[int]
    # The data objects in those vaults that the mailbox has filled.
    objects: tuple[DataObject, ...]

    @classmethod
    def of(cls, mailbox: Mailbox, actors: Sequence[Actor], picked: bool = False) -> "EarlierVaults":
        """Someone who may see an email can still share it, by picking it in the Explorer."""
        owners = dict(prepared.fetch(_closed_but, mailbox.vault.pk))
        if not owners:
            return cls(mailbox, frozenset(), frozenset(), ())
        unseen = {pk for actor in actors for pk in policy.closed_among(actor, owners)}
        closed = unseen.copy() if picked else set(owners)
        if not mailbox.vault.is_personal:  # No workflow can have what is in a personal vault.
            unseen |= {pk for pk in closed if owners[pk]}
        filled = Ledger.objects.filter(folder__mailbox=mailbox.pk or 0).values("object")
        objects = DataObject.objects.filter(pk__in=filled, vault__in=closed)
        return cls(mailbox, frozenset(closed), frozenset(unseen), tuple(objects))

    def keep(self, record: SavedEmail) -> bool:
        """Whether the mailbox left it behind. Another mailbox's copy in such a vault is not it."""
        if record.vault_id not in self.closed:
            return False
        if record.mailbox_id == self.mailbox.pk:
            return True
        # Two mailboxes of one vault may have shared the record.
        shared = any(each.pk == record.object_id for each in self.objects)
        own = record.outcomes.filter(
            ledger__folder__mailbox=self.mailbox.pk or 0, ledger__object__vault=record.vault_id
        )
        return shared and own.exists()

    def hide(self, record: SavedEmail) -> bool:
        return record.vault_id in self.unseen
