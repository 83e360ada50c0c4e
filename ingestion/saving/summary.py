"""What a save says that it did: in its log, and to the program that asked for it."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from common.iterables import batched
from common.text import counted
from ingestion.saving.job import Job, SaveCounts
from ingestion.saving.scan import MAX_EMAILS, MAX_EXAMINED
from workflows.models import StepRun
from workflows.table import Row, Table

MOST_IN_A_REPLY = 1000
SORTED_AT_ONCE = 2000


def summary_of(step: StepRun, most: int | None = None) -> dict[str, Any]:
    """A finished save, with its emails newest first."""
    table = Table(step)
    summary: dict[str, Any] = outline_of(step) | {"emails": _newest_first(table[:most])}
    if most is not None and most < len(table):
        listed = len(summary["emails"])
        summary["notes"].append(
            f"{listed:,} emails are listed here. The step's output has them all."
        )
    return summary


def outline_of(step: StepRun) -> dict[str, Any]:
    """Its summary without the emails."""
    notes = list(step.log.filter(level="warning").values_list("message", flat=True))
    shown = {name: value for name, value in step.result.items() if name != "covered"}
    return shown | {"notes": notes}


def emails_of(step: StepRun) -> Iterator[dict[str, Any]]:
    """However many. A save goes newest first, so it is enough to sort them a stretch at a time."""
    for rows in batched(Table(step), SORTED_AT_ONCE):
        yield from _newest_first(rows)


def _newest_first(rows: Iterable[Row]) -> list[dict[str, Any]]:
    emails = [
        {
            "id": row.record,
            "subject": row.values["Subject"],
            "from": row.values["From"],
            "received": row.values["Received"],
            "attachments": row.values["Attachments"],
        }
        for row in rows
        if row.values["Received"]  # Or else it has been deleted since.
    ]
    return sorted(emails, key=lambda email: email["received"], reverse=True)


def bounded_summary(step: StepRun) -> dict[str, Any]:
    return summary_of(step, MOST_IN_A_REPLY)


def report(job: Job, counts: SaveCounts) -> None:
    step = job.step
    headline = _headline(job, counts)
    step.log(headline)
    for note in _notes(job, counts):
        step.warn(note)
    result = {
        "data_object": job.target.name,
        "dry_run": step.dry_run,
        "creates_data_object": job.target.pk is None,
        "headline": headline,
        "more": bool(counts.stopped_by),
        "unfinished": bool(
            counts.stopped_by or counts.awaiting_retry or counts.waiting or counts.unlisted
        ),
        "behind": _behind(job, counts),
        **asdict(counts),
    }
    step.report(result, failures=_failures(job, counts))


def _failures(job: Job, counts: SaveCounts) -> str:
    failures = [f"{counted(counts.failed, 'email')} could not be saved."] * bool(counts.failed)
    judged = counts.saved + counts.already_saved + counts.left_out + counts.failed + counts.waiting
    judged += counts.deleted
    if job.chosen and judged < len(job.chosen):
        failures.append(
            f"{counted(len(job.chosen) - judged, 'email')} could not be found: no longer in the "
            "folder, or passed over by the connection's filter on dates or unread mail."
        )
    return " ".join(failures)


def _behind(job: Job, counts: SaveCounts) -> bool:
    """Whether a cap left mail that came since activation, and another run would get further."""
    workflow = job.step.run.workflow
    if not (workflow and workflow.activated_at and counts.newest_left):
        return False
    is_news = counts.newest_left >= workflow.activated_at.replace(microsecond=0)
    return is_news and counts.settled > 0 and job.options.skip_already_saved


def _headline(job: Job, counts: SaveCounts) -> str:
    parts = [f"{counts.already_saved:,} already saved"]
    if counts.handed_on:
        parts[0] += f" ({counts.handed_on:,} {'would go' if job.step.dry_run else 'went'} on)"
    parts += [f"{counts.left_out:,} left out"] * bool(counts.left_out)
    parts += [f"{counts.deleted:,} deleted on purpose"] * bool(counts.deleted)
    parts += [f"{counts.failed:,} failed"] * bool(counts.failed)
    parts += [f"{counts.unlisted:,} not listed"] * bool(counts.unlisted)
    if job.step.dry_run:
        return f"{' · '.join([f'{counts.saved:,} to save', *parts])}. Nothing was saved."
    return f"{' · '.join([f'{counts.saved:,} saved to {job.target.name}', *parts])}."


def _notes(job: Job, counts: SaveCounts) -> list[str]:
    notes = []
    if job.caps and counts.stopped_by == MAX_EMAILS:
        notes.append(f"More match than one run takes (Max emails is {job.caps.saves}).")
    if job.caps and counts.stopped_by == MAX_EXAMINED:
        notes.append(f"One run examines {job.caps.examined:,} new emails. The next one goes on.")
    if counts.held:
        held = "would be held" if job.step.dry_run else "held"
        notes.append(f"{counted(counts.held, 'email')} {held} until verified or released.")
    if counts.before_start:
        notes.append(
            f"{counted(counts.before_start, 'email')} from before the workflow's start: saved, but "
            "no later step or trigger gets them. To have them handled, set Received from."
        )
    if counts.undecided:
        notes.append(
            f"{counted(counts.undecided, 'email')} for you to decide on, under Needs attention."
        )
    if counts.timed_out:
        notes.append("The dry run stopped after a minute, so a run may find more.")
    if counts.awaiting_retry:
        notes.append(
            f"{counted(counts.awaiting_retry, 'email')} that failed earlier will be retried."
        )
    if counts.waiting:
        notes.append(
            f"A scanner has yet to release the attachments of {counted(counts.waiting, 'email')}."
        )
    if job.step.dry_run and job.target.pk is None:
        notes.append(f"The first run will make the data object {job.target.name}.")
    return notes
