"""A prepared query gives what the same query gives when Django writes it anew."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from django.db import DatabaseError, connection
from django.db.models import Q
from django.utils import timezone

from core import prepared
from core.models import Event

pytestmark = pytest.mark.django_db

START = datetime(2026, 3, 1, tzinfo=UTC)
KEYS = ["", "a", "A", "50%", "it's", "%s", "Stand-in 0", "é"]


@pytest.fixture
def events():
    return [
        Event.objects.create(
            kind="test",
            key=key,
            payload={"n": n},
            quiet=bool(n % 2),
            position=n or None,
            created_at=START + timedelta(hours=n),
        )
        for n, key in enumerate(KEYS)
    ]


def chosen(key, ids, since, quiet, position):
    either = Q(key=key) | Q(pk__in=ids) | Q(position=position)
    return Event.objects.filter(either, created_at__gte=since, quiet=quiet).order_by("-pk")


def test_it_agrees_with_django_whatever_the_values(events):
    chance, some = random.Random(1), 0
    ids = [each.pk for each in events]
    for _ in range(150):
        since = START + timedelta(hours=chance.randrange(5))
        values = (
            chance.choice(KEYS),
            chance.choices(ids, k=chance.choice([0, 1, 2, prepared.LONGEST_LIST + 1])),
            since.astimezone(ZoneInfo(chance.choice(["UTC", "Asia/Tokyo"]))),
            chance.random() < 0.5,
            chance.choice([None, 0, 3, 4]),
        )
        wanted = list(chosen(*values))
        found = prepared.fetch(chosen, *values)
        assert [(e.pk, e.payload, e.created_at) for e in found] == [
            (e.pk, e.payload, e.created_at) for e in wanted
        ]
        assert prepared.first(chosen, *values) == next(iter(wanted), None)
        assert prepared.exists(chosen, *values) == bool(wanted)
        assert prepared.update(chosen, *values, offered=True) == len(wanted)
        some += bool(wanted)
    assert 50 < some < 150


def test_the_query_is_built_only_for_its_first_use(events):
    def named(key):
        Event.built += 1
        return Event.objects.filter(key=key).values_list("payload", flat=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Event, "built", 0, raising=False)
        assert prepared.fetch(named, "a") == [{"n": 1}]
        at_first = Event.built
        assert prepared.fetch(named, "A") == [{"n": 2}]
        assert Event.built == at_first


def test_an_update_stores_each_kind_of_value_and_touches_no_other_row(events):
    one, other = events[1:3]
    for payload, position in ({"a": [1]}, None), ({}, 99):
        one.payload, one.position, one.created_at, one.key = payload, position, START, "unsaved"
        prepared.save(one, "payload", "position", "created_at")
        stored = Event.objects.values_list("payload", "position", "created_at", "key")
        assert stored.get(pk=one.pk) == (payload, position, START, "a")
        assert stored.get(pk=other.pk) == ({"n": 2}, 2, other.created_at, "A")


def test_picking_from_an_empty_list_asks_nothing(events, django_assert_num_queries):
    def among(ids):
        return Event.objects.filter(pk__in=ids).values_list("pk", flat=True)

    with django_assert_num_queries(0):
        assert (prepared.fetch(among, []), prepared.update(among, [], key="new")) == ([], 0)
    assert Event.objects.exclude(pk__in=prepared.subquery(among, [])).count() == len(events)
    assert prepared.fetch(among, [events[0].pk]) == [events[0].pk]


def test_a_refresh_takes_only_the_named_fields(events):
    (event := events[1]).key, event.position = "unsaved", 99
    prepared.refresh(event, "key")
    assert (event.key, event.position) == ("a", 99)


def test_saving_a_row_that_is_gone_fails(events):
    Event.objects.all().delete()
    with pytest.raises(DatabaseError, match="did not affect any rows"):
        prepared.save(events[0], "key")


@pytest.mark.parametrize(
    ("build", "values"),
    [
        (lambda: Event.objects.filter(created_at__lt=timezone.now()), []),
        (lambda pk: Event.objects.filter(pk=pk + 1), [1]),
        (lambda key: Event.objects.filter(key=key.lower()), ["A"]),
        (lambda key: Event.objects.filter(key__startswith=key), ["a"]),
        (lambda day: Event.objects.filter(created_at__date=day), [START.date()]),
        ((lambda key: lambda: Event.objects.filter(key=key))("a"), []),
    ],
    ids=["the time", "a sum", "another text", "a pattern", "a date", "a closure"],
)
def test_a_query_that_would_freeze_a_value_is_refused(build, values):
    with pytest.raises(TypeError):
        prepared.fetch(build, *values)


def test_a_subquery_keeps_its_own_values_among_those_of_the_query(events):
    def having(key):
        return prepared.subquery(lambda key: Event.objects.filter(key=key).values("pk"), key)

    for one, other in pairwise(KEYS):
        found = Event.objects.filter(Q(pk__in=having(one)) | Q(pk__in=having(other)), kind="test")

        assert {each.key for each in found} == {one, other}
        assert {each.key for each in found.exclude(pk__in=having(one))} == {other}


@pytest.mark.django_db(transaction=True)
def test_threads_share_a_statement_and_keep_their_own_values(events):
    def look_up(key):
        try:
            found = (prepared.first(lambda k: Event.objects.filter(key=k), key) for _ in range(20))
            return {each.key for each in found}
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(look_up, KEYS)) == [{key} for key in KEYS]
