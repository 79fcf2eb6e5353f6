"""Scores that know what their cases gave, so that each has an interval, and two can be compared on the same cases."""

import base64
import itertools
import math
from collections.abc import Iterable, Sequence

from ckflow.util.hashing import hash_of

MOST_GROUPS = 20


class Share(float):
    """The share of some cases that were right. Report it as the value of an `exact` metric that has `out_of`.

    `hits` says for each case whether it was right. `cases` names them, in the same order, with their right answers.

        trial.metrics["top1"] = Share([True, False], ["cat.jpg 281", "dog.jpg 207"])
    """

    hits: str
    cases: str

    def __new__(cls, hits: Iterable[object], cases: Iterable[object]) -> "Share":
        """Raises ValueError unless there is one hit for each case, and at least one case."""
        bits, names = "".join("1" if hit else "0" for hit in hits), [*map(str, cases)]
        if not bits or len(bits) != len(names):
            raise ValueError(f"a Share needs one hit for each case, and got {len(bits)} for {len(names)}")
        share = super().__new__(cls, bits.count("1") / len(bits))
        share.hits = base64.b64encode(int(bits, 2).to_bytes((len(bits) + 7) // 8, "big")).decode()
        share.cases = hash_of(ascii(names))
        return share

    def __reduce__(self) -> tuple[object, ...]:
        return float.__new__, (type(self), float(self)), vars(self)


class Estimate(float):
    """A score of some cases that is no share of them, such as a mean. Report it as an `exact` metric that has `out_of`.

    `without` has the score worked out again for each of `Estimate.groups(len(cases))`, with that group left out.
    Its interval follows from those, by the jackknife. `cases` names the cases in order.

        without = [numpy.delete(errors, group).mean() for group in Estimate.groups(len(errors))]
        trial.metrics["error"] = Estimate(errors.mean(), without, names)
    """

    without: list[float]
    cases: str
    #: Whether its interval and its test are those of its logarithm.
    is_geometric = False

    def __new__(cls, value: float, without: Iterable[float], cases: Iterable[object]) -> "Estimate":
        """Raises ValueError unless there is a finite score for each group."""
        names, scores = [*map(str, cases)], [*map(float, without)]
        if len(scores) != len(cls.groups(len(names))) or not all(map(math.isfinite, scores)):
            raise ValueError(f"an Estimate of {len(names)} cases needs a finite score for each of Estimate.groups")
        estimate = super().__new__(cls, value)
        estimate.without, estimate.cases = scores, hash_of(ascii(names))
        return estimate

    @classmethod
    def mean(cls, values: Sequence[float], cases: Iterable[object]) -> "Estimate":
        """The mean of a value for each case."""
        total = math.fsum(values)
        without = []
        for group in cls.groups(len(values)):
            without.append((total - math.fsum(values[group.start : group.stop])) / (len(values) - len(group)))
        return cls(total / len(values), without, cases)

    @classmethod
    def geometric_mean(cls, logarithms: Sequence[float], cases: Iterable[object]) -> "Estimate":
        """The geometric mean of a value for each case, from their natural logarithms. Its interval is above zero."""
        mean = cls.mean(logarithms, range(len(logarithms)))
        estimate = cls(math.exp(mean), map(math.exp, mean.without), cases)
        estimate.is_geometric = True
        return estimate

    @staticmethod
    def groups(cases: int) -> list[range]:
        """The cases' numbers in up to 20 runs of nearly one length. One case has no groups, and so no interval."""
        number = min(cases, MOST_GROUPS)
        ends = [cases * place // number for place in range(number + 1)] if cases > 1 else []
        return [range(start, stop) for start, stop in itertools.pairwise(ends)]

    def __reduce__(self) -> tuple[object, ...]:
        return float.__new__, (type(self), float(self)), vars(self)


def unpack_hits(hits: str) -> int:
    """`Share.hits` as a number with a bit for each case."""
    return int.from_bytes(base64.b64decode(hits), "big")
