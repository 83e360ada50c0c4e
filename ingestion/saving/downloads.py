"""Adds a download to a saved email, as if it had been attached."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from django.db.models import QuerySet

from core.text import fingerprint
from files import blobs
from files.accepted import blocked_extensions
from files.labels import put_labels
from files.mime.names import safe_name, type_by_name
from files.models import File, Label
from files.passwords import passwords_for
from files.unpack.tree import Found, Unpacking
from ingestion.saving.attaching import Attacher, Keys, Terms, origin_of
from ingestion.saving.parts import Sieve
from ingestion.saving.rules import Rules
from ingestion.search import index_emails
from ingestion.verifying.holds import raise_for
from records.models import SavedEmail
from tables.objects import lock
from workflows.engine.step import Step


@dataclass(frozen=True)
class Download:
    email: SavedEmail
    address: str

    @property
    def _key(self) -> str:
        return self._key_in(self.email)

    def _key_in(self, record: SavedEmail) -> str:
        return fingerprint("link", record.object_id, record.key, record.digest, self.address)

    def _of_any_copy(self) -> QuerySet[File]:
        keys = [self._key, *map(self._key_in, self.email.other_copies())]
        return File.objects.filter(event_key__in=keys).order_by("pk")

    def fetched_before(self) -> File | None:
        """For any record of the email in its vault, since a link may work only once."""
        return self._of_any_copy().filter(vault=self.email.object.vault_id).first()

    def _keys(self) -> Keys:
        earlier = self._of_any_copy().values_list("identity", flat=True).first()
        return Keys(earlier or fingerprint("link", self.email.fingerprint, self.address), self._key)

    def files(self) -> list[File]:
        """The download and then what it holds, or nothing if the email does not have it yet."""
        found: dict[int | None, File] = {}
        for row in self.email.attachments.select_related("file"):
            if row.file and (row.file.event_key == self._key or row.inside_id in found):
                found[row.file_id] = row.file
        return list(found.values())

    def attach(
        self, name: str, data: bytes, step: Step, labels: Collection[Label], unpack: bool
    ) -> None:
        email, vault, blocked = self.email, self.email.object.vault, blocked_extensions()
        kind = type_by_name(name) or "application/octet-stream"
        whole = Found(safe_name(name), kind, data, blobs.sha256_of(data))
        if unpack:
            passwords = partial(passwords_for, email.from_address, vault.pk)
            Unpacking(passwords, blocked, step.deadline).open_all([whole])
        parts = list(Sieve(Rules(), blocked).plan([whole]))
        wanted = [each.part for each in parts if not each.reason]
        stored = blobs.store({part.sha256: part.content for part in wanted})
        with step.transaction():
            lock(email.object)
            if self.files():  # Another run was quicker.
                return
            blobs.register(stored)
            attacher, terms = Attacher(), Terms([], origin_of(email), step.cause, quiet=False)
            attacher.learn_from(email.other_copies())
            rows = attacher.attach(email, parts, [], terms, keys=self._keys())
            attacher.write()
            index_emails([email.pk])
            put_labels([row.file_id for row in rows if row.file_id], labels, quiet=True)
            raise_for(email, [] if vault.is_personal else attacher.events())
            step.did_work()
