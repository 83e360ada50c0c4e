import json

import pytest

from tests.support.processes import HOST
from tests.support.web_server import allow_addresses, web_server
from tests.support.workflows import run
from vaults.models import Connection, Vault
from workflows.table import Table


@pytest.fixture
def site(db):
    allow_addresses(HOST)
    with web_server() as server:
        server.pages["/nav"] = 200, {"Content-Type": "text/csv"}, b"Fund,NAV\n007,1.50\n"
        yield server


def fetch(address, fund="A", **settings):
    steps = [{"action": "fetch_url", "with": {"address": address, **settings}}]
    text = json.dumps({"name": "Fetch", "variables": [{"name": "fund"}], "steps": steps})
    return run(text, fund=fund)


def rows_of(done):
    assert done.error == ""
    return [row.values for row in Table(done.steps.get(action="fetch_url"))]


def test_csv_and_json_start_a_table(site):
    site.pages["/v1"] = 200, {"Content-Type": "application/json"}, b'[{"Fund":"007","NAV":1.50}]'

    for path in ("/nav", "/v1"):
        assert rows_of(fetch(site.url + path)) == [{"Fund": "007", "NAV": "1.50"}]


def test_a_variable_cannot_change_the_shape_of_the_address(site):
    fetch(site.url + "/nav?fund={{fund}}", "A&B/é #1")

    assert "cannot be part of an address" in fetch(site.url + "/x/{{fund}}/nav", "..").error
    assert [each.path for each in site.requests] == ["/nav?fund=A%26B%2F%C3%A9%20%231"]


def test_a_connection_s_secret_goes_only_below_its_base_address(site):
    config = {"base_address": site.url, "header": "X-Key"}
    connection = Connection(name="prices", kind="http", vault=Vault.default(), config=config)
    connection.secret = {"header_value": "sesame"}
    connection.save()

    assert len(rows_of(fetch("nav", connection="prices"))) == 1
    assert site.requests[0].headers["X-Key"] == "sesame"
    with web_server() as other:
        assert "reaches only" in fetch(other.url + "/nav", connection="prices").error
    assert other.requests == []


def test_a_local_address_is_refused_unless_allowed(site):
    allow_addresses("")

    assert "private or local" in fetch(site.url + "/nav").error
    assert site.requests == []


def test_a_sign_in_page_is_no_table(site):
    site.pages["/nav"] = 200, {}, b"<html><table><tr><td>Password<td><input type=password></table>"

    assert "sign-in page" in fetch(site.url + "/nav").error
