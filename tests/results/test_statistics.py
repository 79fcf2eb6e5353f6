"""Seeded simulations of the whole procedure, its stopping rule included."""

import numpy as np
import pytest
from scipy.stats import quantile_test

from ckflow.analysis.comparison import Side, compare
from ckflow.analysis.rows import Rows
from ckflow.analysis.summary import summarise
from ckflow.analysis.symptoms import busy_symptoms, symptoms
from ckflow.measure.stopping import next_batch, reason_to_stop
from ckflow.model.method import Method
from ckflow.model.program import Metric
from tests.results.made import made_point, timing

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


def verdicts(before, after, **fields):
    sides = [
        Side(name, Rows([made_point(samples, {"n": n}, **fields) for n, samples in enumerate(sweep)]))
        for name, sweep in (("a", before), ("b", after))
    ]
    return {one.verdict for one in compare(*sides).judgements}


@every_noise
def test_intervals_cover_the_true_median(noise):
    random = np.random.default_rng(0)
    truth = np.median(noise(random, 1_000_000))
    intervals = [timing(measured(noise, random)).ci for _ in range(2000)]
    assert np.mean([low <= truth <= high for low, high in intervals]) >= 0.93


@pytest.mark.parametrize("size", [6, 9, 30, 200])
def test_intervals_are_those_of_scipy(size):
    samples = np.random.default_rng(size).lognormal(size=size)
    assert timing(samples).ci == tuple(quantile_test(samples).confidence_interval(0.95))


def test_launches_in_one_process_count_as_one_sample():
    random = np.random.default_rng(1)
    processes = (random.normal(1, 0.1, (8, 1)) + random.normal(0, 0.001, (8, 30)) for _ in range(500))
    intervals = [summarise(Metric(), runs.tolist()).ci for runs in processes]
    assert np.mean([low <= 1 <= high for low, high in intervals]) >= 0.93


@every_noise
@pytest.mark.parametrize("method", [{}, {"interleave": True, "turn": "t"}], ids=["apart", "in turn"])
@pytest.mark.parametrize(("pairs", "trials"), [(1, 600), (6, 200)])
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
        assert [warning.partition(":")[0] for warning in symptoms(figure)] == kinds


@pytest.mark.parametrize("size", [6, 13, 50])
def test_plain_noise_rarely_has_symptoms(size):
    random = np.random.default_rng(5)
    assert np.mean([bool(symptoms(timing(random.normal(1, 0.05, size)))) for _ in range(400)]) < 0.05


def test_a_machine_is_busy_when_others_take_a_share_of_it():
    assert busy_symptoms(2, 2, cpus=2) and not busy_symptoms(2, 2, cpus=64) and not busy_symptoms(0.02, 0.02, cpus=2)
