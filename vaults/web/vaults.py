from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from core.errors import SparkError
from core.web.access import for_admins, for_editors
from core.web.site import posted, user_of
from vaults.models import Connection, Vault
from vaults.vaults import remove_vault, save_shared_vault, vaults_for
from vaults.web.connection import summary_of
from vaults.web.forms import VaultForm, vault_label


@for_editors
def vault_list(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    held = [summary_of(each) for each in Connection.objects.visible_to(user).order_by("name")]
    vaults = [
        (vault, vault_label(vault), [row for row in held if row["connection"].vault_id == vault.pk])
        for vault in vaults_for(user)
    ]
    return render(request, "vaults/list.html", {"vaults": vaults, "has_connections": bool(held)})


@for_admins
def edit(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    vault = Vault() if pk is None else get_object_or_404(Vault.objects.shared(), pk=pk)
    members = vault.members.all() if vault.pk else []
    initial = {"name": vault.name, "limited": vault.limited, "members": members}
    form = VaultForm(posted(request), initial=initial)
    if form.is_valid():
        given = form.cleaned_data
        try:
            chosen = given["members"] if given["limited"] else None
            save_shared_vault(given["name"], chosen, vault=vault)
        except SparkError as error:
            form.add_error("name", str(error))
        else:
            messages.success(request, f"Saved {vault}.")
            return redirect("vault-list")
    context = {"vault": vault, "form": form, "is_default": vault == Vault.default()}
    return render(request, "vaults/vault.html", context)


@for_admins
@require_POST
def remove(request: HttpRequest, pk: int) -> HttpResponse:
    vault = get_object_or_404(Vault.objects.shared(), pk=pk)
    remove_vault(vault)
    messages.success(request, f"Removed {vault}.")
    return redirect("vault-list")
