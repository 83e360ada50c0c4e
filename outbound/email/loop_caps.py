"""The backstop, for a loop through a responder that does not mark its mail as automatic."""

from datetime import timedelta
from functools import cached_property

from django.db.models import Count, Exists, OuterRef, Q
from django.db.models.functions import Lower

from outbound.email.delivery_log import MAY_HAVE_GONE
from outbound.models import SentEmail
from records.models import SavedEmail
from workflows.models import Handling, Run

PERIOD = timedelta(hours=24)
# Runs are counted, not messages: each turn of a loop is a run, and a long mailing is only one.
MOST_RUNS = 1000
MOST_ANSWERS = 200


class Caps:
    """Counts back from when the run was made, so that resuming it gives the same answers."""

    def __init__(self, run: Run) -> None:
        self._run, self._since = run, run.created_at - PERIOD

    @cached_property
    def _busy(self) -> dict[str, int]:
        """How many mail-driven runs wrote to each address that may be at a cap."""
        saved_mail = Exists(SavedEmail.objects.filter(run_id=OuterRef("pk")))
        had_mail = Exists(Handling.objects.filter(run=OuterRef("pk")))
        runs = Run.objects.filter(
            Q(trigger__in=["email_received", "file_received"]) | saved_mail | had_mail,
            created_at__gte=self._since,
            pk__lt=self._run.pk,
        )
        sent = SentEmail.objects.filter(run__in=runs, state__in=MAY_HAVE_GONE)
        counts = sent.values_list(Lower("recipient")).annotate(runs=Count("run", distinct=True))
        return dict(counts.filter(runs__gte=MOST_ANSWERS))

    @cached_property
    def _answering(self) -> set[str]:
        """Those of them that have written to SPARK as often."""
        emails = SavedEmail.objects.filter(
            from_address__in=self._busy, saved_at__range=(self._since, self._run.created_at)
        )
        counts = emails.values_list("from_address").annotate(emails=Count("*"))
        return set(dict(counts.filter(emails__gte=MOST_ANSWERS)))

    def reason(self, address: str, is_an_answer: bool) -> str:
        runs = self._busy.get(address, 0)
        if runs >= MOST_RUNS or (runs and is_an_answer and address in self._answering):
            return (
                f"Incoming mail has made SPARK write to it {runs:,} times in 24 hours, which looks "
                "like a loop. Filter out its replies, or send one summary on a schedule."
            )
        return ""
