"""What must always hold of means, tails, exact figures, scores and units."""

import copy
import math
import pickle

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from ckflow.analysis.compare.comparison import Selection, compare
from ckflow.analysis.compare.metric_choice import MetricChoice
from ckflow.analysis.rows import Rows, figure
from ckflow.analysis.stats.ratio import ALPHA
from ckflow.analysis.stats.scores import Score, paired_interval
from ckflow.analysis.stats.summary import TAILS, summarise
from ckflow.hooks import Share
from ckflow.report.text.comparison import cautions, overall_text
from ckflow.report.text.points import column_for
from ckflow.schema.program import Metric
from ckflow.util.errors import InputError
from tests.helpers.gates import gate_error, pass_lines
from tests.helpers.made import STEADY, made_point

few = settings(max_examples=40)
seeds = st.integers(0, 2**32)


def compared(before, after, *metrics):
    return compare(Selection("a", Rows(before)), Selection("b", Rows(after)), MetricChoice(metrics))


def with_figure(runs, choices=None, unit="", better="lower", exact=False):
    return made_point(1, choices, characteristics={"v": summarise(Metric(unit, better, exact=exact), runs)})


def scored(score, cases):
    figures = {
        "top1": summarise(Metric("", "higher", exact=True, out_of="n"), [[score]]),
        "n": summarise(Metric(exact=True), [[cases]]),
    }
    return made_point(1, characteristics=figures)


@few
@given(seeds, st.lists(st.sampled_from([0.3, 0.98, 1, 1.03, 1.5, 4]), min_size=1, max_size=5), st.integers(2, 12))
def test_the_mean_is_no_less_sure_than_its_pairs(seed, factors, runs):
    random = np.random.default_rng(seed)

    def side(scales):
        return [made_point(scale * random.lognormal(0, 0.03, runs), {"n": n}) for n, scale in enumerate(scales)]

    result = compared(side([1] * len(factors)), side(factors))
    (mean,), ratios = result.overall, [one.ratio for one in result.judgements]
    assert mean.ratio.value == pytest.approx(math.prod(ratio.value for ratio in ratios) ** (1 / len(ratios)))
    assert mean.shift.low <= mean.shift.value <= mean.shift.high
    assert mean.ratio.high / mean.ratio.low <= max(ratio.high / ratio.low for ratio in ratios) * (1 + 1e-9)
    verdicts = {one.verdict for one in result.judgements}
    assert verdicts not in ({"worse"}, {"better"}) or verdicts == {mean.verdict}


@few
@given(
    seeds, st.lists(st.tuples(st.sampled_from([1, 5, 20, 100]), st.sampled_from([1, 10, 50])), min_size=1, max_size=14)
)
def test_the_median_and_the_tails_never_decrease(seed, runs):
    random = np.random.default_rng(seed)
    point = with_figure([list(level * random.lognormal(0, 0.05, values)) for values, level in runs])
    found = [figure(point, name) for name in ("v", *(f"v_{tail}" for tail in TAILS))]
    medians = [one.median for one in found if one]
    assert medians == sorted(medians)
    assert [bool(one) for one in found[1:]] == [sum(n for n, _ in runs) >= fewest for _, fewest in TAILS.values()]


def test_slow_runs_with_few_values_count_as_much_in_a_tail():
    point = with_figure([[50 + n / 10 for n in range(20)]] * 8 + [[10.0] * 100] * 4)
    assert figure(point, "v_p99").median == pytest.approx(51.9, abs=0.1)


@few
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=4), st.integers(1, 3))
def test_an_exact_figure_has_no_noise(pairs, runs):
    sides = [
        [with_figure([[pair[side]]] * runs, {"n": n}, exact=True) for n, pair in enumerate(pairs)] for side in (0, 1)
    ]
    result = compared(*sides)
    expected = ["same" if new == old else "worse" if new > old else "better" for old, new in pairs]
    assert [one.verdict for one in result.judgements] == expected
    assert all(mean.shift.low == mean.shift.high for mean in result.overall)
    assert bool(gate_error(result, 50)) == any(new > 1.5 * old for old, new in pairs)
    assert not [line for line in [*pass_lines(result), *cautions(result)] if "missed" in line or "turns" in line]


@few
@given(st.integers(1, 2000), st.floats(0, 1))
def test_a_scores_interval_is_wilsons(cases, share):
    hits = round(share * cases)
    expected = binomtest(hits, cases).proportion_ci(method="wilson")
    assert figure(scored(hits / cases, cases), "top1").ci == pytest.approx(tuple(expected), abs=1e-9)


@few
@given(st.integers(1, 80), st.integers(0, 14), st.integers(0, 14), st.integers(0, 20))
def test_scores_of_the_same_cases_get_mcnemars_verdict(both, gained, lost, neither):
    cases = range(both + gained + lost + neither)
    before = Share([1] * both + [0] * gained + [1] * lost + [0] * neither, cases)
    after = Share([1] * both + [1] * gained + [0] * lost + [0] * neither, cases)
    (one,) = compared([scored(before, len(cases))], [scored(after, len(cases))], "top1").judgements
    if not gained + lost:
        assert one.verdict == "same"
    elif binomtest(gained, gained + lost).pvalue < ALPHA:
        assert one.verdict == ("better" if gained > lost else "worse")
    else:
        assert one.verdict == "no evidence"


def test_the_paired_interval_covers_the_true_change():
    draws = np.random.default_rng(0).multinomial(200, [0.01, 0.04, 0.95], 500)
    intervals = [paired_interval(gained, lost, 200, 0.05) for gained, lost, _ in draws]
    assert np.mean([low <= -0.03 <= high for low, high in intervals]) >= 0.95


@pytest.mark.parametrize(("cases", "verdict", "fails"), [(100, "no evidence", False), (50_000, "worse", True)])
def test_three_points_of_accuracy_need_enough_cases(cases, verdict, fails):
    result = compared([scored(0.79, cases)], [scored(0.76, cases)], "top1")
    assert (result.judgements[0].verdict, bool(gate_error(result, 1))) == (verdict, fails)
    assert "the test is unpaired" in " ".join(cautions(result))


def test_other_cases_are_not_paired():
    before, after = Share([1] * 79 + [0] * 21, range(100)), Share([1] * 70 + [0] * 30, range(100))
    others = Share([1] * 70 + [0] * 30, range(1, 101))
    verdicts = [
        compared([scored(before, 100)], [scored(one, 100)], "top1").judgements[0].verdict for one in (after, others)
    ]
    assert verdicts == ["worse", "no evidence"]


def test_a_share_is_a_float_that_keeps_its_cases_when_copied():
    share = Share([True, False], "ab")
    for other in (copy.deepcopy(share), pickle.loads(pickle.dumps(share))):
        assert (other, vars(other)) == (0.5, vars(share))
    assert Score(share, 2, 1).interval(0.05)[0] > 0


@few
@given(st.permutations([("ns", 1e9), ("us", 1e6), ("ms", 1e3), ("s", 1)]), st.sampled_from([0.2, 1, 5.5]))
def test_a_change_of_unit_changes_no_ratio(units, factor):
    points = []
    for (unit, per_second), seconds in zip(units, (0.0009, 0.0009 * factor), strict=False):
        points.append(with_figure([[seconds * per_second * share] for share in STEADY], unit=unit))
    assert compared(points[:1], points[1:]).judgements[0].ratio.value == pytest.approx(factor)
    old, new = column_for(Rows(points), "v").values
    assert new / old == pytest.approx(factor)


def test_units_that_cannot_be_converted_are_refused_and_shown():
    points = [with_figure([[9]], unit="cycles"), with_figure([[5]], unit="ms")]
    with pytest.raises(InputError, match="cannot be converted"):
        compared(points[:1], points[1:])
    assert column_for(Rows(points), "v").texts == ["9", "5 ms"] and column_for(Rows(points), "v").unit == "cycles"


def test_a_checksum_that_differs_is_said_though_the_gate_passes():
    sides = []
    for checksum in (1, 2):
        point = made_point(1)
        figures = point.characteristics | {"sum": summarise(Metric(exact=True), [[checksum]])}
        sides.append([msgspec.structs.replace(point, characteristics=figures)])
    assert "The exact sum differs in 1 pair" in " ".join(pass_lines(compared(*sides)))


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("threads != 1", [2, None]),
        ("threads not in [1]", [2, None]),
        ("not threads == 1", [2, None]),
        ("threads > 1", [2]),
        ("threads == 1 or ms > 0", [1, 2, None]),
        ("threads * 2 < 3 and ms > 0", [1]),
    ],
)
def test_a_point_that_lacks_a_choice_is_unequal_to_every_value(where, kept):
    rows = Rows([made_point(1, {"threads": 1}), made_point(1, {"threads": 2}), made_point(1)])
    assert [point.choices.get("threads") for point in rows.where(where).points] == kept


def test_a_tail_that_the_release_stored_from_joined_runs_is_worked_out_again():
    point = with_figure([[50.0] * 20] * 8 + [[10.0] * 100] * 4)
    point.characteristics["v_p99"] = summarise(Metric("", "lower"), [[50], [50], [10], [10], [10]])
    assert figure(point, "v_p99").median == 50


def test_the_mean_says_how_many_pairs_it_lacks():
    sides = [[with_figure([[value]] * 2, {"n": n}) for n, value in enumerate(values)] for values in ([0, 4], [50, 2])]
    assert "without 1 pair that can have no ratio: 0.5x" in overall_text(compared(*sides).overall[0])


def test_a_mean_over_images_is_no_share_of_them():
    points = []
    for ssim in (0.9, 0.7):
        figures = {"ssim": summarise(Metric("", "higher", exact=True), [[ssim]])}
        points.append(made_point(1, characteristics=figures | {"images": summarise(Metric(exact=True), [[10]])}))
    assert compared(points[:1], points[1:]).judgements[0].verdict == "worse"
