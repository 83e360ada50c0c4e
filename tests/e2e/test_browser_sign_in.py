"""Going to a provider and back in Chromium, which enforces the content security policy."""

from functools import partial
from html import escape

import pytest
import requests
from playwright.sync_api import expect

from tests.support.google import oauth
from tests.support.google.connecting import NO_WAITING
from tests.support.google.server import ADDRESS, Google
from tests.support.microsoft import login
from tests.support.microsoft.server import Microsoft
from tests.support.openid import OpenIdProvider
from tests.support.web_server import web_server


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def activate(page, server, app, settings):
    """Gives the redirect address that the page offers."""
    page.goto(f"{server.url}/settings/connectors/{app}/")
    redirect_uri = page.locator("[data-copy]").get_attribute("data-copy")
    page.get_by_text("Advanced").click()
    for name, value in settings.items():
        page.fill(f"[name={name}]", str(value))
    press(page, "Activate")
    expect(page.get_by_text("is active")).to_be_visible()
    return redirect_uri


def connect(page, server, kind, consent_page, redirect_uri, method, fields_for):
    """The provider's own page is played by a form that sends `fields_for(its address)` back."""

    def show(route):
        fields = fields_for(route.request.url).items()
        inputs = "".join(f'<input name="{name}" value="{escape(text)}">' for name, text in fields)
        form = f'<form method="{method}" action="{redirect_uri}">{inputs}<button>Allow</button>'
        route.fulfill(content_type="text/html", body=f'<link rel="icon" href="data:,">{form}')

    page.route(lambda url: url.startswith(consent_page), show)
    page.goto(f"{server.url}/vaults/connect/{kind}/")
    page.get_by_label("Name", exact=True).fill(kind)
    press(page, "Connect")
    press(page, "Allow")
    expect(page.get_by_role("heading", name="Connected")).to_be_visible()


@pytest.mark.slow
def test_microsoft_and_google_are_activated_and_connected(spark, page, certificates):
    with (
        Microsoft(certificates.server) as microsoft,
        Google(certificates.server) as google,
        spark.serve() as server,
    ):
        page.goto(spark("login").stdout.strip())
        settings = {"client_id": login.CLIENT_ID, "secret-client_secret": login.CLIENT_SECRET}
        settings |= {"login_endpoint": microsoft.url, "graph_endpoint": microsoft.url}
        back = activate(page, server, "microsoft", settings | {"ca_certificate": microsoft.ca_pem})
        microsoft.login.redirect_uri = back
        connect(page, server, "microsoft", microsoft.url, back, "post", microsoft.login.visit)

        google.limits.quota = NO_WAITING
        settings = {"client_id": oauth.CLIENT_ID, "secret-client_secret": oauth.CLIENT_SECRET}
        back = activate(page, server, "gmail", settings | google.settings)
        consent = partial(google.oauth.consent, user=ADDRESS)
        connect(page, server, "gmail", google.url, back, "get", consent)

        google.oauth.revoke()
        press(page, "Test")
        page.get_by_role("link", name="Reconnect").click()
        press(page, "Sign in again")
        press(page, "Allow")
        expect(page.get_by_role("heading", name="Connected")).to_be_visible()

    states = {each["name"]: each["state"] for each in spark.json("connection", "list")}
    assert states == {"gmail": "working", "microsoft": "working"}


@pytest.mark.slow
def test_single_sign_on_lets_in_only_those_who_are_linked_or_verified(spark, page, certificates):
    def sign_in_as(**person):
        provider.person = person
        page.context.clear_cookies()
        page.goto(f"{server.url}/settings/account/")
        press(page, "Continue with single sign-on")
        return expect(page.locator("main"))

    devtools = page.context.new_cdp_session(page)
    devtools.send("Security.setIgnoreCertificateErrors", {"ignore": True})
    with web_server(certificates.server) as site:
        provider = OpenIdProvider(site)
        spark.env |= provider.settings | {"REQUESTS_CA_BUNDLE": str(certificates.ca_file)}
        with spark.serve() as server:
            page.goto(spark("login").stdout.strip())
            page.goto(f"{server.url}/settings/account/")
            provider.person = {"sub": "1"}
            press(page, "Link your account")
            expect(page.get_by_text("You can now sign in with")).to_be_visible()
            page.goto(f"{server.url}/settings/users/new/")
            page.get_by_label("User name").fill("ann")
            page.get_by_label("Email", exact=True).fill("ann@fund.example")
            press(page, "Add user")
            expect(page.get_by_text("Sign-in link for ann")).to_be_visible()

            ann = {"sub": "2", "email": "ann@fund.example"}
            sign_in_as().to_contain_text("was cancelled or failed")
            sign_in_as(**ann).to_contain_text("is not linked")
            sign_in_as(**ann, email_verified=True).to_contain_text("ann@fund.example")
            expect(page.get_by_text("Choose a password")).to_have_count(0)
            sign_in_as(sub="1").to_contain_text("Users and roles")
            provider.audience = "another app"
            sign_in_as(sub="1").to_contain_text("was cancelled or failed")

    assert spark.sql("SELECT count(*) FROM core_user") == [(2,)]


@pytest.mark.slow
def test_behind_a_trusted_proxy_a_lock_out_holds_for_one_client(spark):
    spark.env["SPARK_TRUSTED_PROXY"] = "127.0.0.1"
    with spark.serve() as server, requests.Session() as session:
        url = f"{server.url}/sign-in/"
        form = {"csrfmiddlewaretoken": session.get(url).cookies["csrftoken"]}
        form |= {"username": "admin", "password": "wrong"}
        replies = [
            session.post(url, form, headers={"X-Forwarded-For": client})
            for client in ["127.0.0.2"] * 5 + ["127.0.0.3"]
        ]

    assert [reply.status_code for reply in replies] == [200, 200, 200, 200, 429, 200]
