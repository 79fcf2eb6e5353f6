import random

import numpy as np
import pytest

from ckflow.analysis.history.bisection import bisect, sure_change
from ckflow.analysis.stats.ratio import ALPHA, Shift, interval_in_turns


def noisy(levels, noise, seed, taken):
    generator = np.random.default_rng(seed)

    def compare(before, after, rounds):
        taken.append(rounds)
        if levels[before] is None or levels[after] is None:
            return None
        old, new = (levels[place] + generator.normal(0, noise, rounds) for place in (before, after))
        return Shift(float(np.median(new) - np.median(old)), *interval_in_turns(new, old, ALPHA, 0))

    return compare


@pytest.mark.parametrize(("noise", "least_named"), [(0.03, 0.97), (0.1, 0.6)])
def test_the_right_commit_is_named_and_a_wrong_one_hardly_ever(noise, least_named):
    named, wrong, taken = 0, 0, []
    for seed in range(200):
        guilty = random.Random(seed).randrange(1, 101)
        compare = noisy([0.14 * (place >= guilty) for place in range(101)], noise, seed, taken)
        if gap := sure_change(compare, 0, 100):
            found = bisect(compare, 100, gap.value, lambda *_: None)
            named += (found.last_good, found.first_bad) == (guilty - 1, guilty)
            wrong += not found.last_good < guilty <= found.first_bad
    assert named >= least_named * 200 and wrong <= 0.02 * 200
    assert (taken.count(8) < 0.9 * len(taken)) == (noise > 0.05)


@pytest.mark.parametrize(("levels", "expected"), [([0, None, None, 0, 1, None, 1], (3, 4)), ([0, 0, None, 1], (1, 3))])
def test_commits_that_fail_are_stepped_over(levels, expected):
    found = bisect(noisy(levels, 0.01, 0, []), len(levels) - 1, 1, lambda *_: None)
    assert (found.last_good, found.first_bad) == expected
