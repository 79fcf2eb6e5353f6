"""A space of configurations that is sampled and never listed, so that its size does not matter."""

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ckflow.schema.values import Config, Key, Scalar, key_of

#: Up to this size, random order is a shuffle, which finds every valid configuration however few they are.
SHUFFLED_UP_TO = 300_000
#: After this many useless draws in a row, a larger space counts as exhausted.
MAX_MISSES = 100_000


@dataclass(frozen=True)
class Space:
    """The configurations that a search may try: the values of each choice, and which combinations are valid."""

    axes: Mapping[str, Sequence[Scalar]]
    #: None for an invalid configuration. Otherwise itself, or the one that stands for all that act alike.
    admit: Callable[[Config], Config | None] = lambda config: config
    #: Good guesses, which a guided search tries first.
    starts: Sequence[Config] = ()

    @property
    def size(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def at(self, number: int) -> Config:
        """The last axis changes fastest."""
        config = {}
        for name, values in reversed([*self.axes.items()]):
            number, position = divmod(number, len(values))
            config[name] = values[position]
        return {name: config[name] for name in self.axes}

    def holds(self, config: Config) -> bool:
        """Whether it is, or stands for, one of the space's configurations."""
        inside = {name: config[name] if config[name] in values else values[0] for name, values in self.axes.items()}
        return self.admit(inside) == config or config in map(self.admit, self.starts)

    def in_order(self) -> Iterator[Config]:
        return self._distinct(iter(range(self.size)), 10 * MAX_MISSES)

    def at_random(self, chance: random.Random) -> Iterator[Config]:
        size = self.size
        if size <= SHUFFLED_UP_TO:
            return self._distinct(iter(chance.sample(range(size), size)), size)
        return self._distinct(iter(lambda: chance.randrange(size), None), MAX_MISSES)

    def _distinct(self, numbers: Iterator[int], max_misses: int) -> Iterator[Config]:
        seen: set[Key] = set()
        misses = 0
        for number in numbers:
            config = self.admit(self.at(number))
            if config is not None and key_of(config) not in seen:
                seen.add(key_of(config))
                misses = 0
                yield config
            elif (misses := misses + 1) > max_misses:
                return
