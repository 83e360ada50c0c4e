"""The pages that are timed, and the timing."""

import statistics
import time
from typing import NamedTuple

from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from benchmarks.pages.records import ONLY_IN_OLD_MAIL, VOCABULARY
from core.models import User
from records.models import DataObject

ROUNDS = 7
RARE, COMMON = "REF000123", "confidential"
FULL_AND_SHORT = [
    ("Search: a word in every email", "Search: a word in one email"),
    ("Files with a common label", "Files with a rare label"),
]


class Timing(NamedTuple):
    milliseconds: float
    queries: int
    found_nothing: bool


def pages(source: DataObject) -> dict[str, str]:
    data = f"/data/{source.pk}/?"
    return {
        "Data objects, with counts": "/data/",
        "Emails, newest first": data,
        "Emails, page 1,000": data + "page=1000",
        "Emails by subject": data + "sort=subject",
        "Emails by sender, reversed": data + "sort=-from",
        "Archived emails": data + "archived=1",
        "From a rare sender": data + "from=litware",
        "From a common sender, by subject": data + "from=nav@fabrikam.example&sort=subject",
        "One day, by subject": data + "since=2026-01-06&until=2026-01-06&sort=subject",
        "All days, by subject": data + "since=2020-01-01&until=2040-01-01&sort=subject",
        "Attachments not saved (rare)": data + "attachments=not_saved",
        "Search: a word in one email": data + f"q={RARE}",
        "Search: a word in about 1%": data + f"q={VOCABULARY[1000]}",
        "Search: a word in the oldest fifth": data + f"q={ONLY_IN_OLD_MAIL}",
        "Search: a word in every email": data + f"q={COMMON}",
        "Search: the same, by subject": data + f"q={COMMON}&sort=subject",
        "Search: four words in every email": data + "q=unaudited+estimates+may+change",
        "Search: Chinese, in a tenth": data + "q=净值报告",
        "An open email, beside a search": f"/data/emails/{source.emails.first().pk}/?q={COMMON}",
        "Files, newest first": "/files/",
        "Files by name": "/files/?sort=name",
        "Files with a rare label": "/files/?label=Disputed",
        "Files with a common label": "/files/?label=NAV",
        "The same, PDFs only, by name": "/files/?label=NAV&type=pdf&sort=name",
        "Top bar: a rare word": f"/search/?q={RARE}",
        "Top bar: a word in every email": f"/search/?q={COMMON}",
        "Top bar: a word in many emails and files": "/search/?q=macro",
    }


def signed_in() -> Client:
    client = Client(SERVER_NAME="localhost")
    client.force_login(User.objects.get_or_create(username="analyst", role="editor")[0])
    return client


def timed(client: Client, address: str) -> Timing:
    with CaptureQueriesContext(connection) as captured:
        reply = client.get(address)
    queries = len(captured)
    if reply.status_code != 200:
        raise RuntimeError(f"{address} answered {reply.status_code}.")
    seconds = []
    for _ in range(ROUNDS):
        connection.close_if_unusable_or_obsolete()  # As the server does between requests.
        start = time.perf_counter()
        client.get(address)
        seconds.append(time.perf_counter() - start)
    return Timing(statistics.median(seconds) * 1000, queries, "Nothing matches" in reply.text)
