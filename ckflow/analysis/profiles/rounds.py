"""Times by round, and the error of their means."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from ckflow.analysis.stats.ratio import NoisyMean, Runs
from ckflow.schema.profile import Profile, Round, Stack, rounds_of

_Key = TypeVar("_Key", bound=Hashable)
#: Rounds that are as steady as their samples allow may still hide other noise, of this share of their variance.
_LEAST_ESTIMATED = 0.4


def times_by(rounds: Sequence[Round], keys_of: Callable[[Stack], Iterable[_Key]]) -> dict[_Key, Runs]:
    """The time of each key in each round. A stack's time counts once for each of its keys."""
    keys: dict[Stack, list[_Key]] = {}
    totals: dict[_Key, list[float]] = {}
    for number, times in enumerate(rounds):
        for stack, ms in times.items():
            if stack not in keys:
                keys[stack] = list(dict.fromkeys(keys_of(stack)))
            for key in keys[stack]:
                if key not in totals:
                    totals[key] = [0.0] * len(rounds)
                totals[key][number] += ms
    return {key: np.array(own) for key, own in totals.items()}


def mean_times(profile: Profile) -> dict[Stack, float]:
    """Each stack that took time, with its mean over the rounds."""
    means: dict[Stack, float] = defaultdict(float)
    for times in rounds_of(profile):
        for stack, ms in times.items():
            means[stack] += ms / len(profile.rounds)
    return {stack: ms for stack, ms in means.items() if ms}


def total_ms(profile: Profile) -> float:
    """The time in all stacks, as the mean over the rounds."""
    return sum(sum(times.values()) for times in profile.rounds) / len(profile.rounds)


def mean_of_rounds(times: Runs, least_variance: float) -> NoisyMean:
    """The mean of two or more rounds. A few rounds can agree by chance, so one round's variance has a floor."""
    variance = max(float(times.var(ddof=1)), least_variance)
    # Only the part above the floor is estimated from the rounds, so the whole has more degrees of freedom.
    estimated = max(1 - least_variance / variance, _LEAST_ESTIMATED) if variance else 1
    return NoisyMean(float(times.mean()), variance / len(times), (len(times) - 1) / estimated)


def sampling_variance(times: Runs, sample_ms: float) -> float:
    """The variance of one round's time, were its samples a Poisson count. No samples are as unsure as one."""
    return sample_ms * max(float(times.mean()), sample_ms / len(times))


def mean_time(times: Runs, sample_ms: float) -> NoisyMean:
    """The mean time of two or more rounds, no surer than the count of its samples allows."""
    return mean_of_rounds(times, sampling_variance(times, sample_ms))
