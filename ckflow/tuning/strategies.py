"""What a strategy is, and the two that need no model."""

import itertools
import random
from collections.abc import Iterator, Sequence
from typing import Protocol

from ckflow.schema.values import Config, Key, key_of
from ckflow.tuning.space import Space
from ckflow.util.errors import InputError

STRATEGIES = ("guided", "random", "grid")
#: One for each objective; lower is better. None for a configuration that failed.
Costs = Sequence[float] | None


class Strategy(Protocol):
    """A way to search: it is asked for configurations and told their costs."""

    def ask(self, count: int) -> list[Config]:
        """Up to `count` valid configurations that were never asked for or told. None once the space is spent."""

    def tell(self, config: Config, costs: Costs) -> None:
        """Record a configuration's costs. It need not have been asked for: it may be from an earlier run."""


class Listed:
    """The strategy that tries configurations in a given order, whatever their results."""

    def __init__(self, configs: Iterator[Config]) -> None:
        self._told: set[Key] = set()
        self._untried = (config for config in configs if key_of(config) not in self._told)

    def ask(self, count: int) -> list[Config]:
        return list(itertools.islice(self._untried, count))

    def tell(self, config: Config, costs: Costs) -> None:
        self._told.add(key_of(config))


def make_strategy(name: str, space: Space, seed: int) -> Strategy:
    """The strategy of this name, for one space."""
    if name == "guided":
        from ckflow.tuning.guided import Guided  # SciPy is slow to import

        return Guided(space, seed)
    return Listed(space.in_order() if name == "grid" else space.at_random(random.Random(seed)))


def checked_strategy(name: str) -> str:
    """The name, if it is a strategy's."""
    if name.lower() not in STRATEGIES:
        raise InputError(f"there is no strategy '{name}'.", f"There are: {', '.join(STRATEGIES)}")
    return name.lower()
