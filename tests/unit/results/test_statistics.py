"""Seeded simulations of the whole procedure, its stopping rule included."""

import itertools

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import quantile_test, ttest_ind, ttest_rel

from ckflow.analysis.compare.comparison import Selection, compare
from ckflow.analysis.rows import Rows
from ckflow.analysis.stats.ratio import interval_in_turns, trimmed_mean
from ckflow.analysis.stats.summary import summarise
from ckflow.analysis.stats.warnings import busy_warnings, noise_warnings, precision_warnings
from ckflow.measure.samples import CHECKPOINTS, next_batch, reason_to_stop
from ckflow.measure.schedules import balanced_orders
from ckflow.schema.method import Method
from ckflow.schema.program import Metric
from tests.helpers.gates import apply_gate
from tests.helpers.made import made_point, timing

NOISES = {
    "normal": lambda random, size: random.normal(1, 0.02, size),
    "skewed": lambda random, size: 1 + 0.03 * random.lognormal(0, 1, size),
    "two modes": lambda random, size: random.normal(1, 0.01, size) * np.where(random.random(size) < 0.3, 1.6, 1),
    "even modes": lambda random, size: random.normal(1, 0.02, size) * np.where(random.random(size) < 0.45, 3, 1),
}
every_noise = pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)


def measured(noise, random):
    method, samples = Method(max_time=25), []
    while not samples or not reason_to_stop(method, timing(samples), sum(samples)):
        count, _ = next_batch(method, len(samples), sum(samples))
        samples += list(noise(random, count))
    return samples


def compared(before, after, **fields):
    sides = [
        Selection(name, Rows([made_point(samples, {"n": n}, **fields) for n, samples in enumerate(sweep)]))
        for name, sweep in (("a", before), ("b", after))
    ]
    return compare(*sides)


def verdicts(before, after, **fields):
    result = compared(before, after, **fields)
    together = [group for group in result.overall if group.pairs > 1]
    return {one.verdict for one in [*result.judgements, *together]}


def fails_gate(before, after, **fields):
    gate = apply_gate(compared(before, after, **fields), 5)
    return bool(gate.breaches or gate.overall_breaches)


def wandering(random, correlation, deviation):
    """200 runs of AR(1) noise around a median of 1."""
    steps = random.normal(0, deviation * np.sqrt(1 - correlation**2), 200)
    steps[0] = random.normal(0, deviation)
    return np.exp(lfilter([1], [1, -correlation], steps))


def until_precise(runs):
    figures = (timing(runs[:count]) for count in CHECKPOINTS)
    return next(figure for figure in figures if reason_to_stop(Method(), figure, 0))


IN_TURN = {"interleave": True, "turn": "t"}


@every_noise
def test_intervals_cover_the_true_median(noise):
    random = np.random.default_rng(0)
    truth = np.median(noise(random, 1_000_000))
    intervals = [timing(measured(noise, random)).ci for _ in range(2000)]
    assert np.mean([low <= truth <= high for low, high in intervals]) >= 0.93


@pytest.mark.parametrize("size", [6, 9, 30, 200])
def test_intervals_are_those_of_scipy_unless_the_runs_wander(size):
    ordered = np.sort(np.random.default_rng(size).lognormal(0, 0.05, size))
    low, high = quantile_test(ordered).confidence_interval(0.95)
    zigzag = np.column_stack([ordered, ordered[::-1]]).ravel()[:size]
    assert timing(zigzag).ci == (low, high)
    assert timing(ordered).ci[0] < low and timing(ordered).ci[1] > high


@pytest.mark.parametrize("correlation", [0.5, 0.9])
@pytest.mark.parametrize("deviation", [0.003, 0.01, 0.03])
@pytest.mark.parametrize("repetitions", [None, 20])
def test_wandering_noise_is_covered_or_named(correlation, deviation, repetitions):
    random, held = np.random.default_rng(6), []
    for _ in range(400):
        runs = wandering(random, correlation, deviation)
        figure = timing(runs[:repetitions]) if repetitions else until_precise(runs)
        held.append(figure.ci[0] <= 1 <= figure.ci[1] or bool(noise_warnings(figure)))
    assert np.mean(held) >= 0.9


def test_quiet_independent_noise_needs_few_runs():
    random = np.random.default_rng(7)
    assert np.mean([len(until_precise(wandering(random, 0, 0.005)).samples) for _ in range(200)]) < 15


@pytest.mark.parametrize("trim", [0, 0.2])
def test_the_t_tests_are_those_of_scipy(trim):
    random = np.random.default_rng(8)
    one, other = random.normal(0, 1, 11), random.normal(1, 3, 17)
    expected = ttest_ind(one, other, equal_var=False, trim=trim).confidence_interval(0.99)
    assert trimmed_mean(one, trim).minus(trimmed_mean(other, trim)).interval(0.01) == pytest.approx(expected)
    assert interval_in_turns(one, other, 0.01, 0) == pytest.approx(ttest_rel(one, other[:11]).confidence_interval(0.99))


@pytest.mark.parametrize("method", [{}, IN_TURN], ids=["apart", "in turn"])
@pytest.mark.parametrize("runs", [7, 20])
@pytest.mark.parametrize(("heating", "deviation"), [(0.1, 0), (0.03, 0.01), (0.06, 0.03), (-0.2, 0.03)])
def test_steady_drift_is_rarely_taken_for_a_change(method, runs, heating, deviation):
    random, alarms = np.random.default_rng(9), []
    rounds = itertools.islice(balanced_orders(2), runs)
    sides = np.ravel([*rounds]) if method else np.repeat([0, 1], runs)
    for _ in range(300 if deviation else 1):
        times = 1 + heating * np.arange(2 * runs) / runs + random.normal(0, deviation, 2 * runs)
        alarms.append(verdicts([times[sides == 0]], [times[sides == 1]], method=method) != {"no evidence"})
    assert np.mean(alarms) <= 0.05


@pytest.mark.parametrize("size", [2, 3, 7])
def test_interleaving_gives_each_the_same_mean_place(size):
    places = np.argsort([*itertools.islice(balanced_orders(size), 10)])
    assert (places.mean(axis=0) == (size - 1) / 2).all()


@pytest.mark.parametrize("method", [{}, IN_TURN], ids=["apart", "in turn"])
@pytest.mark.parametrize("runs", [6, pytest.param(10, marks=pytest.mark.system)])
@pytest.mark.slow
def test_the_gate_finds_one_slowdown_among_30_pairs_and_passes_without_it(method, runs):
    random, unchanged, slowed = np.random.default_rng(10), [], []
    for _ in range(40):
        before, after = random.lognormal(0, 0.03, (2, 30, runs))
        unchanged.append(fails_gate(before, after, method=method))
        after[0] *= 1.15
        slowed.append(fails_gate(before, after, method=method))
    assert np.mean(unchanged) <= 0.05 and np.mean(slowed) >= 0.9


@pytest.mark.parametrize("runs", [2, 3, 5, 6, 8, 20])
@pytest.mark.parametrize("pairs", [1, 10])
def test_more_runs_do_not_blind_the_gate(runs, pairs):
    random = np.random.default_rng(11)
    for _ in range(30):
        before, after = random.lognormal(0, 0.08, (2, pairs, runs))
        after[0] *= 1.5
        assert fails_gate(before, after)


def test_a_stray_run_does_not_blind_the_gate():
    assert fails_gate([[1, 1.01, 3, 0.99, 1.02, 1]], [[1.2, 1.21, 1.19, 1.2, 1.22, 1.2]])


def test_pairs_too_noisy_to_judge_singly_are_judged_together():
    before, after = np.random.default_rng(12).lognormal(0, 0.1, (2, 60, 6))
    result = compared(before, 1.1 * after)
    assert [group.verdict for group in result.overall] == ["worse"] and apply_gate(result, 5).overall_breaches
    assert not fails_gate(before, after)


def test_a_far_too_wide_interval_gets_a_note_with_the_flag_that_narrows_it():
    wide = timing([1, 1.48, 0.9, 1.1, 0.95, 1])
    assert precision_warnings(wide, Method(max_time=1), "time limit") == [
        "imprecise: ±48% after 6 runs, far from ±2%. Raise --max-time from 1."
    ]
    assert "Raise --repetitions to 24" in precision_warnings(wide, Method(repetitions=6), "repetitions")[0]
    assert not precision_warnings(wide, Method(precision=20), "time limit")


def test_launches_in_one_process_count_as_one_sample():
    random = np.random.default_rng(1)
    processes = (random.normal(1, 0.1, (8, 1)) + random.normal(0, 0.001, (8, 30)) for _ in range(500))
    intervals = [summarise(Metric(), runs.tolist()).ci for runs in processes]
    assert np.mean([low <= 1 <= high for low, high in intervals]) >= 0.93


@every_noise
@pytest.mark.parametrize("method", [{}, {"interleave": True, "turn": "t"}], ids=["apart", "in turn"])
@pytest.mark.parametrize(("pairs", "trials"), [(1, 600), pytest.param(6, 400, marks=pytest.mark.system)])
@pytest.mark.slow
def test_a_thing_is_rarely_judged_unlike_itself(noise, method, pairs, trials):
    random = np.random.default_rng(2)
    sweeps = ([[measured(noise, random) for _ in range(pairs)] for _ in "ab"] for _ in range(trials))
    assert np.mean([verdicts(*both, method=method) != {"no evidence"} for both in sweeps]) <= 0.05


@pytest.mark.parametrize("name", ["normal", "skewed"])
def test_a_slowdown_of_a_tenth_is_caught(name):
    random = np.random.default_rng(3)
    both = [[np.array(measured(NOISES[name], random)) for _ in "ab"] for _ in range(100)]
    assert np.mean([verdicts([before], [1.1 * after]) == {"worse"} for before, after in both]) >= 0.8


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        (np.ones(20), []),
        (np.r_[1.6, np.ones(19)], ["slow start"]),
        (np.linspace(1, 1.3, 20), ["drift"]),
        (np.tile([1, 1.4, 1, 1], 5), ["two modes"]),
        (np.tile([1, 3], 10), ["scattered", "two modes"]),
    ],
)
def test_symptoms_are_named_in_either_direction(change, kinds):
    samples = change * np.random.default_rng(4).normal(1, 0.01, 20)
    for figure in (timing(samples), timing(1 / samples, "higher")):
        assert [warning.partition(":")[0] for warning in noise_warnings(figure)] == kinds


@pytest.mark.parametrize("size", [6, 13, 50])
def test_plain_noise_rarely_has_symptoms(size):
    random = np.random.default_rng(5)
    assert np.mean([bool(noise_warnings(timing(random.normal(1, 0.05, size)))) for _ in range(400)]) < 0.05


def test_a_machine_is_busy_when_others_take_a_share_of_it():
    assert busy_warnings(2, 2, cpus=2) and not busy_warnings(2, 2, cpus=64) and not busy_warnings(0.02, 0.02, cpus=2)
