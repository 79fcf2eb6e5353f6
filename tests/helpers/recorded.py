"""Searching a space that was measured exhaustively."""

import csv

from ckflow.tuning.space import Space
from ckflow.tuning.strategies import make_strategy


class Recorded:
    def __init__(self, path):
        with path.open() as file:
            (*names, _), *rows = csv.reader(file)
        self.times = {tuple(map(int, row[:-1])): float(row[-1]) if row[-1] else None for row in rows}
        axes = {name: sorted({key[number] for key in self.times}) for number, name in enumerate(names)}
        self.space = Space(axes, lambda config: config if tuple(config.values()) in self.times else None)
        self.best = min(filter(None, self.times.values()))

    def share_found(self, name, seed, at_once, evaluations=100):
        strategy, found = make_strategy(name, self.space, seed), []
        while len(found) < evaluations:
            for config in strategy.ask(min(at_once, evaluations - len(found))):
                found.append(self.times[tuple(config.values())])
                strategy.tell(config, found[-1] and [found[-1]])
        return self.best / min(filter(None, found))
