"""A search guided by extra trees: try what they predict is good, or disagree about."""

import bisect
import itertools
import random
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesRegressor

from ckflow.model.values import Config, Scalar, sort_key
from ckflow.search.space import Key, Space, key_of
from ckflow.search.strategies import Costs

#: Configurations that are tried before there is a model.
FIRST_TRIES = 12
TREES = 24
#: Each round weighs this many random configurations, and the neighbours of the best few.
RANDOM_POOL, RENEWED, LEADERS = 1500, 100, 3
#: Standard deviations among the trees that count in a candidate's favour.
OPTIMISM = 1.0


class Guided:
    def __init__(self, space: Space, seed: int) -> None:
        self._space, self._chance = space, random.Random(seed)
        self._random = space.at_random(self._chance)
        self._starts = [config for start in space.starts if (config := space.admit(start)) is not None]
        self._ordered = {
            name: values if isinstance(values, range) else sorted(values, key=sort_key)
            for name, values in space.axes.items()
        }
        self._taken: set[Key] = set()
        self._told: list[tuple[Config, Costs]] = []
        self._expanded: set[Key] = set()
        #: Untried candidates, with their features.
        self._pool: dict[Key, tuple[Config, list[int]]] = {}

    def tell(self, config: Config, costs: Costs) -> None:
        self._taken.add(key_of(config))
        self._pool.pop(key_of(config), None)
        self._told.append((config, costs))

    def ask(self, count: int) -> list[Config]:
        has_model = len(self._told) >= FIRST_TRIES and any(costs for _, costs in self._told)
        pooled = [config for config, _ in self._pool.values()]
        ranked = self._by_promise() if has_model else itertools.chain(self._starts, self._random, pooled)
        asked = []
        for config in ranked:
            if (key := key_of(config)) not in self._taken:
                self._taken.add(key)
                self._pool.pop(key, None)
                asked.append(config)
                if len(asked) == count:
                    break
        return asked

    def _by_promise(self) -> Iterator[Config]:
        scores = self._scores()
        candidates = list(itertools.islice(self._random, max(RANDOM_POOL - len(self._pool), RENEWED)))
        for leader in np.argsort(-scores, kind="stable")[:LEADERS]:
            candidates += self._neighbours(self._told[leader][0])
        for config in candidates:
            if (key := key_of(config)) not in self._taken and key not in self._pool:
                self._pool[key] = config, self._features(config)
        if not self._pool:
            return iter(())
        model = ExtraTreesRegressor(TREES, random_state=self._chance.getrandbits(32))
        model.fit([self._features(config) for config, _ in self._told], scores)
        configs, features = zip(*self._pool.values(), strict=True)
        table = np.array(features, np.float32)
        guesses = np.array([tree.predict(table, check_input=False) for tree in model.estimators_])
        promise = guesses.mean(axis=0) + OPTIMISM * guesses.std(axis=0)
        return (configs[index] for index in np.argsort(-promise, kind="stable"))

    def _scores(self) -> NDArray[np.float64]:
        """From 0 to 1 by rank, so that units and outliers do not matter. The best stand furthest apart."""
        objectives = max(len(costs or ()) for _, costs in self._told)
        ranks = rankdata([costs or [np.inf] * objectives for _, costs in self._told], axis=0) / len(self._told)
        # New weights for every round spread the search along a Pareto front.
        weights = np.array([self._chance.expovariate(1) for _ in range(objectives)])
        return np.asarray((1 - (ranks * weights / weights.max()).max(axis=1)) ** 2)

    def _neighbours(self, config: Config) -> list[Config]:
        """Those that differ in one choice, and some that differ in two."""
        if key_of(config) in self._expanded:
            return []
        self._expanded.add(key_of(config))
        changes = [(name, value) for name in self._ordered for value in self._near(name, config[name])]
        pairs = [dict(self._chance.choices(changes, k=2)) for _ in changes * 3]
        altered = ({**config, **change} for change in [*({name: value} for name, value in changes), *pairs])
        return [admitted for other in altered if (admitted := self._space.admit(other)) is not None]

    def _near(self, name: str, value: Scalar) -> Sequence[Scalar]:
        values, position = self._ordered[name], self._position(name, value)
        if len(values) <= 16:
            return values
        steps = [sign << power for power in range(len(values).bit_length()) for sign in (-1, 1)]
        return [values[position + step] for step in steps if 0 <= position + step < len(values)]

    def _position(self, name: str, value: Scalar) -> int:
        return bisect.bisect_left(self._ordered[name], sort_key(value), key=sort_key)

    def _features(self, config: Config) -> list[int]:
        return [self._position(name, config[name]) for name in self._ordered]
