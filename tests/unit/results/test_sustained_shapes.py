"""Each statement of a verdict, and the gate, against planted shapes."""

import math
import re
from dataclasses import dataclass, field

import numpy as np
import pytest
from msgspec.structs import replace

from ckflow.analysis.compare.comparison import Selection, compare
from ckflow.analysis.compare.metric_choice import MetricChoice
from ckflow.analysis.ranking import Objective
from ckflow.analysis.rows import Rows
from ckflow.analysis.sustained.findings import with_timeline
from ckflow.analysis.sustained.segments import cut, line_through
from ckflow.schema.timeline import Timeline, TimelineBuilder
from ckflow.tuning.results import decide
from ckflow.util.errors import InputError
from tests.helpers.gates import gate_error, pass_lines
from tests.helpers.timelines import METRICS, MOMENT_S, ar1, flat, judged, simulated, step

SHAPES = 300
NUMBER = r"([\d.]+)"


def planted(*corners, seconds=15, **fields):
    """A point whose latency goes straight from each (time, ms) to the next."""
    timeline = simulated(lambda time: np.interp(time, *zip(*corners, strict=True)), seconds=seconds, noise=0.005)
    return judged(timeline, **fields)


def sustained(point):
    return point.characteristics["latency_ms_sustained"]


def compared(before, after):
    return compare(*(Selection("", Rows(points), is_point=len(points) == 1) for points in (before, after)))


def gate(before, after):
    return gate_error(compared(before, after), 5)


def test_a_ramp_is_no_noise_and_fails_the_gate():
    ramp = planted((0, 12), (15, 14))
    assert sustained(ramp).ci == pytest.approx((13.75, 13.75), rel=0.015)
    assert "B fails" in gate([planted((0, 12))], [ramp]).message


def test_a_ramp_that_is_on_its_way_past_the_limit_does_not_pass():
    ramp = planted((0, 11.2), (15, 12.6))
    assert "cannot tell" in gate([planted((0, 12))], [ramp]).message
    slower = planted((0, 14))
    assert gate([slower], [ramp]) is None
    assert "in doubt what lasts in 1 pair" in " ".join(pass_lines(compared([slower], [ramp])))
    assert "in doubt" not in " ".join(pass_lines(compared([slower], [planted((0, 12))])))


def test_a_late_step_has_settled_unless_it_is_too_late_to_tell():
    point = planted((12, 10), (12, 13))
    assert "It had settled" in point.timeline.verdict and not point.warnings
    point = judged(simulated(step(55, 13), noise=0.01))
    assert "last changed 5 s before the end" in point.timeline.verdict
    assert point.timeline.settled is False and point.warnings[0].startswith("not settled")


def test_a_spell_is_named_beside_a_slowdown():
    verdict = planted((3, 10), (3, 20), (6, 20), (6, 12)).timeline.verdict
    assert verdict.startswith("Slowed after 3 s")
    assert re.search(r"It was (20|19\.9)[\d.]* ms for 3 s, from 3 s", verdict)


def test_a_good_spell_is_no_warm_up():
    point = planted((4, 10), (4, 8), (5.6, 8), (5.6, 10))
    assert point.timeline.verdict.startswith("No lasting slowdown") and not point.warnings
    assert "better for a while" in point.timeline.verdict


def test_a_good_spell_after_a_warm_up_is_no_second_one():
    corners = (3, 16), (3, 10), (9, 10), (9, 8), (11, 8), (11, 10), (18, 10), (18, 13)
    verdict = planted(*corners, seconds=24).timeline.verdict
    assert verdict.startswith("Slowed after 18 s")
    assert re.search(r"better for a while: (8|7\.9)[\d.]* ms for 2 s, from 9 s", verdict)


def test_spells_that_fill_the_later_half_are_not_called_harmless():
    ms = np.repeat([10, 18.6, 11.2, 18.6, 11.2, 18.6], [55, 13, 6, 8, 6, 12])
    point = judged(simulated(lambda time: ms[int(time / MOMENT_S)], seconds=25, noise=0.003))
    assert not point.timeline.verdict.startswith("No lasting slowdown") and " held " not in point.timeline.verdict
    assert gate([planted((0, 10), seconds=25)], [point])


def by_pieces(latency, seconds, seed):
    """A program that reports every 0.1 s, or after each piece of work if that is longer."""
    random, builder, now_s = np.random.default_rng(seed), TimelineBuilder(), 0
    while now_s < seconds:
        ms = latency(now_s) * math.exp(random.normal(0, 0.01))
        pieces = max(1, round(100 / ms))
        now_s += pieces * ms / 1000
        builder.add(now_s, pieces, {"latency_ms": ms})
    return judged(builder.timeline())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("latency", "steady_ms"),
    [
        (lambda time: 20 if time % 2 < (time - 2) / 10 else 10, 14.5),
        (lambda time: (10 + time / 5) * (1.5 if time % 2 > 1 else 1), 15),
        (lambda time: (10 if time < 16 else 12) * (1.5 if time % 2 > 1 else 1), 13),
        (lambda time: (10 if time % 2 < 1 else 15) * (1 + time / 50), 15.5),
        (lambda time: 10 if time < 4 or time % 2 > (time - 4) / 9 else 16, 13),
    ],
    ids=["a growing share", "a ramp", "a late step", "a slight ramp", "spells that nearly join"],
)
def test_cycles_that_get_worse_have_not_settled(latency, steady_ms, seed):
    point = by_pieces(latency, 20, seed)
    assert not point.timeline.settled and point.timeline.drifts["latency_ms"] > 0.05
    assert re.search("last cycles were worse|to tell whether it settled", point.timeline.verdict)
    assert gate([replace(planted((0, steady_ms)), method=point.method)], [point])
    for ms, extreme in re.findall(rf"{NUMBER} ms \(reaching {NUMBER} ms\)", point.timeline.verdict):
        assert float(extreme) > float(ms)


@pytest.mark.parametrize("seed", range(8))
def test_cycles_whose_slow_phase_gets_worse_are_never_called_settled(seed):
    point = by_pieces(lambda time: 10 if time < 3 or (time - 3) % 2 < 1 else 12 + 0.6 * time, 20, seed)
    assert not point.timeline.settled and "had settled by" not in point.timeline.verdict


@pytest.mark.parametrize(
    ("latency", "first_s"),
    [
        (lambda time: 1000 if time > 6 and time % 3 < 0.5 else 10, 6),
        (lambda time: 500 if time > 4 and time % 2 < 0.3 else 10, 4),
        (lambda time: 4000 if time > 12.5 else 300 if 4 < time < 4.2 else 10, 4),
    ],
    ids=["each 3 s", "each 2 s", "at the end"],
)
def test_stalls_are_not_called_harmless(latency, first_s):
    point = by_pieces(latency, 16, 0)
    assert not point.timeline.verdict.startswith("No lasting slowdown")
    assert point.timeline.slowed or point.warnings[0].startswith("stalls")
    assert point.characteristics["slows_after_s"].median == pytest.approx(first_s, abs=0.4)


def test_a_second_metric_that_is_still_getting_worse_does_not_pass():
    def point(token_ms):
        timeline = simulated(flat, seconds=20, noise=0.005)
        timeline.figures["token_ms"] = simulated(token_ms, seconds=20, noise=0.005).figures["latency_ms"]
        metrics = dict.fromkeys(["latency_ms", "token_ms"], METRICS["latency_ms"])
        bare = replace(planted((0, 10), seconds=20), characteristics={}, timeline=None)
        return with_timeline(replace(bare, method=replace(bare.method, main=[*metrics])), timeline, metrics)

    ramp = point(lambda time: 6 + 0.24 * time)
    assert ramp.warnings[0].startswith("not settled: token_ms got")
    sides = (Selection("", Rows([one]), is_point=True) for one in (point(flat), ramp))
    assert "cannot tell" in gate_error(compare(*sides, MetricChoice(["token_ms_sustained"])), 5).message


def test_a_slope_that_turned_back_is_not_still_getting_worse():
    rates = [855, 857, 859, 836, 743, 643, 699, 546, 547, 593, 579, 516, 727, 948]
    timeline = Timeline(elapsed_s=[*range(1, 15)], counts=[1] * 14, figures={"images_per_s": rates})
    point = judged(replace(timeline, rates=["images_per_s"]), "images_per_s")
    assert "still getting worse" not in point.timeline.verdict and point.timeline.in_doubt


def test_the_most_marked_spell_is_the_worst():
    ms = np.repeat([16, 10, 12, 10, 15, 10], [8, 16, 6, 10, 6, 34])
    verdict = judged(simulated(lambda time: ms[int(time / MOMENT_S)], seconds=20)).timeline.verdict
    assert "The most marked was 15 ms" in verdict


@pytest.mark.parametrize("seed", range(12))
def test_a_brief_recovery_does_not_move_the_time_of_a_slowdown(seed):
    point = by_pieces(lambda time: 10 if time < 3 or 12 < time < 13.2 else 13, 16, seed)
    assert point.characteristics["slows_after_s"].median == pytest.approx(3, abs=0.3)


def test_tune_says_that_its_winner_had_not_settled():
    points = [planted((0, 12), seconds=8), planted((0, 6), (8, 10.8), seconds=8)]
    result = decide(points, [Objective("latency_ms_sustained", 1)], has_default=True)
    (note,) = result.notes
    assert result.winner.uid[:8] in note and "still getting worse" in note


def test_a_spell_that_ends_at_another_level_is_not_in_the_sustained_figure():
    point = planted((4, 10), (4, 20), (10, 20), (10, 13), seconds=16)
    assert sustained(point).ci == pytest.approx((13, 13), rel=0.01)


def test_a_spell_in_the_sustained_figure_is_a_warning_beside_a_slowdown():
    point = planted((2, 10), (2, 13), (9, 13), (9, 26), (11, 26), (11, 13), seconds=16)
    assert sustained(point).median > 14 and point.warnings[0].startswith("slow spell")


@pytest.mark.parametrize("seed", range(6))
def test_spells_that_deepen_are_no_noise(seed):
    point = by_pieces(lambda time: 10 + (time % 2 > 1) * time / 2, 16, seed)
    assert point.timeline.slowed and not point.timeline.settled
    assert point.characteristics["slows_after_s"].median <= 5.2


def test_a_brief_recovery_at_the_end_is_not_what_lasts():
    point = planted((1, 10), (1, 20), (15, 20), (15, 11), seconds=16)
    assert sustained(point).median == pytest.approx(4 / (3 / 20 + 1 / 11), rel=0.02)
    assert gate([planted((0, 11), seconds=16)], [point])


def test_a_slow_start_is_no_spell():
    point = planted((0.25, 68), (0.25, 95), (3, 95), (3, 31), seconds=8)
    assert point.timeline.verdict.startswith("Sped up") and not point.warnings
    assert point.characteristics["slows_after_s"].median == 8


def test_a_small_late_ramp_has_not_settled():
    assert "still getting worse" in planted((9, 10), (15, 10.4)).timeline.verdict


def test_a_sure_loss_fails_the_gate_beside_a_pair_of_unlike_durations():
    before = [planted((0, 10), choices={"size": size}) for size in (1, 2)]
    unlike = planted((0, 30), seconds=10, choices={"size": 2})
    error = gate(before, [planted((0, 13), choices={"size": 1}), unlike])
    assert not isinstance(error, InputError) and "in 1 pair" in error.message
    assert "cannot tell: A ran for 15" in error.fix
    assert isinstance(gate(before, [planted((0, 10), choices={"size": 1}), unlike]), InputError)


def test_the_cut_gives_back_levels_and_slopes():
    truth = np.concatenate([np.zeros(30), np.linspace(0.2, 0.5, 50), np.full(40, 0.1)])
    segments = cut(truth + ar1(np.random.default_rng(0), 120, 0.005, 0.5), 0.0035)
    assert [(one.moments.start, bool(one.change)) for one in segments] == [(0, False), (30, True), (80, False)]
    assert line_through(segments) == pytest.approx(truth, abs=0.005)


@dataclass
class Shape:
    """The true latency of each moment."""

    truth: list = field(default_factory=list)

    def hold(self, ms, moments):
        self.truth += [ms] * moments

    def at(self, from_s, to_s):
        return np.array(self.truth[max(int(from_s / MOMENT_S), 0) : math.ceil(to_s / MOMENT_S)])


def random_shape(random):
    """A level, and then up to three steps, ramps or sets of spells. It ends on a level or a ramp."""
    shape, level, scale = Shape(), 10.0, int(random.choice([1, 3]))
    shape.hold(level, scale * int(random.integers(12, 24)))
    kinds = random.choice(["step", "ramp", "slow", "good"], random.integers(4))
    for number, kind in enumerate(kinds, 1):
        factor = random.uniform(1.2, 2)
        if kind in ("slow", "good"):
            for _ in range(random.integers(1, 3)):
                shape.hold(level * factor if kind == "slow" else level / factor, scale * int(random.integers(5, 9)))
                shape.hold(level, scale * int(random.integers(8, 14)))
            continue
        to = level * factor ** random.choice([-1, 1, 1])
        if kind == "ramp":
            shape.truth += np.linspace(level, to, scale * int(random.integers(12, 40))).tolist()
        level = to
        if kind == "step" or number < len(kinds) or random.random() < 0.5:
            shape.hold(level, scale * int(random.integers(8, 30)))
    return shape


def with_noise(shape, random):
    size, deviation = len(shape.truth), random.choice([0.001, 0.005, 0.01])
    kind = random.choice(["white", "wander", "tails", "strays"])
    noise = ar1(random, size, deviation, 0.7 if kind == "wander" else 0)
    if kind == "tails":
        noise = deviation * random.standard_t(5, size) / 1.3
    if kind == "strays":
        noise[random.choice(np.arange(4, size - 4, 3), 1 + size // 100, replace=False)] += 0.15
    values = iter(shape.truth * np.exp(noise))
    return judged(simulated(lambda _: next(values), seconds=size * MOMENT_S))


def is_near(ms, truth, share=0.05):
    return bool(np.any(abs(np.log(ms / np.asarray(truth))) < share))


def false_statements(shape, point):
    verdict, truth = point.timeline.verdict, np.array(shape.truth)
    whole_s, last = len(truth) * MOMENT_S, truth[-1]
    comes_and_goes = "swings" in verdict or ("spells repeat" in verdict and np.ptp(truth[len(truth) // 2 :]) > 1)
    if found := re.search(rf"went from {NUMBER} ms(?: at {NUMBER} s)? to {NUMBER} ms", verdict):
        before, at_s, end = (float(text or 0) for text in found.groups())
        if not is_near(before, shape.at(at_s - 0.5, at_s + 1 + whole_s / 12 * bool(at_s))):
            yield "the level before"
        if not comes_and_goes and not is_near(end, last):
            yield "the level at the end"
        if point.timeline.slowed and not comes_and_goes:
            after_s = point.characteristics["slows_after_s"].median
            if shape.at(after_s - 2, after_s + 0.25).min() > 1.08 * before:
                yield "it slowed sooner"
            if shape.at(after_s, after_s + 1).max() < 1.02 * before:
                yield "it slowed later"
        if point.timeline.slowed and at_s:
            held = np.flatnonzero(truth < 1.1 * before)
            if len(held) < 0.6 * np.argmax(truth != truth[0]) and np.ptp(np.diff(held)) == 0:
                yield "a good spell is taken for a warm-up"
    elif last > 1.1 * truth[0] and not comes_and_goes:
        yield "no slowdown"
    for found in re.finditer(rf"{NUMBER} ms(?: \(reaching {NUMBER} ms\))? for {NUMBER} s, from {NUMBER} s", verdict):
        ms, extreme, length_s, from_s = (float(text or found[1]) for text in found.groups())
        during = shape.at(from_s, from_s + length_s)
        if not is_near(extreme, during) or not during.min() / 1.05 < ms < 1.05 * during.max():
            yield "the level of a spell"
        if np.ptp(shape.at(from_s - 3, from_s + length_s + 3)) == 0:
            yield "a spell"
    is_flat_at_end = np.ptp(truth[-len(truth) // 5 :]) == 0 and not comes_and_goes
    if is_flat_at_end and not point.warnings and not is_near(sustained(point).median, last, 0.06):
        yield "the sustained figure"
    way = np.sign(last - truth[-2])
    if ("still getting worse" in verdict and way <= 0) or ("still getting better" in verdict and way >= 0):
        yield "still changing"
    if way and point.timeline.settled and not comes_and_goes:
        yield "settled"
    if np.ptp(truth[-len(truth) // 5 :]) == 0 and point.timeline.settled is False:
        yield "not settled"


def unmentioned(shape, point):
    """The best and the worst level must each be near a figure in the verdict."""
    named = [float(text) for text in re.findall(rf"{NUMBER} ms", point.timeline.verdict)]
    named += [
        float(text) for pair in re.findall(rf"between {NUMBER} and {NUMBER},", point.timeline.verdict) for text in pair
    ]
    return [ms for ms in (min(shape.truth), max(shape.truth)) if not is_near(ms, named, 0.1)]


@pytest.fixture(scope="module")
def cases():
    random = np.random.default_rng(7)
    shapes = [random_shape(random) for _ in range(SHAPES)]
    return [(shape, with_noise(shape, random)) for shape in shapes]


def test_no_statement_is_false(cases):
    for number, (shape, point) in enumerate(cases):
        assert not list(false_statements(shape, point)), (number, point.timeline.verdict)


def test_no_large_change_goes_unmentioned(cases):
    for number, (shape, point) in enumerate(cases):
        assert not unmentioned(shape, point), (number, point.timeline.verdict)


def passes_a_loss(shape, point):
    """Whether the gate passes it against a steady point that is 8% better than where it ends."""
    steady = judged(simulated(lambda _: shape.truth[-1] / 1.08, seconds=5, noise=0.003))
    is_mixed = "swings" in point.timeline.verdict and sustained(point).median < shape.truth[-1]
    return not is_mixed and gate([replace(steady, method=point.method)], [point]) is None


def test_the_gate_passes_no_lasting_loss(cases):
    for number, (shape, point) in enumerate(cases):
        assert not passes_a_loss(shape, point), (number, point.timeline.verdict)


def test_the_gate_passes_what_has_not_changed():
    random = np.random.default_rng(8)
    points = [judged(simulated(flat, seconds=15, noise=0.01, correlation=0.5, random=random)) for _ in range(60)]
    assert not any(gate([one], [other]) for one, other in zip(points[::2], points[1::2], strict=True))
