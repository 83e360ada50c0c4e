"""One pass over a mailbox. It changes nothing, there or in SPARK."""

from collections import Counter, defaultdict
from datetime import timedelta
from typing import Any

from django.db.models import Q
from django.utils import timezone

from ingestion.mailboxes import source_of
from ingestion.models import Ledger
from ingestion.saving.paging import newest_first
from ingestion.sources.base import MailFolder, MailSource, folder_key, is_outgoing
from monitoring.models import ReconciledState, Reconciliation
from monitoring.reconciliation.accounting import (
    COPY,
    MOVED,
    Evidence,
    Finding,
    account_for,
    moved_from,
)
from monitoring.reconciliation.readers import Reader, readers_of
from records.models import DataObject, Mailbox, SavedEmail
from vaults.models import Vault
from workflows.engine.step import Step

RECENT = timedelta(days=7)
MOST_LISTED = 1000  # Of each standing. The counts have no limit.
MOST_PRESSING_FIRST = ["unaccounted", MOVED, "failed", "held", "deleted", "left_out"]


class Survey:
    def __init__(self, mailbox: Mailbox, source: MailSource, step: Step) -> None:
        self._mailbox, self._source, self._step = mailbox, source, step
        self._readers, self._problems = readers_of(mailbox, source, step)
        self._ledgers = Ledger.objects.filter(folder__mailbox=mailbox)
        self._objects = self._data_objects()
        self._folders: dict[str, Counter[str]] = {}
        self._reasons: Counter[tuple[str, str]] = Counter()
        self._listed: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._counted_ids: set[str] = set()
        self._reported_keys: set[str] = set()
        self.alarms: Counter[str] = Counter()
        # The provider ids that are owed to a reader, by the folder's key.
        self.owed: dict[str, set[str]] = defaultdict(set)
        self.behind: set[Reader] = set()
        # The keys of the folders whose ledger only a full listing can put right.
        self.outdated: set[str] = set()

    def _data_objects(self) -> list[int]:
        saved_into = SavedEmail.objects.filter(mailbox=self._mailbox).values("object")
        filled = Q(pk__in=saved_into) | Q(pk__in=self._ledgers.values("object"))
        visible = Vault.objects.visible_to(self._step.run.actor)
        found = DataObject.objects.filter(
            filled, Q(vault__in=visible) | Q(vault=self._mailbox.vault)
        )
        homes = [pk for each in self._readers for pk in each.homes]
        return list({*homes, *found.values_list("pk", flat=True)})

    def take(self) -> Reconciliation:
        source = self._source
        inbox = source.pick("", False)[0]
        folders = [inbox, *(each for each in source.folders() if each.id != inbox.id)]
        keys = set(self._ledgers.values_list("folder__key", flat=True))
        read = {id for reader in self._readers for id in reader.folders}
        read |= {each.id for each in folders if folder_key(source, each) in keys}
        in_use = [each for each in folders if each.id in read]
        for folder in in_use:
            self._count(folder)
        if inbox not in in_use:
            self._count(inbox, passed_over=bool(in_use))
        if source_of(self._mailbox).has_folders:
            for folder in folders:
                self._look_for_moved(folder)
        return self._report()

    def _evidence(self, folder: MailFolder) -> Evidence:
        return Evidence(self._mailbox, self._source, folder, self._objects, self._step.deadline)

    def _count(self, folder: MailFolder, passed_over: bool = False) -> None:
        evidence, counts = self._evidence(folder), self._folders.setdefault(folder.name, Counter())
        readers = [each for each in self._readers if folder.id in each.folders]
        listing = self._source.listing(folder, "")
        if shortfall := listing.shortfall_in(folder):
            self._problems.append(shortfall)
        refs = newest_first([listing.refs])
        for done, message in enumerate(evidence.about(refs, readers)):
            if done % self._source.page == 0:
                self._step.progress(done, len(refs))
            finding = account_for(message, evidence, readers)
            if message.gone:
                continue
            if passed_over and not (message.records or message.deleted_from):
                finding = Finding(message, ReconciledState.LEFT_OUT, "Folder")
            elif self._source.ids_span_folders:
                self._counted_ids.add(message.ref.id)
            counts[finding.standing] += 1
            self._note(finding, folder)
            for reader in finding.owed:
                self.owed[evidence.key].add(message.ref.id)
                if reader.watcher or reader.has_passed(message.ref.received):
                    self.behind.add(reader)
        if evidence.is_outdated:
            self.outdated.add(evidence.key)

    def _look_for_moved(self, folder: MailFolder) -> None:
        active = [each for each in self._readers if each.workflow]
        readers = [each for each in active or self._readers if folder.id not in each.folders]
        if not readers or is_outgoing(folder.name):
            return
        now, evidence = timezone.now(), self._evidence(folder)
        since = now - RECENT
        refs = [
            ref
            for ref in self._source.newest(folder, (since, now))
            if (ref.received or now) >= since and ref.id not in self._counted_ids
        ]
        for message in evidence.about(refs, readers):
            if message.key in self._reported_keys or (message.ref.received or now) < since:
                continue
            if (finding := moved_from(message, evidence, readers)) and not message.gone:
                self._note(finding, folder)

    def _note(self, finding: Finding, folder: MailFolder) -> None:
        standing = str(finding.standing)
        if standing == ReconciledState.SAVED:
            if finding.reason:
                self._reasons[COPY, finding.reason] += 1
            return
        self._reasons[standing, finding.reason] += 1
        self.alarms[standing] += finding.alarming
        if standing in (ReconciledState.UNACCOUNTED, ReconciledState.FAILED, MOVED):
            self._reported_keys.add(finding.message.key)
        if len(self._listed[standing]) < MOST_LISTED:
            self._listed[standing].append(finding.as_dict(folder.name))

    def _report(self) -> Reconciliation:
        total: Counter[str] = sum(self._folders.values(), Counter())
        return Reconciliation(
            mailbox=self._mailbox,
            mailbox_name=self._mailbox.name,
            run=self._step.run,
            **{standing: total[standing] for standing in ReconciledState.values},
            moved=sum(n for (standing, _), n in self._reasons.items() if standing == MOVED),
            folders=[
                {"name": name, "in_mailbox": counts.total()}
                | {standing: counts[standing] for standing in ReconciledState.values}
                for name, counts in self._folders.items()
            ],
            reasons=[
                {"standing": standing, "reason": reason, "count": count}
                for (standing, reason), count in self._reasons.most_common(MOST_LISTED)
            ],
            messages=[each for name in MOST_PRESSING_FIRST for each in self._listed[name]],
            problems=self._problems,
        )
