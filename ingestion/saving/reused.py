"""Notices ids that name other messages than they did, as after a server's restore from a backup."""

from collections.abc import Sequence

from ingestion.models import Ledger, Listed, Outcome
from ingestion.sources.base import MailSource, RawMessage, Ref


def changed_among(refs: Sequence[Ref], folder: int, source: MailSource) -> dict[Ref, bool]:
    """Those that the ledger has with another arrival or size, and whether each is a stranger.

    What the ledger says of a stranger's id was about another message. `folder` is a `Folder`'s id.
    """
    if not (refs and source.may_reuse_ids):
        return {}
    by_id, changed = {ref.id: ref for ref in refs}, {}
    rows = Listed.objects.filter(folder=folder, provider_id__in=by_id)
    for id, received, size in rows.values_list("provider_id", "received", "size"):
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
