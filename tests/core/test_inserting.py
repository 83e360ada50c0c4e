from datetime import datetime, timedelta, timezone

import pytest

from core.inserting import insert
from core.models import Event
from files.models import Blob, File
from vaults.models import Vault

pytestmark = pytest.mark.django_db

WHEN = datetime(2026, 3, 2, 9, 30, 0, 12, tzinfo=timezone(timedelta(hours=2)))
PAYLOADS = [{"name": "Zoë's 100%s"}, "text", 7, True]


def events(kind, count):
    return [
        Event(kind=kind, key=n, payload=PAYLOADS[n % 4], quiet=n % 2, created_at=WHEN)
        for n in range(count)
    ]


def test_it_stores_what_bulk_create_does_and_gives_each_row_its_own_id():
    Event.objects.bulk_create(events("theirs", 300))
    insert(ours := events("ours", 300))

    columns = [each.name for each in Event._meta.fields if each.name not in ("id", "kind")]
    stored = Event.objects.order_by("pk").values_list(*columns)
    assert list(stored.filter(kind="ours")) == list(stored.filter(kind="theirs"))
    keys = dict(Event.objects.values_list("pk", "key"))
    assert [keys[each.pk] for each in ours] == [str(n) for n in range(300)]


def test_a_conflict_is_ignored_or_changes_only_the_named_fields():
    insert([Event(kind="a", key="1", payload=1)])
    insert([Event(kind="a", key=key, payload=2) for key in "12"], ignore_conflicts=True)
    again = Event(kind="a", key="2", payload=3, quiet=True)
    insert([again], unique_fields=["kind", "key"], update_fields=["quiet"])

    stored = Event.objects.order_by("key").values_list("payload", "quiet")
    assert list(stored) == [(1, False), (2, True)]


def test_a_row_may_name_one_that_got_its_id_later():
    insert([blob := Blob(sha256="a" * 64, size=1)])
    outer = File(blob=blob, vault=Vault.default(), name="a.zip", event_key="1")
    inner = File(blob=blob, vault=Vault.default(), name="a.csv", event_key="2", parent=outer)

    insert([outer])
    insert([inner])

    assert File.objects.get(name="a.csv").parent.name == "a.zip"
