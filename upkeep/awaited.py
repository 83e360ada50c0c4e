"""The saved emails that a workflow has yet to get. Retention leaves them until it has."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from common.errors import SparkError
from core.accounts.actor import Actor
from core.models import Event
from files.events import FILE_RECEIVED
from files.models import File
from ingestion.actions.save_emails import origin_of
from ingestion.saving.filters import Rules
from ingestion.saving.saved_mail import Reach, passes, passes_by_headers
from ingestion.saving.workflow_saves import ConfiguredSave, workflow_saves
from ingestion.triggers.file_received import FILE_RECEIVED_TRIGGER
from records.models import DataObject, SavedEmail
from tables.actions.read_records import unread_by
from workflows.models import Firing, Handling, Workflow, WorkflowState

IN_USE = [WorkflowState.ACTIVE, WorkflowState.PAUSED]


class Awaited:
    """By the workflows that start by themselves, as they are defined at this moment."""

    def __init__(self, source: DataObject) -> None:
        self._workflows = list(
            Workflow.objects.filter(state__in=IN_USE).exclude(trigger_type="manual")
        )
        self._saves: list[_Save] = []
        for save in workflow_saves(IN_USE)[0]:
            if save.workflow and save.workflow in self._workflows:
                with suppress(SparkError):  # Its mailbox is gone.
                    self._saves.append(_Save(save, save.workflow))
        self._unread = [rows for each in self._workflows for rows in unread_by(each, source)]

    def among(self, emails: Sequence[SavedEmail]) -> set[str]:
        """Their fingerprints, since the copies of an email are deleted together."""
        free = {each.pk: each for each in emails if not each.is_held_or_rejected}
        waiting = Handling.objects.filter(email__in=free, state=Handling.State.WAITING)
        ids = {*waiting.exclude(workflow=None).values_list("email", flat=True)}
        ids.update(self._with_files_to_offer(list(free)))
        for rows in self._unread:
            ids.update(rows.filter(pk__in=free).values_list("pk", flat=True))
        for save in self._saves:
            with suppress(SparkError):  # Its data object is out of reach.
                ids.update(save.owed([each for pk, each in free.items() if pk not in ids]))
        return {free[pk].fingerprint for pk in ids}

    def _with_files_to_offer(self, emails: list[int]) -> Iterator[int]:
        if all(each.trigger_type != FILE_RECEIVED_TRIGGER.name for each in self._workflows):
            return
        files = File.objects.filter(attachment__email__in=emails)
        events = Event.objects.filter(kind=FILE_RECEIVED, key__in=files.values("event_key"))
        # In this order, as an event that is offered meanwhile leaves a firing.
        keys = {*events.filter(pending=True).values_list("key", flat=True)}
        firings = Firing.objects.filter(event__in=events, waiting=True)
        keys.update(firings.values_list("event__key", flat=True))
        yield from (
            pk for pk, key in files.values_list("attachment__email", "event_key") if key in keys
        )


class _Save:
    """Each batch of old mail meets every save, so one that wants none of it asks no query."""

    def __init__(self, save: ConfiguredSave, workflow: Workflow) -> None:
        origin = origin_of(save.settings, Actor.system())
        self._workflow, self._start = workflow, save.start.of_saved
        self._rules = Rules.of(save.settings, origin.mailbox.connection)
        self._reach = Reach(origin, save.settings, Actor.system())
        self._last_had = 0 if save.watches else workflow.handled_up_to
        looked = workflow.polled_at if save.watches else workflow.last_success_at
        # It has passed over what was saved before, for a reason that no record shows, such as
        # Only unread.
        self._looked = looked if workflow.state == WorkflowState.ACTIVE else None

    def _may_want(self, email: SavedEmail) -> bool:
        return (
            not (self._looked and email.saved_at < self._looked)
            and email.pk > self._last_had
            and email.received >= self._start
            and self._rules.covers(email.received)
            and passes_by_headers(email, self._rules)
        )

    def owed(self, emails: list[SavedEmail]) -> list[int]:
        if not (wanted := list(filter(self._may_want, emails))):
            return []
        claims = self._workflow.handlings.filter(fingerprint__in={e.fingerprint for e in wanted})
        had = set(claims.values_list("fingerprint", flat=True))
        due = self._reach.among([each for each in wanted if each.fingerprint not in had])
        return [each.pk for each in due if passes(each, self._rules)]
