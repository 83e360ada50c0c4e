import pytest
from django.urls import reverse

from core.models import User
from monitoring.models import DueDay, Expectation, Holiday
from records.models import Demand, SavedEmail
from tests.monitoring.today.support import states_on
from vaults.vaults import personal_vault

MARKUP = "<img src=x onerror=alert(1)>"


def test_today_puts_trouble_first_and_shows_the_email_and_its_verdict(client, editor, expected):
    SavedEmail.objects.update(verdict="verified")

    page = client.get("/today/").text

    assert states_on(page) == ["Cannot tell", "Arrived"]
    assert "1 delivery needs attention" in page
    assert "NAV 2026-03-02" in page
    assert "</svg>Verified<" in page
    assert page.count('href="?day=') == 60


def test_another_day_can_be_opened_and_a_bad_one_is_refused(client, editor, expected):
    assert states_on(client.get("/today/?day=2026-03-03").text) == ["Waiting", "Waiting"]
    for day in ("soon", "0001-01-01", "9999-12-31"):
        assert client.get("/today/", {"day": day}).status_code == 400


def test_a_waiver_needs_a_note_and_clears_the_notice_on_home(client, editor, expected):
    address = f"/today/expectations/{expected['Trades'].pk}/waive/"

    client.post(address, {"day": "2026-03-02", "note": " "})
    assert "Trades: cannot tell." in client.get("/").text

    client.post(address, {"day": "2026-03-02", "note": MARKUP})
    page = client.get("/today/").text
    assert states_on(page) == ["Arrived", "Waived"]
    assert "&lt;img src=x" in page
    assert MARKUP not in page
    assert DueDay.objects.get(state="waived").waived_by == editor
    assert "Open Today" not in client.get("/").text


def test_held_mail_is_listed_with_a_way_to_release_it(client, editor, expected):
    assert "Held mail" not in client.get("/today/").text

    SavedEmail.objects.update(held=True, verdict="failed", demand=Demand.values[0])
    assert "Release: NAV" in client.get("/today/").text.partition("Held mail")[2]


def test_an_expectation_is_made_changed_and_deleted(client, editor, inbox):
    typed = {"name": "NAV", "mailbox": "ops", "files": "nav-*.csv, fx.csv", "due_time": "25:00"}
    assert "is not a time" in client.post("/today/expectations/new/", typed).text

    typed["due_time"] = "17:30"
    client.post("/today/expectations/new/", typed)
    assert "already an expectation" in client.post("/today/expectations/new/", typed).text
    address = f"/today/expectations/{Expectation.objects.get().pk}/"
    assert 'value="nav-*.csv, fx.csv"' in client.get(address).text

    client.post(address, typed | {"calendar": "xnys"})
    settings = Expectation.objects.get().settings
    assert (settings.due_time, settings.calendar) == ("17:30", "XNYS")

    client.post(f"{address}delete/")
    assert "Nothing is expected yet" in client.get("/today/").text


def test_one_click_expects_mail_like_a_saved_email(client, editor, expected):
    Expectation.objects.all().delete()
    email = SavedEmail.objects.get()

    assert "now expected" in client.post(f"/today/expect/{email.pk}/", follow=True).text

    assert Expectation.objects.get().settings.files == ["nav-*.csv"]
    assert states_on(client.get("/today/").text) == ["Arrived"]


def test_nothing_is_due_on_the_workspaces_own_holiday(client, editor, expected):
    assert (
        "Founding"
        in client.post(
            "/settings/holidays/", {"day": "2026-03-02", "name": "Founding"}, follow=True
        ).text
    )
    assert states_on(client.get("/today/").text) == ["Not due", "Not due"]

    client.post(f"/settings/holidays/{Holiday.objects.get().pk}/remove/")
    assert "Arrived" in states_on(client.get("/today/").text)


@pytest.mark.parametrize("role", ["viewer", "editor"])
def test_only_an_editor_is_offered_changes(client, expected, role):
    client.force_login(User.objects.create_user("bob", role=role))

    today = client.get("/today/")
    email = client.get(reverse("email-detail", args=[SavedEmail.objects.get().pk]))

    offers = {"Waive this day" in today.text, "Expect this" in email.text}
    assert offers == {role == "editor"}


def test_an_expectation_follows_its_mailboxs_vault(client, editor, inbox, expected):
    inbox.connection.vault = personal_vault(User.objects.create_user("bob", role="editor"))
    inbox.connection.save()

    assert states_on(client.get("/today/").text) == []
    for action in ("", "waive/", "delete/"):
        assert client.post(f"/today/expectations/{expected['NAV'].pk}/{action}").status_code == 404
