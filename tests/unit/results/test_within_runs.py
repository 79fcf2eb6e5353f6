"""The warning for a trend or a step within ordinary runs."""

import math

import numpy as np
import pytest

from ckflow.analysis.stats.summary import summarise
from ckflow.analysis.stats.within_runs import within_run_warnings
from ckflow.schema.program import Metric
from tests.helpers.timelines import ar1

SIZE = 100
CASES = np.random.default_rng(0).uniform(0.7, 1.3, SIZE)


def warned(shape, *, runs=6, noise=0.02, correlation=0.0, name="latency_ms", better=None, trials=40, size=SIZE):
    """The share of points that get the warning."""
    random, truth = np.random.default_rng(1), np.array([*map(shape, range(size))])
    found = 0
    for _ in range(trials):
        launches = [(truth * np.exp(ar1(random, size, noise, correlation))).tolist() for _ in range(runs)]
        found += len(within_run_warnings({name: summarise(Metric("", better), launches)}))
    return found / trials


@pytest.mark.parametrize(
    ("shape", "runs"),
    [(lambda at: 10 if at < 60 else 25, 1), (lambda at: 10 + at / 25, 1), (lambda at: 14 - 4 * math.exp(-at / 30), 6)],
)
def test_a_step_or_a_trend_is_found(shape, runs):
    assert warned(shape, runs=runs, noise=0.01, trials=10) == 1


@pytest.mark.parametrize(
    ("size", "at", "to", "runs"), [(100, 60, 70, 1), (100, 94, 25, 1), (15, 9, 25, 3), (5, 3, 25, 6)]
)
def test_a_step_is_found_however_large_or_late_and_in_short_runs(size, at, to, runs):
    assert warned(lambda place: 10 if place < at else to, size=size, runs=runs, trials=10) == 1


def test_runs_that_agree_show_a_trend_under_much_noise():
    assert warned(lambda at: 10 + at / 30, noise=0.1, runs=8) >= 0.9


@pytest.mark.parametrize("runs", [1, 3, 8])
@pytest.mark.parametrize(("noise", "correlation"), [(0.2, 0), (0.05, 0.9)])
@pytest.mark.parametrize("size", [8, SIZE])
def test_noise_is_no_slowdown(noise, correlation, runs, size):
    assert warned(lambda _: 10, noise=noise, correlation=correlation, runs=runs, trials=100, size=size) <= 0.02


@pytest.mark.parametrize(
    ("shape", "given"),
    [
        (lambda at: 10 + 20 * math.exp(-at / 10), {}),
        (lambda at: 100 - 50 * math.exp(-at / 10), {"name": "frames_per_s"}),
        (lambda at: 100 - 50 * math.exp(-at / 10), {"name": "score", "better": "higher"}),
        (lambda at: (10 + at / 10) * CASES[at], {}),
        (lambda at: 10 + at / 10, {"name": "size"}),
    ],
    ids=["warm-up", "of a rate", "of a declared rate", "cases", "no time"],
)
def test_a_warm_up_and_different_work_are_no_slowdown(shape, given):
    assert warned(shape, trials=10, **given) == 0


def test_a_rate_slows_when_it_falls():
    assert warned(lambda at: 100 - at / 4, name="fps", trials=3) == 1
