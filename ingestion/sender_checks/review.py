"""What a person does with held mail."""

from collections.abc import Iterator

from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse

from common.errors import SparkError
from common.text import counted
from core.accounts import audit
from core.accounts.actor import Actor
from core.models import Scope
from core.notices import Notice
from ingestion.sender_checks.holds import ever_held_in, let_go
from records.models import SavedEmail
from tables.data_objects import lock
from vaults import policy
from workflows.handling import claims


def held_emails(actor: Actor) -> QuerySet[SavedEmail]:
    # By their ids, or SQLite would walk all the mail of each data object.
    ids = SavedEmail.objects.ever_held().filter(held=True).values("pk")
    held = SavedEmail.objects.visible_to(actor).ever_held().current().filter(pk__in=ids)
    return held.select_related("object").defer("body").order_by("-received", "-pk")


@transaction.atomic
def release(email: SavedEmail, actor: Actor) -> None:
    policy.require(actor, Scope.RUN, email.vault_id)
    for copy in _held_copies(email):
        copy.released = True
        copy.save(update_fields=["released"])
        let_go(copy)
    audit.record(actor, "Released a held email", email, private=email.vault.is_personal)


@transaction.atomic
def reject(email: SavedEmail, actor: Actor) -> None:
    policy.require(actor, Scope.RUN, email.vault_id)
    for copy in _held_copies(email):
        copy.held, copy.rejected = False, True
        copy.save(update_fields=["held", "rejected"])
        copy.deferred.all().delete()
        claims.rejected(copy)
    audit.record(actor, "Rejected a held email", email, private=email.vault.is_personal)


def _held_copies(email: SavedEmail) -> list[SavedEmail]:
    """One decision serves for every record of the email in its vault."""
    copies = ever_held_in(email.vault_id, [email.fingerprint]).filter(held=True)
    for copy in copies.select_related("object").order_by("object"):
        lock(copy.object)
    if email not in (found := list(copies.order_by("-pk"))):
        raise SparkError("That email is not held. It may have been released or rejected already.")
    return found


def held_notices(actor: Actor) -> Iterator[Notice]:
    # One that is about to get its verdict needs nobody yet.
    if count := held_emails(actor).exclude(verdict="", check_failures=0).count():
        yield Notice(
            f"{counted(count, 'email')} held",
            "The sender is not verified. Workflows wait until someone releases or rejects it.",
            action="Review",
            url=reverse("held-list"),
        )
