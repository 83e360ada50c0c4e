"""A total needs all of a run's emails and files, so a retry of one brings the others along."""

from collections.abc import Collection, Sequence

from django.db.models import Q

from core.accounts.actor import Actor
from files.models import File
from records.models import SavedEmail
from workflows.definitions.schema import READERS, Definition
from workflows.definitions.validation import TRIGGER
from workflows.handling.claims import Cause, State
from workflows.handling.sources import each_key, source_for, sources_of
from workflows.models import STOPPED, Effect, Handling, HandlingQuerySet, Review, Run, StepRun
from workflows.references import steps_named_in
from workflows.registry import ACTIONS
from workflows.table import Table

# What a step records of each email or file that it takes as one table with the others.
TOGETHER = "together"
_AS_THEY_CAME, _READ, _OTHER_MAIL = "as they came", "read", "other mail"


def _has_made_a_total(run: Run) -> bool:
    return Effect.objects.filter(step__run__in=run.passes, result=TOGETHER).exists()


def due_in_total(run: Run) -> HandlingQuerySet:
    """Of all its passes: the items that are left undone, and those that are done."""
    had = Q(started=True) | Q(cause=Cause.FAILED)
    due = had & Q(state__in=[State.ATTENTION, State.WAITING])
    due |= Q(state=State.DONE) & ~Q(email__in=SavedEmail.objects.held_or_rejected())
    found = Handling.objects.filter(due, run__in=run.passes).exclude(step__in=["", TRIGGER])
    return found.exclude(email=None, file=None)


def is_retried_whole(earlier: Run, items: Sequence[Handling], definition: Definition) -> bool:
    if earlier.reprocessing_id:  # Each of its runs has one item, and replaces only that one's rows.
        return False
    sources = sources_of(definition)
    keys = {source_for(each, sources) for each in items}
    return _adds_up(definition, keys) or _has_made_a_total(earlier)


def companions(earlier: Run, definition: Definition, actor: Actor) -> HandlingQuerySet:
    """Those that can go into one run. A total fails if it lacks any of the rest."""
    free = due_in_total(earlier).exclude(email__in=SavedEmail.objects.held_or_rejected())
    sources = sources_of(definition)
    steps = {each.step: each for each in free.only("step", "fingerprint", "mailbox")}
    taken = [s for s, each in steps.items() if source_for(each, sources) not in (None, TRIGGER)]
    return free.filter(step__in=taken).visible_to(actor)


def give_back_files(items: Sequence[Handling], earlier: Run) -> None:
    """One that has only some files left to do gets the others again, but none that was rejected."""
    if not (partly := [each for each in items if each.failed_files]):
        return
    rejected = rejected_files(earlier)
    readers = StepRun.objects.filter(run__in=earlier.passes, action__in=READERS) if rejected else ()
    read = {pk for each in readers for pk in _files_in(each)}
    for item in partly:
        own = {*item.files, *File.objects.inside(item.files)}
        again = sorted({*item.failed_files, *(own & read - rejected)})
        item.failed_files = again if own & rejected else []
        item.save(update_fields=["failed_files"])


def rejected_files(run: Run) -> set[int]:
    """Of files that waited together, those that had a fault."""
    files: set[int] = set()
    for each in Review.objects.filter(run__in=run.passes, state__in=STOPPED):
        files |= {each.file_id} if each.file_id else _files_in(each.findings)
    return files


def _files_in(record: StepRun | None) -> set[int]:
    rows = Table(record).first_rows() if record else ()
    return {pk for _, row in rows for pk in row.all_files}


def _adds_up(definition: Definition, sources: Collection[str | None]) -> bool:
    """Whether a step would take together what these sources give, as far as the settings tell."""
    last, named = _AS_THEY_CAME if TRIGGER in sources else "", dict[str, str]()
    for key, step in each_key(definition):
        if not (action := ACTIONS.get(step.action)):
            continue
        given = named.get(step.input, "") if step.input else last
        if action.starts_anew(step.settings):
            given = _AS_THEY_CAME if key in sources else _OTHER_MAIL * action.brings_in
        mixes, is_own = action.mixes_files, given in (_AS_THEY_CAME, _READ)
        if is_own and mixes and mixes(step.settings, given == _AS_THEY_CAME):
            return True
        if any(named.get(each.name) for each in steps_named_in(action.settings, step.settings)):
            return True
        last = named[step.name] = _READ if is_own and step.action in READERS else given
    return False
