"""Mail that someone else saved, and that left its folder before the workflow got it."""

from collections.abc import Collection
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat, Lower
from django.db.models.lookups import Exact
from django.utils import timezone

from core import prepared
from ingestion.models import Folder, Ledger, Listed, Outcome
from ingestion.models import OutcomeState as State
from ingestion.saving.handover import Handover
from ingestion.saving.job import Job
from ingestion.sources.base import MailFolder
from records.models import SavedEmail

FORMER = "former folder "  # It starts the id of a message that was listed under another id.

Records = dict[str, SavedEmail]  # By the id that each has in this run.


def _gone_from(folder: int) -> QuerySet[Listed]:
    return Listed.objects.filter(folder=folder, gone=True)


def _named(field: str, name: str, is_inbox: bool) -> Q:
    same = Q((field, name))
    if is_inbox:  # POP3's has no name.
        same |= Q((f"{field}__iexact", "inbox")) | Q((field, ""))
    return same


def namesakes(mailbox: int, name: str, is_inbox: bool, folder: int) -> QuerySet[Folder, int]:
    """A folder's rows from before a change of server or login."""
    rows = Folder.objects.filter(_named("name", name, is_inbox), mailbox=mailbox)
    return rows.exclude(pk=folder).values_list("pk", flat=True)


def _without_mailbox(vault: int, account: str, folder: str, is_inbox: bool) -> QuerySet[SavedEmail]:
    """Saved from that folder of that account, through a connection that has been deleted."""
    rows = SavedEmail.objects.filter(mailbox=None, vault=vault, archived_at=None, waiting=False)
    its = Exact(Lower("account"), Lower(Value(account)))
    return rows.filter(its, _named("folder", folder, is_inbox))


@dataclass(frozen=True)
class TakenAway:
    job: Job
    handover: Handover
    folder: MailFolder
    row: int  # The id of its `Folder`.
    outcomes: QuerySet[Outcome]  # Those of the workflow's own ledger.
    # If the folder is the top of one that is read with its subfolders, the names of them all.
    tree: Collection[str]

    def records(self, also_gone: Collection[str]) -> Records:
        """`also_gone` has the ids whose going has not been written down, as in a dry run."""
        found = self._of_deleted_connections()
        if prepared.exists(_gone_from, self.row):
            is_gone = Exists(_gone_from(self.row).filter(provider_id=OuterRef("provider_id")))
            found |= self._owed_in(self.row, "", is_gone)
        if also_gone:
            owed = self._owed_in(self.row, "", Q())
            found |= {id: each for id, each in owed.items() if id in also_gone}
        for pk in self._former_folders():
            found |= self._owed_in(pk, f"{FORMER}{pk}:", Q())
        return found

    def _former_folders(self) -> list[int]:
        """Its rows from before a change of server or login, and subfolders that are no more."""
        mailbox = self.job.mailbox.pk or 0
        found = prepared.fetch(namesakes, mailbox, self.folder.name, self.folder.is_inbox, self.row)
        if not self.tree:
            return found
        rows = Folder.objects.filter(mailbox=mailbox).values_list("pk", "name")
        return found + [pk for pk, name in rows if self._has_lost(name)]

    def _has_lost(self, subfolder: str) -> bool:
        return subfolder.startswith(f"{self.folder.name}/") and subfolder not in self.tree

    def _is_passed(self, prefix: str, field: str) -> Exists:
        passed = self.outcomes.filter(
            Q(fate__in=[State.LEFT_OUT, State.DELETED]) | Q(retry_at__gt=timezone.now()),
            provider_id=Concat(Value(prefix), OuterRef(field), output_field=TextField()),
        )
        return Exists(passed)

    def _owed_in(self, folder: int, prefix: str, which: Q | Exists) -> Records:
        saved = Outcome.objects.filter(
            which,
            ~self._is_passed(prefix, "provider_id"),
            self.handover.owed(),
            ledger__in=Ledger.objects.filter(folder=folder, object__in=self.handover.readable),
            fate=State.SAVED,
            email__received__range=self.job.filter.window,
        )
        seen = saved.exclude(email__vault__in=self.job.earlier.unseen)
        rows = seen.select_related("email").defer("email__body")
        return {prefix + row.provider_id: row.email for row in rows if row.email}

    def _of_deleted_connections(self) -> Records:
        """A change of provider takes a new connection, and the ledger goes with the old one."""
        job, prefix = self.job, f"{FORMER}record "
        where = job.vault.pk, job.account, self.folder.name, self.folder.is_inbox
        if not (job.mailbox.connection and prepared.exists(_without_mailbox, *where)):
            return {}
        saved = _without_mailbox(*where).filter(
            ~self._is_passed(prefix, "pk"),
            self.handover.owed(record=""),
            object__in=self.handover.readable,
            received__range=job.filter.window,
        )
        return {f"{prefix}{each.pk}": each for each in saved.defer("body")}
