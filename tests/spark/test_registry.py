import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from common.registry import Registry, on_first_use


def test_it_is_filled_once_and_before_what_is_added_later():
    fruit, calls = Registry(), []
    on_first_use(lambda: (calls.append(1), fruit.update(apple=1)))
    assert not calls

    fruit["pear"] = 2

    assert (list(fruit.items()), calls) == ([("apple", 1), ("pear", 2)], [1])


def test_another_thread_never_sees_it_half_full():
    fruit, asked, answers = Registry(), threading.Event(), []

    def look():
        asked.set()
        return list(fruit)

    def fill():
        fruit["apple"] = 1
        answers.append(pool.submit(look))
        asked.wait()
        fruit["pear"] = 2

    with ThreadPoolExecutor() as pool:
        on_first_use(fill)
        assert len(fruit) == 2

    assert answers[0].result() == ["apple", "pear"]


def test_a_filler_that_failed_is_tried_again():
    fruit, faults = Registry(), [OSError()]

    def fill():
        if faults:
            raise faults.pop()
        fruit["apple"] = 1

    on_first_use(fill)
    with pytest.raises(OSError):
        len(fruit)

    assert list(fruit) == ["apple"]
