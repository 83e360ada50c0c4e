from django.urls import reverse

from core.errors import SparkError, listed
from core.models import Role, User
from core.web.site import site_url


def first_admin() -> User:
    """The oldest active admin. A new installation gets one, with no password."""
    if admin := User.objects.filter(role=Role.ADMIN, is_active=True).order_by("pk").first():
        return admin
    if User.objects.filter(username="admin").exists():
        raise SparkError("No admin is active. Make one with `spark createsuperuser`.")
    return User.objects.create_user("admin", role=Role.ADMIN)


def user_named(name: str) -> User:
    active = User.objects.filter(is_active=True)
    if user := active.filter(username=name).first():
        return user
    names = listed(active.values_list("username", flat=True))
    raise SparkError(f"There is no active user named {name!r}. Users: {names}.")


def sign_in_link(user: User) -> str:
    """A link that works once, within SESAME_MAX_AGE."""
    from sesame.utils import get_query_string

    return site_url() + reverse("sign-in-link") + get_query_string(user)
