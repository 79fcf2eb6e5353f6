"""The contract that every strategy keeps, and how well the guided one does."""

import pytest

from ckflow.schema.values import key_of
from ckflow.tuning.space import Space
from ckflow.tuning.strategies import make_strategy

every_strategy = pytest.mark.parametrize("name", ["grid", "random", "guided"])
SMALL = Space({"a": range(7), "b": ["x", "y", 2.5], "c": [True, False]}, lambda c: c if c["a"] != 3 else None)


def explore(strategy, costs, limit=1000, at_once=5):
    tried = []
    while len(tried) < limit and (asked := strategy.ask(at_once)):
        for config in asked:
            strategy.tell(config, costs(config))
        tried += asked
    return tried


@every_strategy
@pytest.mark.parametrize(
    "costs", [lambda c: [c["a"] - 2], lambda c: None, lambda c: [c["a"], -c["a"]] if c["c"] else None]
)
def test_each_valid_configuration_comes_exactly_once(name, costs):
    strategy, known = make_strategy(name, SMALL, 1), {"a": 1, "b": "x", "c": True}
    strategy.tell(known, costs(known))
    tried = explore(strategy, costs)
    assert len(tried) == len(set(map(key_of, tried))) == 6 * 3 * 2 - 1
    assert known not in tried and all(config["a"] != 3 for config in tried)


@every_strategy
def test_a_seed_fixes_the_order(name):
    first, again, other = (explore(make_strategy(name, SMALL, seed), lambda c: [c["a"]]) for seed in (1, 1, 2))
    assert first == again and (first == other) == (name == "grid")


@every_strategy
def test_a_space_of_a_trillion_is_not_listed(name):
    space = Space({axis: range(10_000) for axis in "abc"}, lambda c: c if c["c"] % 2 else None)
    tried = explore(make_strategy(name, space, 0), lambda c: [abs(c["a"] - 7000) + abs(c["b"] - 100)], limit=80)
    assert len(set(map(key_of, tried))) == 80 and all(config["c"] % 2 for config in tried)
