"""The space of a compiler's flags, and the strategy that searches it."""

import random
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ckflow.schema.choices import FLAGS
from ckflow.schema.values import Config
from ckflow.tuning.space import Space
from ckflow.tuning.strategies import Costs

#: What a candidate adds to the default's flags, in the order in which the compiler offers them.
Added = tuple[str, ...]
#: New candidates are made from this many of the best.
PARENTS = 4
#: This many of the major flags get a second try, beside the others that helped.
RETRIED = 4
#: Most minor flags change nothing in a given program, so a candidate gets several at once.
MINOR_AT_ONCE = 6
#: After this many candidates in a row that give nothing new, the space counts as exhausted.
MAX_REPEATS = 40
#: gcc ignores each of these beside the other, and warns.
_NOT_WITH = {"-fprefetch-loop-arrays": "-Os"}
_LEVEL = re.compile(r"-O(\d?|s|z|g)")


@dataclass(frozen=True)
class OfferedFlags:
    """The flags that one compiler takes. The flags of one row exclude each other."""

    levels: list[str] = field(default_factory=list)
    #: Those that often matter, the likeliest first.
    major: list[list[str]] = field(default_factory=list)
    #: The compiler's single passes.
    minor: list[list[str]] = field(default_factory=list)

    @property
    def rows(self) -> list[list[str]]:
        return [self.levels, *self.major, *self.minor]

    @property
    def flags(self) -> list[str]:
        return [flag for row in self.rows for flag in row]


@dataclass(frozen=True)
class FlagSpace(Space):
    """The texts of the choice `flags`: the default's own flags, such as -DN=8, and at most one from each row."""

    default: str = ""
    offered: OfferedFlags = field(default_factory=OfferedFlags)

    @property
    def size(self) -> int:
        return sys.maxsize

    def holds(self, config: Config) -> bool:
        return self.added_in(config) is not None

    def settings(self, added: Sequence[str]) -> Config:
        """The choice's value with these flags added. An added level replaces the default's."""
        if not added:
            return {FLAGS: self.default}
        own = shlex.split(self.default)
        if added[0] in self.offered.levels:
            own = [word for word in own if not _LEVEL.fullmatch(word)]
        return {FLAGS: " ".join([*map(shlex.quote, own), *added])}

    def added_in(self, config: Config) -> Added | None:
        """The inverse of `settings`. None for flags that are not of this space."""
        text = str(config[FLAGS])
        rest, added = f" {text}", list[str]()
        for row in reversed(self.offered.rows):
            if self.settings(added) == {FLAGS: text}:
                break
            if flag := next((flag for flag in row if rest.endswith(f" {flag}")), None):
                added.insert(0, flag)
                rest = rest.removesuffix(f" {flag}")
        return tuple(added) if self.settings(added) == {FLAGS: text} else None

    def combine(self, flags: Iterable[str]) -> Added:
        """The flags in their order. Of those that exclude each other, the last counts."""
        rows = {flag: number for number, row in enumerate(self.offered.rows) for flag in row}
        chosen = {rows[flag]: flag for flag in flags}
        ordered = [chosen[number] for number in sorted(chosen)]
        return tuple(flag for flag in ordered if _NOT_WITH.get(flag) not in ordered)


class FlagSearch:
    """The strategy that tries each level, adds each major flag to the best so far, and then varies the best few."""

    def __init__(self, space: FlagSpace, seed: int, is_new: Callable[[Config], bool], *, is_guided: bool) -> None:
        """`is_new` says whether some flags give a binary that has not been tried. Unguided, it draws at random."""
        self._space, self._offered, self._is_new = space, space.offered, is_new
        self._chance = random.Random(seed)
        self._costs: dict[Added, Sequence[float]] = {}
        self._taken: set[Added] = set()
        self._failed: set[Added] = set()
        self._candidates = self._guided() if is_guided else self._at_random()

    def tell(self, config: Config, costs: Costs) -> None:
        added = self._space.added_in(config)
        if added is not None:
            self._taken.add(added)
            if costs:
                self._costs[added] = costs
            else:
                self._failed.add(added)

    def ask(self, count: int) -> list[Config]:
        asked: list[Config] = []
        repeats = 0
        while len(asked) < count and repeats < MAX_REPEATS:
            added = self._space.combine(next(self._candidates))
            settings = self._space.settings(added)
            if added not in self._taken and self._is_new(settings):
                asked.append(settings)
                repeats = 0
            else:
                repeats += 1
            self._taken.add(added)
        return asked

    def _leaders(self) -> list[Added]:
        """The best few, in one of the objectives."""
        if not self._costs:
            return [tuple(self._offered.levels[:1])]
        objective = self._chance.randrange(len(next(iter(self._costs.values()))))
        return sorted(self._costs, key=lambda added: self._costs[added][objective])[:PARENTS]

    def _guided(self) -> Iterator[list[str]]:
        for level in self._offered.levels:
            yield [level]
        for row in self._offered.major:
            for flag in row:
                candidate = [*self._leaders()[0], flag]
                yield candidate
                # If it changes the output, the next of its row may be a milder one.
                if self._space.combine(candidate) not in self._failed:
                    break
        # What did not help at first may help now: wider vectors are of no use until a loop is vectorised.
        for flag in [*self._offered.levels[:2], *(row[0] for row in self._offered.major[:RETRIED])]:
            yield [*self._leaders()[0], flag]
        while True:
            yield self._varied()

    def _varied(self) -> list[str]:
        chance, offered, leaders = self._chance, self._offered, self._leaders()
        flags = list(leaders[min(chance.randrange(len(leaders)), chance.randrange(len(leaders)))])
        if chance.random() < 0.3:
            flags = [*chance.choice(leaders), *flags]
        flags = [flag for flag in flags if flag in offered.levels or chance.random() > 0.1]
        if chance.random() < 0.25:
            flags.append(chance.choice(offered.levels))
        flags += self._draw(offered.major, chance.randint(0 if offered.minor else 1, 2))
        flags += self._draw(offered.minor, chance.randint(0, MINOR_AT_ONCE))
        return flags

    def _at_random(self) -> Iterator[list[str]]:
        while True:
            rows = [row for row in self._offered.rows[1:] if self._chance.random() < 0.5]
            yield [self._chance.choice(row) for row in [self._offered.levels, *rows]]

    def _draw(self, rows: Sequence[Sequence[str]], count: int) -> list[str]:
        return [self._chance.choice(row) for row in self._chance.sample(rows, min(count, len(rows)))]


def prune(added: Added, can_do_with: Callable[[Added], bool]) -> Added:
    """What is left after dropping every flag that is not needed. Halves go first, so that few tests drop many."""
    kept = added
    groups = _halves(added)
    while groups:
        group = groups.pop()
        without = tuple(flag for flag in kept if flag not in group)
        if without and can_do_with(without):
            kept = without
        else:
            groups += _halves(group)
    return kept


def _halves(group: Added) -> list[Added]:
    middle = len(group) // 2
    return [group[:middle], group[middle:]] if middle else []
