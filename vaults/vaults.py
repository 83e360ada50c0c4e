from collections.abc import Iterable

from django.db import transaction

from core import audit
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


def vaults_for(user: User) -> list[Vault]:
    """Where this user can keep a connection: the shared vaults, then their own."""
    Vault.default()
    return [*Vault.objects.visible_to(user).shared().order_by("pk"), personal_vault(user)]


@transaction.atomic
def save_shared_vault(
    name: str, members: Iterable[User] | None, *, vault: Vault | None = None
) -> Vault:
    """Create or change by name, or store `vault` under it. With no members, it is open to all."""
    name = " ".join(name.split())
    if not 0 < len(name) <= 200 or not name.isprintable():
        raise InvalidInput("A vault's name has 1 to 200 characters.", field="name")
    Vault.default()  # The first shared vault is the default, so that one must come first.
    namesake = Vault.objects.shared().filter(name=name).first()
    if vault and namesake and namesake.pk != vault.pk:
        raise InvalidInput(f"Another vault is named {name!r}.", field="name")
    vault = vault or namesake or Vault()
    action = "Changed a vault" if vault.pk else "Added a vault"
    vault.name, vault.limited = name, members is not None
    vault.save()
    vault.members.set(members or [])
    open_to = listed(map(str, vault.members.all())) if vault.limited else "the workspace"
    audit.record(action, f"{name}, open to {open_to}")
    return vault


@transaction.atomic
def remove_vault(vault: Vault) -> None:
    if vault == Vault.default():
        raise SparkError(f"{vault} is the first shared vault, which holds the Mailbox. It stays.")
    # Even a run counts: without its vault, everyone could see it.
    for relation in Vault._meta.related_objects:
        model = relation.field.model
        if model._default_manager.filter(**{relation.field.name: vault}).exists():
            what = model._meta.verbose_name_plural
            raise SparkError(f"{vault} still has {what}. Only an empty vault can be removed.")
    audit.record("Removed a vault", vault)
    vault.delete()
