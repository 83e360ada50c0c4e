"""Which user an OpenID Connect provider's person is. No user is ever made here."""

from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.db import transaction

from core import audit
from core.errors import SparkError
from core.models import User
from core.text import fingerprint


def _identity(subject: str) -> str:
    # Another provider may give the same subject to someone else.
    return fingerprint(settings.OIDC_ISSUER, subject)


@transaction.atomic
def user_for(claims: Mapping[str, Any]) -> User:
    """An address counts only once, and only if verified: providers let people type any."""
    active = User.objects.filter(is_active=True)
    if user := active.filter(sso_identity=_identity(claims["sub"])).first():
        return user
    address = str(claims.get("email") or "")
    # ASCII only: without regard to case, some other letters pass for Latin ones.
    if address and address.isascii() and claims.get("email_verified") in (True, "true"):
        found = list(active.filter(email__iexact=address))
        if len(found) == 1 and not found[0].sso_identity:
            link(found[0], claims["sub"])
            return found[0]
    raise SparkError(
        f"That {settings.OIDC_NAME} account is not linked to a user here. Ask an admin for a "
        "sign-in link, then link it under Settings › Your account."
    )


@transaction.atomic
def link(user: User, subject: str) -> None:
    user.sso_identity = _identity(subject)
    if User.objects.filter(sso_identity=user.sso_identity).exclude(pk=user.pk).exists():
        raise SparkError(f"That {settings.OIDC_NAME} account is linked to another user.")
    user.save(update_fields=["sso_identity"])
    with audit.acting_as(user):
        audit.record("Linked single sign-on", user)
