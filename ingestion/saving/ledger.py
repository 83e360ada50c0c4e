"""What a folder holds, and what became of each message. A dry run reads it and writes nothing."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any

from django.db.models import Count, Exists, OuterRef, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.utils import timezone

from common.iterables import batched
from common.text import fingerprint, folded
from core import prepared
from core.inserting import insert
from ingestion.models import Folder, Ledger, Listed, Outcome
from ingestion.models import OutcomeState as State
from ingestion.saving.former_failures import FormerFailures
from ingestion.saving.job import Job
from ingestion.saving.ledger_queries import View, listed_in, outcomes_in, whole_copies
from ingestion.saving.matching import Verdict
from ingestion.saving.taken_away import FORMER, TakenAway, namesakes
from ingestion.sources.base import (
    Listing,
    MailFolder,
    MailSource,
    RawMessage,
    Ref,
    folder_key,
    folder_meant,
)
from records.models import SavedEmail

ROWS_A_WRITE = 2000
# The next run tries again, then after these minutes; the last wait repeats.
RETRY_WAITS = {
    State.FAILED: [0, 1, 5, 30, 120, 360, 1440],
    State.WAITING: [0] * 10 + [5] * 12 + [60],
}


def changed_among(refs: Sequence[Ref], folder: int, source: MailSource) -> dict[Ref, bool]:
    """Those that the ledger has with another arrival or size, and whether each is a stranger.

    What the ledger says of a stranger's id was about another message. `folder` is a `Folder`'s id.
    """
    if not (refs and source.may_reuse_ids):
        return {}
    by_id, changed = {ref.id: ref for ref in refs if ref.received}, {}
    rows = prepared.fetch(
        lambda folder, ids: Listed.objects.filter(folder=folder, provider_id__in=ids).values_list(
            "provider_id", "received", "size"
        ),
        folder,
        [*by_id],
    )
    for id, received, size in rows:
        if (ref := by_id[id]).size != size:
            changed[ref] = True
        elif ref.received != received:
            changed[ref] = not _was_saved(ref, folder, source)
    return changed


def _was_saved(ref: Ref, folder: int, source: MailSource) -> bool:
    """A restore can also give old mail a new arrival time, and so a new key. Its bytes tell."""
    ledgers = Ledger.objects.filter(folder=folder)
    saved = Outcome.objects.filter(ledger__in=ledgers, provider_id=ref.id)
    originals = set(saved.exclude(email=None).values_list("email__original", flat=True))
    item = next(source.fetch([ref]), None) if originals else None
    return isinstance(item, RawMessage) and item.sha256 in originals


def _explains_all(listing: Listing, known: set[str]) -> bool:
    """Whether each message in the folder is either known or has just been listed."""
    unknown = (listing.present or set()) - known
    unknown.difference_update(ref.id for ref in listing.refs)
    return not unknown


def names_meant(mailbox: int, folder: str) -> set[str]:
    """The folded names that a Folder setting stands for, without asking the mailbox."""
    wanted = folder_meant(folder)
    ledgers = Ledger.objects.filter(folder__mailbox=mailbox, settings__has_key="aliases")
    known = ledgers.values_list("folder__name", "settings")
    return {wanted, *(folded(name) for name, each in known if wanted in each["aliases"])}


def _known_ledger(
    mailbox: int, key: str, target: int, digest: str, name: str, is_inbox: bool
) -> QuerySet[Ledger]:
    rows = Ledger.objects.filter(
        folder__mailbox=mailbox, folder__key=key, object=target, fingerprint=digest
    )
    former = namesakes(mailbox, name, is_inbox, 0).exclude(pk=OuterRef("folder"))
    return rows.select_related("folder").annotate(has_moved=Exists(former))


class FolderLedger:
    def __init__(
        self, job: Job, source: MailSource, folder: MailFolder, tree: Collection[str] = ()
    ) -> None:
        """If this is the top of a folder that is read with its subfolders, `tree` names them."""
        self._job, self._source, self.folder, self._tree = job, source, folder, tree
        self._row, self._ledger = self._rows()
        # What the listing changed, kept here because a dry run cannot write it down.
        self._arrived: dict[str, Ref] = {}
        self._gone: set[str] = set()
        self._gone_is_written = False
        self._reused: set[str] = set()
        self._undated: set[str] = set()
        # Those that this run's listing has shown. None if it showed the whole folder.
        self._just_listed: set[str] | None = None
        self.unlisted = 0  # How many more the server counts than it has listed.

    @property
    def pk(self) -> int:
        return self._ledger.pk or 0

    @property
    def _listed(self) -> QuerySet[Listed]:
        return listed_in(self._row.pk or 0, list(self._reused))

    @property
    def _outcomes(self) -> QuerySet[Outcome]:
        return outcomes_in(self.pk, list(self._reused))

    def _view(self) -> View:
        job = self._job
        return View(
            self._row.pk or 0,
            self.pk,
            list(self._reused),
            job.filter.window,
            None if job.chosen is None else list(job.chosen),
            job.options.skip_already_saved,
            timezone.now(),
        )

    def _rows(self) -> tuple[Folder, Ledger]:
        job, settings = self._job, self._job.ledger_settings()
        where: dict[str, Any] = {
            "mailbox": job.mailbox,
            "key": folder_key(self._source, self.folder),
        }
        how = {"object_id": job.target.pk, "fingerprint": fingerprint(settings)}
        known = prepared.first(
            _known_ledger,
            job.mailbox.pk or 0,
            where["key"],
            job.target.pk or 0,
            fingerprint(settings),
            self.folder.name,
            self.folder.is_inbox,
        )
        aliases = known.settings.get("aliases", []) if known else []
        if known and known.folder.name == self.folder.name and self.folder.alias in ("", *aliases):
            return known.folder, known
        if job.step.dry_run:
            row = Folder.objects.filter(**where).first() or Folder()
            return row, Ledger.objects.filter(folder=row.pk or 0, **how).first() or Ledger()
        with job.step.transaction():
            row, _ = Folder.objects.update_or_create(**where, defaults={"name": self.folder.name})
            ledger, _ = row.ledgers.get_or_create(**how, defaults={"settings": settings})
            aliases = ledger.settings.get("aliases", [])
            if self.folder.alias not in ("", *aliases):
                ledger.settings["aliases"] = [*aliases, self.folder.alias]
                ledger.save(update_fields=["settings"])
            return row, ledger

    def refresh(self) -> None:
        """Ask the source what is new in the folder."""
        # What another run writes down after this point may be newer than the listing.
        last_row = prepared.first(
            lambda: Listed.objects.order_by("-pk").values_list("pk", flat=True)
        )
        listing = self._source.listing(self.folder, self._row.cursor)
        if listing.witness and not self._has_listed(listing.witness):
            listing = self._source.listing(self.folder, "")  # The server has been restored.
        self._gone = listing.removed
        if listing.present is not None:
            known = self._listed_up_to(last_row or 0)
            if not _explains_all(listing, known):
                listing = self._source.listing(self.folder, "")  # The cursor skipped something.
            self._gone = set() if listing.unlisted else known - (listing.present or set())
        self._note_shortfall(listing)
        if listing.present is None:
            self._just_listed = {ref.id for ref in listing.refs}
        arrived = {ref.id: ref for ref in listing.refs}
        if self._job.step.dry_run:
            self._arrived = arrived
            for refs in batched(arrived.values(), ROWS_A_WRITE):
                self._reused.update(self._strangers_among(refs))
        else:
            self._write_down(arrived.values(), listing.cursor)

    def _listed_up_to(self, last_row: int) -> set[str]:
        return set(
            prepared.fetch(
                lambda folder, reused, last: (
                    listed_in(folder, reused)
                    .filter(pk__lte=last)
                    .values_list("provider_id", flat=True)
                ),
                self._row.pk or 0,
                list(self._reused),
                last_row,
            )
        )

    def _note_shortfall(self, listing: Listing) -> None:
        step, self.unlisted = self._job.step, listing.unlisted
        if shortfall := listing.shortfall_in(self.folder):
            step.warn(shortfall)
        if (shortfall or self._row.short_at) and not step.dry_run:
            with step.transaction():
                at = timezone.now() if shortfall else None
                Folder.objects.filter(pk=self._row.pk).update(short_at=at)

    def _has_listed(self, ref: Ref) -> bool:
        return prepared.exists(
            lambda folder, reused, id, received, size: listed_in(folder, reused).filter(
                provider_id=id, received=received, size=size
            ),
            self._row.pk or 0,
            list(self._reused),
            ref.id,
            ref.received,
            ref.size,
        )

    def _strangers_among(self, refs: list[Ref]) -> list[str]:
        changed = changed_among(refs, self._row.pk or 0, self._source)
        return [ref.id for ref, is_stranger in changed.items() if is_stranger]

    def _write_down(self, arrived: Iterable[Ref], cursor: str) -> None:
        for refs in batched(arrived, ROWS_A_WRITE):
            strangers = self._strangers_among(refs)
            with self._job.step.transaction():
                self._upsert([ref for ref in refs if ref.received], ["received", "size", "gone"])
                self._upsert([ref for ref in refs if not ref.received], ["gone"])
                if strangers:
                    self._free_ids(strangers)
        with self._job.step.transaction():
            # If another run has moved the cursor, its view of what is gone may be the newer.
            if prepared.update(
                lambda pk, before: Folder.objects.filter(pk=pk, cursor=before),
                self._row.pk,
                self._row.cursor,
                cursor=cursor,
            ):
                for ids in batched(self._gone, ROWS_A_WRITE):
                    self._listed.filter(provider_id__in=ids).update(gone=True)
                self._gone_is_written = True

    def _free_ids(self, ids: list[str]) -> None:
        """Mail that was saved under them counts as gone, as a workflow may still be owed it."""
        outcomes = Outcome.objects.filter(ledger__in=self._row.ledgers.all(), provider_id__in=ids)
        saved = outcomes.filter(fate=State.SAVED, email__isnull=False)
        Listed.objects.bulk_create(
            Listed(folder=self._row, provider_id=f"{FORMER}{pk}", received=at, size=0, gone=True)
            for pk, at in saved.values_list("pk", "email__received")
        )
        saved.update(provider_id=Concat(Value(FORMER), "pk", output_field=TextField()))
        outcomes.delete()

    def _upsert(self, refs: list[Ref], columns: list[str]) -> None:
        if not refs:
            return
        # One writer at a time, or two could wait for each other's rows.
        Folder.objects.select_for_update(no_key=True).values("pk").get(pk=self._row.pk)
        insert(
            [
                Listed(folder=self._row, provider_id=ref.id, received=ref.received, size=ref.size)
                for ref in refs
            ],
            unique_fields=["folder", "provider_id"],
            update_fields=columns,
        )

    def note_arrivals(self, refs: list[Ref]) -> None:
        """For messages that were listed without a date, once it is known."""
        learnt = [ref for ref in refs if ref.received and ref.id in self._undated]
        self._undated -= {ref.id for ref in learnt}
        if learnt and not self._job.step.dry_run:
            with self._job.step.transaction():
                self._upsert(learnt, ["received", "size"])

    def note_missing(self, ref: Ref) -> None:
        """It is gone and no listing has said so: have the next run list the whole folder."""
        if self._job.step.dry_run or self._just_listed is None or ref.id in self._just_listed:
            return
        self._just_listed = None
        with self._job.step.transaction():
            Folder.objects.filter(pk=self._row.pk).update(cursor="")

    @cached_property
    def _owed(self) -> set[str]:
        """Saved, but yet to be handed over, or with a record that another vault has closed."""
        job, earlier = self._job, self._job.earlier
        if job.chosen is not None or not (earlier.closed or job.handover):
            return set()
        if not prepared.exists(lambda pk: outcomes_in(pk, []).filter(fate=State.SAVED), self.pk):
            return set()
        saved = self._outcomes.filter(fate=State.SAVED).values_list("provider_id", flat=True)
        owed: set[str] = set()
        if earlier.closed:
            closed = saved.filter(is_copy=True, email__vault__in=earlier.closed)
            owed.update(
                closed.filter(email__object=job.target.pk).exclude(email__mailbox=job.mailbox.pk)
            )
        if job.handover:
            owed.update(saved.filter(job.handover.owed()).exclude(email__vault__in=earlier.unseen))
        return owed

    @cached_property
    def _taken_away(self) -> dict[str, SavedEmail]:
        job = self._job
        if not job.handover or job.chosen is not None:
            return {}
        own = self.folder, self._row.pk or 0, self._outcomes, self._tree
        also_gone = () if self._gone_is_written else self._gone
        return TakenAway(job, job.handover, *own).records(also_gone)

    def is_away(self, ref: Ref) -> bool:
        """Only the file store has it, and the source may not even understand its id."""
        return ref.id in self._taken_away

    def pending(self) -> list[Ref]:
        """The messages that this run may have to look at, in the order of their listing."""
        rules, refs = self._job.filter, self._unsettled()
        if refs and rules.only_unread and (unread := self._source.unread(self.folder)) is not None:
            # One that is saved and waits for its attachments may have been read since.
            waiting = self._outcomes.filter(fate=State.WAITING).values_list(
                "provider_id", flat=True
            )
            wanted = unread.union(waiting)
            refs = [ref for ref in refs if ref.id in wanted]
        self._undated = {ref.id for ref in refs if not ref.received}
        if self._undated and rules.has_window:
            about = self._source.arrived_about(self.folder, *rules.window)
            refs = [ref for ref in refs if ref.received or about is None or ref.id in about]
        return refs

    def _unsettled(self) -> list[Ref]:
        view = self._view()
        rows = prepared.fetch(lambda *view: View(*view).unsettled, *view)
        refs = {row[0]: Ref(self.folder.id, *row) for row in rows}
        for ids in batched(self._owed, ROWS_A_WRITE):
            owed = view.in_window.filter(provider_id__in=ids)
            listed = owed.values_list("provider_id", "received", "size")
            refs |= {row[0]: Ref(self.folder.id, *row) for row in listed}
        if self._arrived:
            settled = view.outcomes.filter(view.is_settled)
            done = {*settled.values_list("provider_id", flat=True), *refs}
            refs |= {
                ref.id: ref
                for ref in self._arrived.values()
                if ref.id not in done and self._job.filter.covers(ref.received)
            }
        chosen, gone = self._job.chosen, self._gone
        away = [Ref(self.folder.id, id, each.received) for id, each in self._taken_away.items()]
        return away + [
            ref for id, ref in refs.items() if id not in gone and (chosen is None or id in chosen)
        ]

    def count_settled(self) -> Counter[str]:
        """By fate, the messages still in the folder and in the date range, unless left out."""
        view = self._view()
        if apart := self._owed | (self._gone if self._job.step.dry_run else set()):
            rows = view.settled_and_there.values_list("provider_id", "fate").iterator()
            return Counter(fate for id, fate in rows if id not in apart)
        counts = prepared.fetch(
            lambda *view: View(*view).settled_and_there.values_list("fate").annotate(Count("fate")),
            *view,
        )
        return Counter(dict(counts))

    def judged_before(self) -> set[str]:
        return set(prepared.fetch(lambda *view: View(*view).judged_in_vain, *self._view()))

    def saved_copies(self, refs: Iterable[Ref]) -> dict[str, SavedEmail]:
        """The records that other settings or labels made of these messages, if they are whole."""
        job = self._job
        homes = [each.pk or 0 for each in job.homes]
        ids = [ref.id for ref in refs if ref.id not in self._reused]
        account = job.account if self._source.ids_span_folders else None
        rows = prepared.fetch(
            whole_copies, job.mailbox.pk or 0, homes, ids, account, self._row.pk or 0
        )
        away = {id: self._taken_away[id] for id in ids if id in self._taken_away}
        return {row.provider_id: row.email for row in rows if row.email} | away

    def record(self, verdicts: list[Verdict]) -> None:
        """Call it in the transaction that saves them."""
        # Mail from a former folder keeps the outcome that it has there.
        verdicts = [v for v in verdicts if not (v.recorded and v.ref.id.startswith(FORMER))]
        failed = [verdict.ref.id for verdict in verdicts if verdict.fate in RETRY_WAITS]
        earlier: dict[str, int] = {}
        if failed:
            rows = self._outcomes.filter(provider_id__in=failed)
            earlier = dict(rows.values_list("provider_id", "failures"))
        insert(
            [self._outcome(verdict, earlier.get(verdict.ref.id, 0)) for verdict in verdicts],
            unique_fields=["ledger", "provider_id"],
            update_fields=["fate", "reason", "email", "is_copy", "failures", "retry_at"],
        )
        if verdicts and self._former_failures:
            self._former_failures.replace_with(v for v in verdicts if v.ref.id not in earlier)

    @cached_property
    def _former_failures(self) -> FormerFailures | None:
        if not getattr(self._ledger, "has_moved", True):  # Not known of one that is new.
            return None
        job, folder = self._job, self.folder
        where = job.mailbox.pk, folder.name, folder.is_inbox, self._row.pk
        folders = prepared.fetch(namesakes, *where)
        return FormerFailures(folders, job.target.pk) if folders else None

    def _outcome(self, verdict: Verdict, failures: int) -> Outcome:
        outcome = Outcome(
            ledger=self._ledger,
            provider_id=verdict.ref.id,
            fate=verdict.fate,
            reason=verdict.reason,
            email_id=verdict.email_id,
            is_copy=verdict.is_copy,
        )
        if waits := RETRY_WAITS.get(verdict.fate):
            outcome.failures = failures + 1
            outcome.retry_at = timezone.now() + timedelta(
                minutes=waits[min(failures, len(waits) - 1)]
            )
        return outcome
