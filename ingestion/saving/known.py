from collections import defaultdict
from collections.abc import Collection, Iterable

from files import blobs
from files.mime import UnreadableEmail, parse
from ingestion.saving.plan import Plan
from records.models import DataObject, SavedEmail


class KnownEmails:
    """Tells which emails a data object already holds."""

    def __init__(self, target: DataObject) -> None:
        self._records = SavedEmail.objects.current().filter(object=target.pk or 0)
        self._digests_today: dict[str, str] = {}
        # The key and digest of each email that a dry run would have saved by now.
        self.pretended: set[tuple[str, str]] = set()

    def keys_among(self, keys: Iterable[str]) -> set[str]:
        stored = self._records.filter(key__in=set(keys)).values_list("key", flat=True)
        return {*stored, *(key for key, _ in self.pretended)}

    def find(self, plans: Collection[Plan], *, reread: bool) -> dict[Plan, SavedEmail]:
        """With `reread`, also a record whose digest came from an earlier parser.

        What that finds is remembered, so a transaction need not read the file store.
        """
        by_key = defaultdict(list)
        columns: tuple[str, ...] = ("key", "digest", "original", "run_id", "provisional", "waiting")
        columns += (
            "fingerprint",
            "object",
            "verdict",
            "stamp",
            "held",
            "rejected",
            "released",
            "demand",
        )
        for record in self._records.filter(key__in={plan.key for plan in plans}).only(*columns):
            by_key[record.key].append(record)
        found = {}
        for plan in plans:
            if match := self._match(plan, by_key[plan.key], reread):
                found[plan] = match
                by_key[plan.key].remove(match)
        return found

    def _match(self, plan: Plan, records: list[SavedEmail], reread: bool) -> SavedEmail | None:
        digest = plan.email.digest
        if same := next((record for record in records if record.digest == digest), None):
            return same
        for record in records:
            if reread and record.original_id not in self._digests_today:
                self._digests_today[record.original_id] = _digest_again(record)
            if self._digests_today.get(record.original_id) == digest:
                return record
        # Without a digest to go by, the key alone decides.
        return next((each for each in records if each.provisional or plan.provisional), None)


def _digest_again(record: SavedEmail) -> str:
    try:
        return parse(blobs.read(record.original_id)).digest
    except (blobs.BytesMissing, UnreadableEmail):
        return record.digest
