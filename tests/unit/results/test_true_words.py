"""What warnings say must be true, and the statistics that stand in for SciPy's must equal them."""

import itertools
import re

import numpy as np
import pytest
from scipy import special, stats

from ckflow.analysis.stats.summary import interval_rank, summarise
from ckflow.analysis.stats.trend import trend_p_value
from ckflow.analysis.stats.warnings import busy_warnings, noise_warnings
from ckflow.schema.program import Metric
from ckflow.util.notices import printable, spelled_out

FLAGS = ("--cpu-freq", "--gpu-freq", "--cluster", "--cool-to", "--interleave", "--again")


def figure(samples, better="lower"):
    return summarise(Metric("ms", better), [[float(sample)] for sample in samples])


@pytest.mark.parametrize(
    ("first", "last", "better", "words"),
    [
        (50, 10, "lower", "5.0 times better"),
        (10, 50, "higher", "5.0 times better"),
        (50, 10, "higher", "5.0 times worse"),
        (100, 80, "lower", "20% better"),
        (100, 80, "higher", "20% worse"),
        (100, 125, "lower", "25% worse"),
        (100, 125, "higher", "25% better"),
    ],
)
def test_a_drift_is_a_share_of_the_earlier_runs_or_a_factor(first, last, better, words):
    samples = [first] * 7 + [(first + last) / 2] * 7 + [last] * 7
    assert f"drift: later runs were {words}." in " ".join(noise_warnings(figure(samples, better)))


def test_no_warning_offers_a_flag_that_was_given_and_each_offers_the_others():
    rising = np.linspace(1, 3, 21)
    wandering = 1 + 0.1 * np.cos(np.linspace(0, 4 * np.pi, 40))
    figures = [figure(samples) for samples in (rising, rising[::-1], [1, 2, 1.01, 2.01] * 5, wandering)]
    kinds = set()
    for size in range(len(FLAGS) + 1):
        for given in itertools.combinations(FLAGS, size):
            warnings = busy_warnings(2, 2, 2, given=given)
            for one in figures:
                warnings += noise_warnings(one, given)
            kinds |= {warning.partition(":")[0] for warning in warnings}
            assert set(re.findall(r"--[a-z-]+", " ".join(warnings))) & set(FLAGS) == set(FLAGS) - set(given)
    assert kinds == {"busy", "scattered", "drift", "two modes", "wander"}


def test_the_trend_test_is_scipys():
    random = np.random.default_rng(0)
    for size in [*range(6, 40), 80, 200, 201]:
        for slope, digits in itertools.product((0, 0.03, -0.3), (0, 9)):
            values = (random.normal(size=size) + slope * np.arange(size)).round(digits)
            reference = stats.kendalltau(np.arange(size), values).pvalue
            # For a series with at most one pair out of order, SciPy is exact at any size.
            assert trend_p_value(values.tolist()) == pytest.approx(reference, rel=1e-9, abs=1e-15)


def test_the_ranks_of_an_interval_are_scipys():
    for samples in [*range(1, 202), 1000, 1001, 5000]:
        coverages = 1 - 2 * special.bdtr(np.arange(samples + 1), samples, 0.5)
        dropped = max(int((coverages >= 0.95).sum()) - 1, 0)
        assert interval_rank(samples) == (dropped, round(float(coverages[dropped]), 4))


def test_colours_go_and_other_control_characters_are_spelled_out():
    from_gcc = "\x1b[01;31m\x1b[Kerror: \x1b[m\x1b[K[\x1b]8;;https://example.org\x07-Wall\x1b]8;;\x07]\x1b(B"
    assert printable(f"{from_gcc}\x1b[2J") == r"error: [-Wall]\x1b[2J"
    assert spelled_out("a\x1b[8mb") == r"a\x1b[8mb"
