"""Who may open each view. A view with no rule is closed to everyone."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import resolve_url
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRedirect

from core.models import Role, User

V = TypeVar("V", bound=Callable[..., Any])

PUBLIC = "public"
ROLES_ALLOWED = {
    Role.VIEWER: {Role.VIEWER, Role.EDITOR, Role.ADMIN},
    Role.EDITOR: {Role.EDITOR, Role.ADMIN},
    Role.ADMIN: {Role.ADMIN},
}


def _rule(name: str) -> Callable[[V], V]:
    def mark(view: V) -> V:
        view.access_rule = name  # type: ignore[attr-defined]
        return view

    return mark


# `public` is for views that need no one, or that check a credential of their own.
public = _rule(PUBLIC)
for_viewers = _rule(Role.VIEWER)
for_editors = _rule(Role.EDITOR)
for_admins = _rule(Role.ADMIN)


def rule_of(view: Callable[..., Any], namespace: str) -> str | None:
    return Role.ADMIN if namespace == "admin" else getattr(view, "access_rule", None)


class AccessMiddleware(MiddlewareMixin):
    def process_view(self, request: HttpRequest, view: V, *arguments: Any) -> HttpResponse | None:
        rule = rule_of(view, request.resolver_match.namespace if request.resolver_match else "")
        if rule == PUBLIC:
            return None
        if not isinstance(request.user, User):
            if request.headers.get("HX-Request"):
                return HttpResponseClientRedirect(resolve_url("sign-in"))
            return redirect_to_login(request.get_full_path())
        if rule is None or request.user.role not in ROLES_ALLOWED[Role(rule)]:
            raise PermissionDenied
        return None
