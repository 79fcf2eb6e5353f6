"""The jackknife of a score that is no share, against SciPy's tests and a simulation."""

import pickle

import numpy as np
import pytest
from scipy import stats

from ckflow.analysis.stats.scores import change_interval, score_interval
from ckflow.analysis.stats.summary import summarise
from ckflow.hooks import Estimate
from ckflow.schema.point import FORMAT, Point
from ckflow.schema.program import Metric


def scored(values, first_case=0, mean=Estimate.mean):
    estimate = pickle.loads(pickle.dumps(mean(values, range(first_case, first_case + len(values)))))
    figures = {
        "error": summarise(Metric(better="lower", exact=True, out_of="n"), [[estimate]]),
        "n": summarise(Metric(exact=True), [[len(values)]]),
    }
    fields = {"uid": "0" * 16, "identity": "", "created": "", "program": "p", "target": "t", "status": "ok"}
    return Point(format=FORMAT, characteristics=figures, choices={}, features={}, deps={}, **fields)


@pytest.mark.parametrize("cases", [2, 7, 20])
def test_the_mean_of_few_cases_has_students_interval_and_the_paired_test(cases):
    random = np.random.default_rng(cases)
    before = random.normal(30, 5, cases)
    after = before + random.normal(1, 0.1, cases)
    assert score_interval(scored(before), "error") == pytest.approx(stats.ttest_1samp(before, 0).confidence_interval())
    paired = change_interval(scored(after), scored(before), "error", 0.05)
    assert paired == pytest.approx(stats.ttest_rel(after, before).confidence_interval())
    apart = change_interval(scored(after, first_case=1), scored(before), "error", 0.05)
    assert apart[0] < paired[0] < paired[1] < apart[1]


def test_the_interval_of_grouped_cases_covers_the_true_mean():
    random = np.random.default_rng(1)
    intervals = [score_interval(scored(random.exponential(2, 137)), "error") for _ in range(400)]
    assert 0.92 <= np.mean([low <= 2 <= high for low, high in intervals]) <= 0.98


def test_one_case_has_no_interval_and_is_not_taken_for_a_share():
    assert score_interval(scored([0.5]), "error") is None


@pytest.mark.parametrize("cases", [2, 7, 20])
def test_a_geometric_mean_has_the_interval_and_the_paired_test_of_its_logarithms(cases):
    random = np.random.default_rng(cases)
    before = random.exponential(3, cases)
    after = before + random.normal(0.1, 0.1, cases)
    old, new = (scored(logarithms, mean=Estimate.geometric_mean) for logarithms in (before, after))
    assert score_interval(old, "error") == pytest.approx(np.exp(stats.ttest_1samp(before, 0).confidence_interval()))
    changes = np.expm1(stats.ttest_rel(after, before).confidence_interval()) * np.exp(before.mean())
    assert change_interval(new, old, "error", 0.05) == pytest.approx(changes)
