import re

import pytest
from django.test import Client

from core.accounts import audit, users
from core.models import AuditEntry, User, Workspace
from tests.support.actors import SYSTEM, acting

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def admin(client, db):
    user = users.first_admin()
    client.force_login(user)
    return user


@pytest.mark.parametrize(
    ("role", "first", "closed"),
    [("viewer", "account", "mailbox"), ("editor", "mailbox", "users")],
)
def test_settings_lists_only_what_a_role_can_open(client, role, first, closed):
    client.force_login(User.objects.create_user("ann", role=role))

    page = client.get("/settings/", follow=True)

    assert page.redirect_chain == [(f"/settings/{first}/", 302)]
    assert f"/settings/{closed}/" not in page.text


def test_a_new_user_gets_a_link_that_signs_them_in(client):
    form = {"username": "ann", "email": "ann@fund.example", "role": "editor"}
    link = re.search(
        r'data-copy="(.+?)"', client.post("/settings/users/new/", form, follow=True).text
    )[1]

    assert "ann@fund.example" in Client().post(link, follow=True).text
    assert User.objects.get(username="ann").can_edit
    assert link.partition("=")[2] not in str(list(AuditEntry.objects.values()))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("username", "ANN"),
        ("username", "<b> b"),
        ("username", "b" * 151),
        ("email", "Ann@fund.example"),
        ("role", "owner"),
    ],
)
def test_a_fault_in_a_new_user_is_shown_beside_its_field(client, field, value):
    users.add_user("ann", "ann@fund.example", "viewer", SYSTEM)

    page = client.post("/settings/users/new/", {"username": "bob", "role": "viewer", field: value})

    assert f'id="id_{field}_error"' in page.text
    assert User.objects.count() == 2


def test_the_last_admin_stays_one_even_in_django_admin(client, admin):
    User.objects.create_user("gone", role="admin", is_active=False)
    own, raw = f"/settings/users/{admin.pk}/", f"/admin/core/user/{admin.pk}/"

    assert "is the last admin" in client.post(own, {"role": "editor"}).text
    client.post(own + "active/", {"switch": "off"})
    client.post(raw + "change/", {"username": "admin", "role": "viewer"})
    client.post(raw + "delete/", {"post": "yes"})
    assert User.objects.filter(pk=admin.pk, role="admin", is_active=True).exists()

    users.add_user("ann", "", "admin", SYSTEM)
    assert client.post(own, {"role": "editor"}).url == "/settings/account/"
    assert client.get("/admin/").status_code == 403


def test_deactivating_ends_sessions_and_links_for_good(client):
    ann, idle = User.objects.create_user("ann", password="a long password"), Client()
    idle.force_login(ann)
    link = users.invitation_link(ann, SYSTEM)

    for switch in ("off", "on"):
        client.post(f"/settings/users/{ann.pk}/active/", {"switch": switch})
        assert User.objects.get(pk=ann.pk).is_active == (switch == "on")

    assert idle.get("/settings/account/").url.startswith("/sign-in/")
    assert Client().post(link).url == "/sign-in/"


def test_the_time_zone_and_allowed_addresses_are_saved_together_or_not_at_all(client):
    form = {"time_zone": "Asia/Tokyo", "allowed_addresses": "http://files"}
    assert "id_allowed_addresses_error" in client.post("/settings/general/", form).text
    assert Workspace.current().time_zone == "UTC" and not AuditEntry.objects.exists()

    client.post("/settings/general/", form | {"allowed_addresses": "10.1.0.0/16"})

    assert Workspace.current().allowed_addresses == "10.1.0.0/16"
    assert "JST" in client.get("/settings/audit/").text


def test_the_audit_log_is_filtered_and_paged(client, admin):
    audit.record(acting(admin), "Downloaded a file", "<b>nav.csv</b>")
    for number in range(50):
        audit.record(SYSTEM, "Exported records", f"export {number}")

    def shown(**filters):
        return client.get("/settings/audit/", filters).text

    assert "nav.csv" not in shown() and "page=2" in shown()
    for filters in ({"page": 2}, {"q": "NAV"}, {"user": admin.pk}, {"action": "Downloaded a file"}):
        assert "&lt;b&gt;nav.csv" in shown(**filters) and "export 49" not in shown(**filters)
    assert "export 49" in shown(since="2020-01-01", until="9999-12-31")
    assert "Nothing matches" in shown(until="2020-01-01")
    assert "id_since_error" in shown(since="soon")


def test_a_change_in_django_admin_is_in_the_audit_log(client, admin):
    client.post(f"/admin/core/user/{admin.pk}/change/", {"username": "al", "first_name": "Al"})
    assert User.objects.values_list("username", "first_name").get(pk=admin.pk) == ("admin", "Al")

    entry = AuditEntry.objects.get(user=admin, action="Changed in Django admin")
    assert entry.target == "user: admin. Changed First name."
