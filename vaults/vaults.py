from collections.abc import Iterable

from django.db import transaction

from core.errors import InvalidInput, SparkError, listed
from core.models import User
from vaults.models import Vault


def personal_vault(user: User) -> Vault:
    return Vault.objects.get_or_create(owner=user, defaults={"name": f"{user}'s vault"})[0]


def shared_vault_named(name: str) -> Vault:
    default = Vault.default()
    if vault := Vault.objects.shared().filter(name=name or default.name).first():
        return vault
    names = listed(Vault.objects.shared().values_list("name", flat=True))
    raise SparkError(f"There is no shared vault named {name!r}. Shared vaults: {names}.")


@transaction.atomic
def save_shared_vault(name: str, members: Iterable[User] | None) -> Vault:
    """With no list of members, it is open to the whole workspace."""
    name = " ".join(name.split())
    if not 0 < len(name) <= 200 or not name.isprintable():
        raise InvalidInput("A vault's name has 1 to 200 characters.", field="name")
    Vault.default()  # The first shared vault is the default, so that one must come first.
    vault, _ = Vault.objects.update_or_create(
        name=name, owner=None, defaults={"limited": members is not None}
    )
    vault.members.set(members or [])
    return vault
