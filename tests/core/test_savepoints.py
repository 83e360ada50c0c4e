"""SPARK's SQLite backend names savepoints by their depth, so each name is used many times."""

import random
from contextlib import suppress
from itertools import count

import pytest
from django.db import transaction

from core.models import Event


@pytest.mark.django_db(transaction=True)
def test_a_block_that_fails_takes_back_its_own_rows_and_callbacks_and_no_others():
    chance, numbers, called = random.Random(1), count(), []

    def block(depth):
        with suppress(KeyError), transaction.atomic():
            kept = [key := str(next(numbers))]
            Event.objects.create(kind="test", key=key)
            transaction.on_commit(lambda: called.append(key))
            for _ in range(3 if depth < 4 else 0):
                kept += block(depth + 1)
            if depth and chance.random() < 0.3:
                raise KeyError
            return kept
        return []

    kept = block(0)

    assert 10 < len(kept) < next(numbers)
    assert list(Event.objects.order_by("pk").values_list("key", flat=True)) == called == kept
