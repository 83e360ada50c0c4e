"""Deleting a user, which never deletes saved mail or widens what a workflow may read."""

import secrets

from django.db import models, transaction

from core import audit
from core.errors import SparkError
from core.models import Token, User
from core.users import deactivate
from vaults.models import Vault


@transaction.atomic
def delete_user(user: User) -> str:
    """Gives a sentence on what became of them."""
    name = str(user)
    if vault := Vault.objects.select_for_update().filter(owner=user).first():
        _clear(vault, name)
    deactivate(user)
    audit.record("Deleted a user", name)
    try:
        with transaction.atomic():
            Vault.objects.filter(owner=user, runs=None).delete()
            User.objects.get(pk=user.pk).delete()
    except models.ProtectedError:
        _leave_a_stand_in(user)
        return f"Deleted {name}. Their workflows and runs stay, with the same access, as {user}."
    return f"Deleted {name}."


def _clear(vault: Vault, name: str) -> None:
    if vault.files.exists() or vault.data_objects.exists():
        raise SparkError(
            f"{name} has saved mail or files in a personal vault, which nobody else may open. "
            "Deactivate them instead: they cannot sign in, and the mail is kept."
        )
    vault.connections.all().delete()
    vault.name = "A deleted user's vault"
    vault.save(update_fields=["name"])


def _leave_a_stand_in(user: User) -> None:
    """It keeps the role and the vaults, since a workflow with no author would get every vault."""
    for key in User._meta.get_fields(include_hidden=True):
        if isinstance(key, models.ManyToOneRel) and key.on_delete is models.CASCADE:
            model = key.field.model
            if model is not Token and not model._meta.auto_created:
                model._base_manager.filter(**{key.field.name: user}).delete()
    user.username, user.deleted = f"deleted-user-{secrets.token_hex(4)}", True
    user.email = user.first_name = user.last_name = ""
    user.save()
