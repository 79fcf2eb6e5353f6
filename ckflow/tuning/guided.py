"""A search guided by a Gaussian process: try what it predicts is good, or knows least about."""

import bisect
import itertools
import os
import random
from collections import deque
from collections.abc import Iterator, Sequence
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from ckflow.schema.values import Config, Key, Scalar, key_of, sort_key
from ckflow.tuning.space import Space
from ckflow.tuning.strategies import Costs

# Importing it sets a variable of OpenMP, which measured programs must not inherit.
with patch.dict(os.environ):
    from threadpoolctl import ThreadpoolController

#: Configurations that are tried before there is a model.
FIRST_TRIES = 12
#: The model costs the cube of its trials, so a long search gives it the best and a sample of the rest.
MOST_FITTED = 400
#: Each round weighs a pool of this size, some new random configurations, and the neighbours of the best few.
POOL, RENEWED, LEADERS = 1000, 100, 3
#: Standard deviations that count in a candidate's favour.
OPTIMISM = 4.0
#: Trials are alike until they differ in about this many choices.
REACH = 8.0
#: The noise in a score, as a share of the variance of all scores.
NOISE = 0.01
#: The steps in which the model sees a long list of values, and the candidates that one batch is picked from.
STEPS, SHORTLIST = 24, 200


class GaussianProcess:
    """Scores that vary smoothly with their features, given those seen so far. Features have a row for each trial."""

    def __init__(self, features: NDArray[np.float64], scores: NDArray[np.float64]) -> None:
        self._seen = features
        self._mean = float(scores.mean())
        # Equal scores give no scale, and the doubt about the untried must not vanish.
        self._variance = float(scores.var()) if np.ptp(scores) else 1.0
        self._factor = cholesky(_likeness(features, features) + NOISE * np.eye(len(scores)), lower=True)
        self._weights = solve_triangular(self._factor, scores - self._mean, lower=True)

    def predict(self, features: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The mean and the standard deviation of each row's score."""
        explained = self._explained(features)
        variances = self._variance * (1 - (explained**2).sum(axis=0))
        return self._mean + self._weights @ explained, np.sqrt(np.maximum(variances, 0))

    def covariance(self, features: NDArray[np.float64]) -> NDArray[np.float64]:
        """The covariance of the scores of each pair of rows."""
        explained = self._explained(features)
        return self._variance * (_likeness(features, features) - explained.T @ explained)

    def _explained(self, features: NDArray[np.float64]) -> NDArray[np.float64]:
        """A column for each row of features. Its squares add up to the share of the variance that trials explain."""
        return np.asarray(solve_triangular(self._factor, _likeness(self._seen, features), lower=True), np.float64)


def _likeness(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-cdist(first, second, "sqeuclidean") / REACH)


class Guided:
    """The strategy that models the results so far with a Gaussian process."""

    def __init__(self, space: Space, seed: int) -> None:
        self._space, self._chance = space, random.Random(seed)
        self._random = space.at_random(self._chance)
        self._starts = [config for config in map(space.admit, space.starts) if config is not None]
        self._ordered = {
            name: values if isinstance(values, range) else sorted(values, key=sort_key)
            for name, values in space.axes.items()
        }
        self._places: dict[tuple[str, Scalar], int] = {}
        self._threads = ThreadpoolController()
        self._taken: set[Key] = set()
        self._told: list[tuple[Config, Costs]] = []
        self._expanded: set[Key] = set()
        self._set_aside: deque[Config] = deque()
        #: Untried candidates, with the positions of their values.
        self._pool: dict[Key, tuple[Config, list[int]]] = {}

    def tell(self, config: Config, costs: Costs) -> None:
        self._taken.add(key_of(config))
        self._pool.pop(key_of(config), None)
        self._told.append((config, costs))

    def ask(self, count: int) -> list[Config]:
        has_model = len(self._told) >= FIRST_TRIES and any(costs for _, costs in self._told)

        ranked = self._by_promise(count) if has_model else itertools.chain(self._starts, self._random)
        asked = []
        for config in ranked:
            if (key := key_of(config)) not in self._taken:
                self._taken.add(key)
                self._pool.pop(key, None)
                asked.append(config)
                if len(asked) == count:
                    break
        return asked

    def _by_promise(self, count: int) -> Iterator[Config]:
        scores = self._scores()
        wanted = max(POOL - len(self._pool), RENEWED)
        candidates = list(itertools.islice(self._random, wanted))
        candidates += [self._set_aside.popleft() for _ in range(min(wanted - len(candidates), len(self._set_aside)))]
        for leader in np.argsort(-scores, kind="stable")[:LEADERS]:
            candidates += self._neighbours(self._told[leader][0])
        for config in candidates:
            if (key := key_of(config)) not in self._taken and key not in self._pool:
                self._pool[key] = config, self._positions(config)
        if not self._pool:
            return iter(())
        configs, positions = zip(*self._pool.values(), strict=True)
        # Idle BLAS threads spin for a while, which would disturb the next trial.
        with self._threads.limit(limits=1):
            model, features = self._fit(scores), self._features(positions)
            means, deviations = model.predict(features)
            order = np.argsort(-means - OPTIMISM * deviations, kind="stable")
            picks = order[_spread_out(model, features[order[: max(count, SHORTLIST)]], count) if count > 1 else [0]]
        self._set_aside.extend(self._pool.pop(key_of(configs[index]))[0] for index in order[POOL:])
        return (configs[index] for index in picks)

    def _fit(self, scores: NDArray[np.float64]) -> GaussianProcess:
        order, half = list(np.argsort(-scores, kind="stable")), MOST_FITTED // 2
        fitted = order[:half] + self._chance.sample(order[half:], min(half, len(order[half:])))
        features = self._features([self._positions(self._told[index][0]) for index in fitted])
        return GaussianProcess(features, scores[fitted])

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
        singles = [{name: value} for name, value in changes]
        pairs = [dict(self._chance.choices(changes, k=2)) for _ in range(3 * len(changes))]
        altered = [{**config, **change} for change in singles + pairs]
        return [admitted for admitted in map(self._space.admit, altered) if admitted is not None]

    def _near(self, name: str, value: Scalar) -> Sequence[Scalar]:
        values, position = self._ordered[name], self._position(name, value)
        if len(values) <= 16:
            return values
        steps = [sign << power for power in range(len(values).bit_length()) for sign in (-1, 1)]
        return [values[position + step] for step in steps if 0 <= position + step < len(values)]

    def _position(self, name: str, value: Scalar) -> int:
        if (name, value) not in self._places:
            self._places[name, value] = bisect.bisect_left(self._ordered[name], sort_key(value), key=sort_key)
        return self._places[name, value]

    def _positions(self, config: Config) -> list[int]:
        return [self._position(name, config[name]) for name in self._ordered]

    def _features(self, positions: Sequence[Sequence[int]]) -> NDArray[np.float64]:
        """A changed choice adds up to 1 to the squared distance: half for differing at all, half for how far."""
        parts = []
        for column, values in zip(np.array(positions, float).T, self._ordered.values(), strict=True):
            steps = max(min(len(values) - 1, STEPS), 1)
            place = column[:, np.newaxis] * steps / max(len(values) - 1, 1)
            parts.append(np.clip(place - np.arange(steps), 0, 1) * (0.5 / steps) ** 0.5)
            parts.append((place.round() == np.arange(steps + 1)) * 0.5)
        return np.hstack(parts)


def _spread_out(model: GaussianProcess, features: NDArray[np.float64], count: int) -> list[int]:
    """Each pick lessens the doubt about those like it, so that a batch does not crowd one spot."""
    means, _ = model.predict(features)
    covariance = model.covariance(features)
    picks = []
    for _ in range(min(count, len(means))):
        pick = np.argmax(means + OPTIMISM * np.sqrt(np.maximum(np.diag(covariance), 0)))
        covariance -= np.outer(covariance[pick], covariance[pick]) / (covariance[pick, pick] + 1e-9)
        means[pick] = -np.inf
        picks.append(int(pick))
    return picks
