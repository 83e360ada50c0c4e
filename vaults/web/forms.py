from collections.abc import Collection, Mapping
from typing import Any, cast

from django import forms
from django.db.models import Q

from common.errors import SparkError
from common.schema import Schema
from core.accounts.actor import Actor
from core.models import User
from core.web.forms import SchemaForm
from vaults.models import Vault
from vaults.vaults import vaults_for


class SettingsAndSecret:
    """Two forms that are shown as one, by vaults/with_secret.html."""

    def __init__(
        self,
        settings: type[Schema],
        secret: type[Schema],
        data: Mapping[str, Any] | None,
        *,
        values: Mapping[str, Any] | None = None,
        has_secret: bool = False,
        skip_secrets: Collection[str] = (),
    ) -> None:
        self.settings = SchemaForm(settings, data, values=values)
        self.secret = SchemaForm(secret, data, secret=True, skip=skip_secrets)
        for field in self.secret.fields.values() if has_secret else ():
            field.example = "Leave empty to keep what is stored"

    def secret_is_fine(self, *, stored: bool) -> bool:
        """Nothing need be typed if one is stored."""
        return (stored and not self.secret.given()) or self.secret.validated() is not None

    def show_error(self, error: SparkError) -> None:
        (self.secret if error.field in self.secret.fields else self.settings).show_error(error)


def vault_label(vault: Vault) -> str:
    return "Your personal vault" if vault.is_personal else vault.name


class VaultChoiceForm(forms.Form):
    vault = forms.TypedChoiceField(
        label="Vault",
        help_text="It decides who sees what is saved. Workflows can use only shared vaults.",
    )

    def __init__(self, actor: Actor, data: Mapping[str, Any] | None, **options: Any) -> None:
        super().__init__(data, prefix="connection", **options)
        vaults = {str(vault.pk): vault for vault in vaults_for(actor)}
        field: Any = self.fields["vault"]
        field.choices = [(pk, vault_label(vault)) for pk, vault in vaults.items()]
        field.coerce = vaults.get


class NewConnectionForm(VaultChoiceForm):
    name = forms.CharField(
        label="Name",
        max_length=100,
        help_text="What workflows will call it. It cannot be changed later.",
        widget=forms.TextInput({"autofocus": True, "autocomplete": "off"}),
    )
    field_order = ["name", "vault"]


class MembersField(forms.ModelMultipleChoiceField):
    def label_from_instance(self, obj: Any) -> str:
        return str(obj) if obj.is_active else f"{obj} (deactivated)"


class VaultForm(forms.Form):
    name = forms.CharField(label="Name", max_length=200)
    limited = forms.BooleanField(
        label="Limit it to chosen members",
        required=False,
        help_text="Otherwise it is open to the whole workspace. Admins see every shared vault.",
    )
    members = MembersField(
        None,
        label="Members",
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # A member who has left stays on offer, since their workflows run with their access.
        offered = Q(is_active=True) | Q(pk__in=[each.pk for each in self.initial["members"]])
        members = cast(MembersField, self.fields["members"])
        members.queryset = User.objects.filter(offered).order_by("username")
