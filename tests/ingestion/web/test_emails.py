import shutil

import pytest

from benchmarks.sample_files import logo
from core.models import AuditEntry
from records.models import SavedEmail
from tests.support.mail import make_email
from tests.support.saving import save_emails

RAW = make_email(
    "Statement",
    body="Plain words",
    html='<p style="color:rgb(1,2,3)">Rich words</p><img id="own" src="cid:logo">'
    '<img src="https://tracker.example/1.gif"><script>document.body.remove()</script>',
    inline_images={"logo": logo("a")},
    attachments={"nav.csv": b"fund,nav", "setup.exe": b"MZ\0"},
    headers={"X-Desk": "Zoë <b>"},
)


@pytest.fixture
def email(inbox):
    inbox.receive(raw=RAW)
    inbox.receive("Neighbour")
    save_emails()
    return SavedEmail.objects.get(subject="Statement")


def address(email, rest=""):
    return f"/data/emails/{email.pk}/{rest}"


def test_an_email_shows_all_that_is_known_of_it_beside_its_list(admin_client, email):
    saved, refused = email.attachments.get(name="nav.csv"), email.attachments.get(name="setup.exe")

    page = admin_client.get(address(email)).text

    for shown in ("Plain words", "Zoë &lt;b&gt;", "1 remote image is blocked", "Neighbour"):
        assert shown in page
    assert f'href="/files/{saved.file_id}/"' in page
    assert f'href="/runs/{email.run_id}/"' in page
    assert refused.reason
    assert refused.reason in page
    assert "Rich words" not in page


@pytest.mark.parametrize(
    ("link", "shown"), [("https://m.example/1", True), ("javascript:1", False)]
)
def test_only_a_web_link_is_offered(admin_client, email, link, shown):
    SavedEmail.objects.update(link=link)

    assert (link in admin_client.get(address(email)).text) == shown


def test_its_html_has_no_origin_even_outside_its_frame(admin_client, email):
    reply = admin_client.get(address(email, "html/"))

    assert "Rich words" in reply.text
    assert reply["Content-Security-Policy"].startswith(
        "sandbox allow-popups allow-popups-to-escape-sandbox; default-src 'none';"
    )


def test_the_original_downloads_unchanged_and_is_logged(admin_client, email):
    reply = admin_client.get(address(email, "original/"))

    assert b"".join(reply.streaming_content) == RAW
    assert reply["Content-Disposition"] == 'attachment; filename="Statement.eml"'
    assert AuditEntry.objects.get(action="Downloaded an email").target == "Statement"


def test_the_record_is_shown_when_its_original_is_missing(admin_client, email, file_store):
    shutil.rmtree(file_store / email.original_id[:2])

    page = admin_client.get(address(email)).text

    assert "Restore it from a backup" in page
    assert "Plain words" in page


@pytest.mark.slow
def test_in_a_browser_an_email_opens_beside_the_list_with_its_own_images(spark, page):
    (spark.directory / "a.eml").write_bytes(RAW)
    (spark.directory / "b.eml").write_bytes(make_email("Neighbour"))
    spark("import", "a.eml", "b.eml")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with spark.serve() as server:
        page.goto(next(word for word in spark("login").stdout.split() if word.startswith("http")))
        page.goto(f"{server.url}/search/?q=fabrikam")
        page.get_by_role("link", name="Neighbour").click()
        page.wait_for_load_state()
        page.get_by_role("navigation", name="Emails").get_by_text("Statement").click()

        frame = page.frame_locator("iframe")
        words = frame.get_by_text("Rich words")
        assert words.evaluate("p => [getComputedStyle(p).color, origin]") == [
            "rgb(1, 2, 3)",
            "null",
        ]
        assert frame.locator("#own").evaluate("img => img.decode().then(() => img.naturalWidth)")
        assert "Statement" in page.locator(".email-list [aria-current]").inner_text()
        assert [url for url in asked if "tracker" in url] == []
