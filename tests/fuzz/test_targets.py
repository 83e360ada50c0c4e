import pytest

from tests.fuzz import targets


@pytest.mark.parametrize("name", targets.NAMES)
def test_a_fuzz_target_holds_for_its_seeds(name):
    target = targets.load(name)
    reached_the_end = [target.check(seed) for seed in target.seeds()]

    assert reached_the_end and all(reached_the_end)
    assert target.WORDS and all(map(__import__, target.PARSERS))
