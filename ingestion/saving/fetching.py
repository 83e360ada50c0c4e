"""Gets whole messages and judges them."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace

from core.deadline import Deadline, OutOfTime
from core.errors import PassingError
from files import blobs
from files.mime import MAX_BYTES, UnreadableEmail, parse, too_large
from ingestion.models import Fate
from ingestion.saving.job import Job
from ingestion.saving.ledger import FolderLedger, Verdict
from ingestion.saving.plan import Plan, files_in, plan_for
from ingestion.sources.base import Failure, MailSource, RawMessage, Ref
from records.models import SavedEmail

logger = logging.getLogger(__name__)


def fetch(
    refs: list[Ref], source: MailSource, ledgers: Mapping[str, FolderLedger], then: list[Ref]
) -> Iterator[RawMessage | Failure]:
    """In order. A message that other settings have saved comes from the file store.

    `then` is what will be fetched next, which the source may get while these are worked on.
    """
    copies = _copies([*refs, *then], ledgers)
    from_source = source.fetch(_to_download(refs, copies))
    source.expect(_to_download(then, copies))
    ahead = None
    for ref in refs:
        if ref in copies:
            yield from _stored(ref, copies[ref], source)
        elif ref.size > MAX_BYTES:
            yield Failure(ref, str(too_large(ref.size)))
        elif (ahead := ahead or next(from_source, None)) and ahead.ref == ref:
            yield ahead
            ahead = None
        else:
            ledgers[ref.folder].note_missing(ref)


def _copies(refs: list[Ref], ledgers: Mapping[str, FolderLedger]) -> dict[Ref, SavedEmail]:
    return {
        Ref(folder, provider_id): record
        for folder in {ref.folder for ref in refs}
        for provider_id, record in ledgers[folder]
        .saved_copies(ref for ref in refs if ref.folder == folder)
        .items()
    }


def _to_download(refs: list[Ref], copies: Mapping[Ref, SavedEmail]) -> list[Ref]:
    return [ref for ref in refs if ref not in copies and ref.size <= MAX_BYTES]


def _stored(ref: Ref, record: SavedEmail, source: MailSource) -> Iterator[RawMessage | Failure]:
    try:
        raw = blobs.read(record.original_id)
    except blobs.BytesMissing:
        yield from source.fetch([ref])
        return
    links = dict(record.attachments.filter(sha256="").values_list("name", "reason"))
    # Some records are known only by their arrival, which a restore of the server may have changed.
    if not ref.received or record.provisional or not (record.message_id or record.dated):
        ref = replace(ref, received=record.received)
    yield RawMessage(ref, raw, record.link, links, record.provisional)


def judge(item: RawMessage | Failure, job: Job, deadline: Deadline) -> Plan | Verdict:
    if isinstance(item, Failure):
        return Verdict(item.ref, Fate.FAILED, item.reason)
    try:
        email = parse(item.raw)
        if setting := job.filter.judge_envelope(email.envelope):
            return Verdict(item.ref, Fate.LEFT_OUT, setting)
        files = files_in(item, email, job, deadline)
        if setting := job.filter.judge_content(email, item.not_saved, files):
            # What it lacks may be among the attachments that are still to come.
            return Verdict(item.ref, Fate.WAITING if item.waiting else Fate.LEFT_OUT, setting)
        return plan_for(item, email, files, job)
    except (OutOfTime, PassingError):
        raise
    except UnreadableEmail as error:
        return Verdict(item.ref, Fate.FAILED, str(error))
    except Exception as error:
        logger.exception("An email could not be read.")
        reason = f"It could not be read ({type(error).__name__}). SPARK's log has the details."
        return Verdict(item.ref, Fate.FAILED, reason)
