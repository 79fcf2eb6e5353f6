"""What is found in a timeline, against simulated truth."""

import itertools

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from ckflow.analysis.compare.comparison import Judgement, Selection, compare
from ckflow.analysis.ranking import Objective
from ckflow.analysis.rows import Rows
from ckflow.analysis.stats.ratio import shift_between
from ckflow.analysis.stats.summary import summarise
from ckflow.analysis.sustained.findings import with_timeline
from ckflow.report.text.comparison import overall_text
from ckflow.schema.point import INTERRUPTED
from ckflow.schema.point_parts import MethodUsed
from ckflow.schema.program import Metric
from ckflow.schema.timeline import MOST_MOMENTS, Timeline, TimelineBuilder
from ckflow.store.points import decode_point, encode_point
from ckflow.util.errors import InputError
from tests.helpers.gates import gate_error, pass_lines
from tests.helpers.made import made_point, timing
from tests.helpers.timelines import METRICS, approach, flat, hot_board, judged, sawtooth, simulated, square, step

TRIALS = 100
FIGURES = ("latency_ms_start", "latency_ms_sustained", "slows_after_s")


def trials(latency, noise, correlation, count=TRIALS):
    random = np.random.default_rng(1)
    return [judged(simulated(latency, noise=noise, correlation=correlation, random=random)) for _ in range(count)]


def share(points, test):
    return sum(map(bool, map(test, points))) / len(points)


def covered(points, name, truth):
    return share(points, lambda point: (ci := point.characteristics[name].ci) and ci[0] <= truth <= ci[1])


def called_different(points, name):
    shifts = [shift_between(one, other, name) for one, other in itertools.pairwise(points)]
    return share(shifts, lambda shift: shift.exceeds(0) or shift.times(-1).exceeds(0))


def kinds(point):
    return [warning.partition(":")[0] for warning in point.warnings]


@pytest.mark.parametrize(("noise", "correlation"), [(0.05, 0), (0.03, 0.9), (0.1, 0.9)])
def test_noise_alone_is_no_slowdown_and_no_difference(noise, correlation):
    points = trials(flat, noise, correlation, 2 * TRIALS)
    assert share(points, lambda point: point.timeline.slowed) <= 0.03
    assert share(points, lambda point: not point.timeline.settled) <= 0.1
    assert covered(points, "latency_ms_start", 10) >= 0.9
    assert covered(points, "latency_ms_sustained", 10) >= 0.9
    for name in FIGURES:
        assert called_different(points, name) <= 0.05
    # A command's plain metric has a sample for each eighth of the duration.
    parts = [np.array_split(point.timeline.figures["latency_ms"], 8) for point in points]
    assert called_different([made_point(np.mean(own, axis=1)) for own in parts], "ms") <= 0.05


@pytest.mark.parametrize(
    "latency",
    [step(20, 12), step(38), approach(2, 12), approach(10), square(10, 4), square(2, 4), sawtooth(5)],
    ids=["step", "late step", "quick approach", "slow approach", "square", "early square", "sawtooth"],
)
def test_a_slowdown_is_found_with_its_time_and_its_figure(latency):
    points = trials(latency, 0.01, 0.5, TRIALS // 2)
    onset_s = next(time for time in np.arange(0, 60, 0.01) if latency(time) > 1.05 * latency(0.25))
    pieces_each_ms = np.mean([1 / latency(time) for time in np.arange(40, 60, 0.01) + 0.005])
    assert share(points, lambda point: point.timeline.slowed) == 1
    assert share(points, lambda point: point.timeline.settled) >= 0.9
    assert covered(points, "slows_after_s", onset_s) >= 0.85
    assert covered(points, "latency_ms_sustained", 1 / pieces_each_ms) >= 0.9
    assert called_different(points, "slows_after_s") <= 0.05


@pytest.mark.parametrize("latency", [step(20, 12), approach(2, 12)])
def test_a_slowdown_that_noise_hides_gets_a_warning_and_no_sure_lead(latency):
    points = trials(latency, 0.03, 0.8, TRIALS // 2)
    assert share(points, lambda point: point.timeline.slowed or "unsteady" in kinds(point)) == 1
    assert share(points, lambda point: point.characteristics["slows_after_s"].median < 60) >= 0.9
    assert called_different(points, "slows_after_s") <= 0.05


@pytest.mark.parametrize("latency", [approach(60, 15), lambda seconds: 10 + seconds / 50])
def test_one_that_is_still_getting_worse_says_so(latency):
    points = trials(latency, 0.01, 0, 10)
    assert all(point.timeline.settled is False and kinds(point) == ["not settled"] for point in points)
    assert "still getting worse" in points[0].timeline.verdict
    assert "too good" in points[0].warnings[0]


def test_throttling_that_comes_and_goes_at_random_is_a_slowdown():
    random = np.random.default_rng(3)
    points = []
    for _ in range(TRIALS // 2):
        switches = 4 + np.cumsum([0, *random.exponential(1, 200)])
        timeline = simulated(lambda time, at=switches: 10 + 10 * (at.searchsorted(time) % 2), noise=0.01, random=random)
        points.append(judged(timeline))
    assert share(points, lambda point: point.timeline.slowed) >= 0.9
    assert covered(points, "latency_ms_sustained", 40 / 3) >= 0.9
    assert called_different(points, "latency_ms_sustained") <= 0.05


def test_a_rate_is_the_work_over_the_time_and_slows_when_it_falls():
    point = judged(simulated(square(10, 5)), "images_per_s")
    figures = {name: measured.median for name, measured in point.characteristics.items()}
    assert figures == pytest.approx({"images_per_s_sustained": 75, "images_per_s_start": 100, "slows_after_s": 10})
    assert "swings between 50 and 100" in point.timeline.verdict
    assert next(iter(point.timeline.figures)) == "images_per_s"


def test_the_start_is_short_and_leaves_out_a_cold_moment():
    def gpu(seconds):
        return 9 if seconds < 0.25 else np.interp(seconds, [0.1, 2.8, 25], [1.55, 1.75, 1.85])

    clock = {"gpu_mhz": lambda seconds: np.interp(seconds, [0.1, 2.8, 25], [1590, 1365, 1215])}
    point = judged(simulated(gpu, sensors=clock, reasons=lambda _: "power cap"))
    assert "Cause: the gpu clock fell with it" in point.timeline.verdict
    assert "'power cap' from the start" in point.timeline.verdict
    figures = point.characteristics
    assert figures["latency_ms_start"].median == pytest.approx(1.55, rel=0.025)
    assert figures["latency_ms_sustained"].median == pytest.approx(1.85)
    assert figures["slows_after_s"].median < 2.8


def test_slowing_after_a_warm_up_counts_though_the_start_was_as_slow():
    point = judged(simulated(lambda seconds: 10 if 2 < seconds < 20 else 13, noise=0.005))
    assert point.characteristics["slows_after_s"].median == 20


@pytest.mark.parametrize(
    ("latency", "words"),
    [
        (flat, "No lasting slowdown in 60 s"),
        (approach(3, 7), "Sped up over 60 s"),
        (lambda seconds: 20 if 20 < seconds < 26 else 10, "for 6 s, from 20 s"),
    ],
)
def test_one_that_never_slows_for_good_has_no_time(latency, words):
    point = judged(simulated(latency, noise=0.005))
    assert words in point.timeline.verdict
    assert 60 < point.characteristics["slows_after_s"].value < 60.001
    assert not point.warnings


def test_a_long_spell_counts_in_the_sustained_figure_and_is_a_warning():
    point = judged(simulated(lambda seconds: 25 if 20 < seconds < 42 else 10, noise=0.005))
    assert kinds(point) == ["slow spell"]
    assert "for 22 s, from 20 s" in point.warnings[0]
    assert point.characteristics["latency_ms_sustained"].median == pytest.approx(30 / (12 / 25 + 18 / 10), rel=0.01)
    assert point.characteristics["slows_after_s"].median == 20


def test_a_late_warm_up_is_left_out_of_the_sustained_figure():
    point = judged(simulated(step(40, 5), noise=0.005))
    assert point.characteristics["latency_ms_sustained"].median == pytest.approx(5, rel=0.01)


@pytest.mark.parametrize("seconds", [3, 5, 10, 60])
def test_a_step_at_any_time_is_found_and_the_sustained_figure_is_the_new_one(seconds):
    random = np.random.default_rng(4)
    for at_s in np.linspace(0.55, seconds - 0.7, 40):
        to = random.choice([13, 20, 200])

        def latency(middle_s, at_s=at_s, to=to):
            return 10 + (to - 10) * np.clip((middle_s + 0.125 - at_s) / 0.25, 0, 1)

        point = judged(simulated(latency, seconds=seconds, noise=random.choice([0, 0.005]), random=random))
        assert point.timeline.slowed, (at_s, to)
        assert point.characteristics["slows_after_s"].ci == pytest.approx((at_s, at_s), abs=0.75), (at_s, to)
        assert point.characteristics["latency_ms_sustained"].ci == pytest.approx((to, to), rel=0.05), (at_s, to)


def test_a_few_long_runs_are_the_later_half_and_their_sensors_count_throughout():
    builder = TimelineBuilder()
    for moment in range(1, 25):
        is_slow, has_ended = moment > 12, moment % 4 == 0
        figures = {"latency_ms": 1000 if is_slow else 250} if has_ended or not is_slow else {}
        builder.add(moment / 4, len(figures), figures, {"gpu_mhz": 200 if is_slow and not has_ended else 1200})
    point = judged(builder.timeline())
    assert point.characteristics["latency_ms_sustained"].median == 1000
    assert "the gpu clock fell with it, from 1200 to 450 MHz" in point.timeline.verdict


@pytest.mark.parametrize("period_s", [0.5, 1, 2])
def test_cycles_are_found_in_a_short_duration(period_s):
    point = judged(simulated(square(1, period_s), seconds=10))
    assert "swings between 10 and 20" in point.timeline.verdict
    assert point.characteristics["slows_after_s"].median == 1


def spells(first_s, period_s, duty, to=20, until_s=np.inf):
    return lambda time: to if first_s <= time < until_s and (time - first_s) % period_s < duty * period_s else 10


def gate(*points):
    return gate_error(compare(*(Selection("", Rows([point]), is_point=True) for point in points)), 5)


def test_long_cycles_count_from_the_first_spell_and_fail_the_gate():
    random = np.random.default_rng(5)
    steady = {seconds: judged(simulated(flat, seconds=seconds, noise=0.01)) for seconds in (20, 60)}
    held, settled = [], []
    for _ in range(TRIALS):
        seconds = int(random.choice([20, 60]))
        first_s, duty, to = random.uniform(1, seconds / 4), random.uniform(0.25, 0.75), random.uniform(15, 30)
        period_s = (seconds - first_s) / random.uniform(3, 8)
        case = seconds, first_s, period_s, duty, to
        timeline = simulated(spells(*case[1:]), seconds=seconds, noise=0.01, correlation=0.5, random=random)
        point = judged(timeline)
        assert point.timeline.slowed and point.timeline.settled is not False, case
        settled.append(bool(point.timeline.settled))
        assert "swings between" in point.timeline.verdict, case
        assert point.characteristics["slows_after_s"].median == pytest.approx(first_s, abs=0.5), case
        low, high = point.characteristics["latency_ms_sustained"].ci
        assert low >= min(timeline.figures["latency_ms"]), case
        held.append(low <= 1 / (duty / to + (1 - duty) / 10) <= high)
        assert "B fails" in gate(steady[seconds], point).message, case
    assert np.mean(held) >= 0.9
    assert np.mean(settled) >= 0.6  # the rest have too few cycles, or too few moments in each, to tell


@pytest.mark.parametrize("period_s", [4, 6])
def test_a_regular_cycle_is_no_noise(period_s):
    point = judged(simulated(spells(2, period_s, 0.5), seconds=20, noise=0.005))
    assert point.timeline.verdict.startswith("Slowed after 2 s")
    assert "from 2 s, and such spells repeat" in point.timeline.verdict
    assert point.characteristics["latency_ms_sustained"].ci == pytest.approx((40 / 3, 40 / 3), rel=0.03)


def test_spells_that_stop_are_bounded_by_the_first():
    point = judged(simulated(spells(2, 8, 0.5, until_s=24), noise=0.005))
    assert "from 2 s, and such spells repeat: 3 in all, the last from 18 s" in point.warnings[0]
    assert point.characteristics["latency_ms_sustained"].median == pytest.approx(10, rel=0.01)
    bound = point.characteristics["slows_after_s"]
    assert bound.at_least and bound.median == 2


def test_a_sure_slowdown_in_b_alone_fails_the_gate_however_wide_its_interval():
    steady, slowed = judged(simulated(flat)), judged(simulated(step(20, 12)))
    name = "latency_ms_sustained"
    slowed.characteristics[name] = replace(slowed.characteristics[name], ci=(8, 18))
    assert "B slowed and A did not" in gate(steady, slowed).fix
    assert "cannot tell" in gate(judged(simulated(step(20, 11))), slowed).message
    assert gate(judged(simulated(lambda _: 11.8)), slowed) is None


def test_a_bound_is_only_the_time_that_was_seen():
    whole = judged(simulated(flat))
    cut = judged(simulated(flat, seconds=58), method=MethodUsed(main=[], duration=60, stopped=INTERRUPTED))
    assert cut.characteristics["slows_after_s"].median == 58
    shift = shift_between(cut, whole, "slows_after_s")
    assert shift.low < -10 < 10 < shift.high
    assert shift_between(whole, whole, "slows_after_s").high == 0


@pytest.mark.parametrize("seconds", [0.25, 0.5, 2.75])
def test_too_few_moments_get_no_verdict(seconds):
    point = judged(simulated(step(1), seconds=seconds))
    assert kinds(point) == ["no verdict"]
    assert "slows_after_s" not in point.characteristics
    assert point.characteristics["latency_ms_sustained"].ci is None
    assert point.timeline.settled is None


def test_any_timeline_gives_a_point_that_can_be_read_back():
    random = np.random.default_rng(2)
    for _ in range(300):
        builder, end_s = TimelineBuilder(["images_per_s"]), 0.0
        levels = random.choice([1e-200, 0, -1, 1, 1, 1, 1, 2, 2, 1e200], random.integers(1, 4))
        for _ in range(random.choice([1, 2, 3, 12, 13, 30])):
            end_s += random.choice([0, 0.25, 0.25, 100])
            value = None if random.random() < 0.1 else float(random.choice(levels))
            sensors = {"gpu_mhz": float(random.choice([0, 500, 900])), "soc_c": value}
            figures = dict.fromkeys(METRICS, value)
            builder.add(float(end_s), int(random.integers(3)), figures, sensors, ["hot"] * random.integers(2))
        point = judged(builder.timeline(), str(random.choice([*METRICS])))
        assert decode_point(encode_point(point), "point") == point


def test_without_a_direction_the_verdict_is_on_the_work_done():
    point = with_timeline(made_point(1), simulated(step(20)), {"latency_ms": Metric()})
    assert point.timeline.verdict.startswith("Slowed after 20 s of 60 s: the work done each second went from 10000 to")


def test_a_programs_own_metric_of_such_a_name_is_kept():
    point = judged(simulated(flat), characteristics={"latency_ms_start": timing([3])})
    assert point.characteristics["reported_latency_ms_start"].median == 3
    assert kinds(point) == ["two figures"]


def verdict(sensors=None, reasons=None, **fields):
    return judged(simulated(step(20, 20), noise=0.01, sensors=sensors, reasons=reasons), **fields).timeline.verdict


def falls(at_s, before=2400, after=1200):
    return lambda seconds: before if seconds < at_s else after


def test_the_cause_is_what_changed_with_the_figure():
    assert hot_board().timeline.verdict.endswith(
        "Cause: the board gave 'cpu4 was capped' from 20 s; the cpu4 clock fell with it, from 2400 to 1200 MHz. "
        "Meanwhile soc rose from 46 to 85 C."
    )
    assert "Heat may be the cause: soc rose from 40 to 85 C" in verdict({"soc_c": falls(15, 40, 85)})
    assert "no sensors" in verdict()


LITTLE = {"cpu": {"clusters": [{"core": "Cortex-A53", "cpus": [0, 1], "max_mhz": 2400}]}}


@pytest.mark.parametrize(
    "given",
    [
        {"reasons": lambda _: "power cap"},
        {"reasons": lambda seconds: "thermal" * int(seconds > 45)},
        {"reasons": lambda seconds: "thermal" * int(seconds > 3)},
        {"sensors": {"gpu_mhz": falls(1)}},
        {"sensors": {"gpu_mhz": falls(40)}},
        {"sensors": {"gpu_mhz": falls(20, after=2300)}},
        {"sensors": {"gpu_mhz": falls(60), "soc_c": falls(15, 40, 85)}},
        {"sensors": {"soc_c": falls(15, 40, 50)}},
        {"sensors": {"cpu0_mhz": falls(20, 800, 400)}, "features": LITTLE},
        {
            "sensors": {"cpu0_mhz": falls(20)},
            "reasons": lambda seconds: "cpu0 was capped" * int(seconds > 20),
            "features": LITTLE,
            "conditions": {"cpus": [4]},
        },
    ],
)
def test_no_cause_is_named_that_the_data_do_not_support(given):
    assert "The sensors show no cause" in verdict(**given)


@pytest.mark.parametrize("sensors", [2, 300])
def test_a_long_timeline_stays_small_and_keeps_its_start_and_its_totals(sensors):
    builder, moments = TimelineBuilder(["images_per_s"]), 20_000 if sensors == 2 else 500
    readings = {f"zone{number}_c": 45.678 for number in range(sensors)}
    for moment in range(moments):
        ms = 10 if moment < 12 or moment % 2 else 25
        builder.add((moment + 1) / 4, 250 // ms, {"latency_ms": ms, "images_per_s": 1000 / ms}, readings)
    timeline = builder.timeline()
    assert len(timeline.counts) <= MOST_MOMENTS
    assert len(msgspec.json.encode(timeline)) < 1e6
    assert timeline.elapsed_s[:12] == [(moment + 1) / 4 for moment in range(12)]
    assert np.dot(timeline.counts, timeline.figures["latency_ms"]) == pytest.approx(250 * moments)
    assert np.dot(timeline.lengths_s(), timeline.figures["images_per_s"]) == pytest.approx(sum(timeline.counts))
    figures = judged(timeline).characteristics
    assert figures["slows_after_s"].median == 3
    assert figures["latency_ms_sustained"].median == pytest.approx(500 / 35, rel=0.01)


def test_a_damaged_timeline_is_refused():
    text = encode_point(replace(made_point(1), timeline=Timeline(elapsed_s=[1, 2], counts=[7, 7])))
    with pytest.raises(InputError, match="equally long"):
        decode_point(text.replace(b"[7,7]", b"[7]"), "point")


def test_a_summary_of_runs_has_no_interval_of_its_own():
    assert not any(summarise(Metric(), runs).has_own_interval for runs in ([[1]], [[1, 2]], [[1], [2]]))


def test_a_large_step_after_a_small_slowdown_is_named():
    twice = judged(simulated(lambda seconds: 10 if seconds < 2 else 11 if seconds < 30 else 25, noise=0.005))
    assert twice.characteristics["slows_after_s"].median == pytest.approx(2, abs=0.3)
    assert "Most of that came in one step, after 30 s." in twice.timeline.verdict
    for latency in (step(20), approach(10)):
        assert "one step" not in judged(simulated(latency, noise=0.005)).timeline.verdict


def test_an_unsteady_figure_that_follows_a_clock_does_not_blame_other_work():
    unsure = [point for point in trials(flat, 0.1, 0.9, 10) if "unsteady" in kinds(point)]
    assert "Stop other work" in " ".join(unsure[0].warnings)
    timeline = unsure[0].timeline
    clock = [15_000 / latency for latency in timeline.figures["latency_ms"]]
    point = judged(replace(timeline, sensors={"gpu_mhz": clock}))
    assert "up and down with the gpu clock" in point.timeline.verdict
    assert "It follows the gpu clock" in " ".join(point.warnings) and "other work" not in " ".join(point.warnings)


@pytest.mark.parametrize("metric", ["energy_gpu_j", *FIGURES])
def test_a_figure_that_was_not_measured_is_not_worse(metric):
    before = judged(simulated(flat, noise=0.01))
    before.characteristics["energy_gpu_j"] = summarise(Metric("J", "lower"), [[5.0]])
    after = replace(before, characteristics={}, timeline=None)
    objective = Objective(metric, 1)
    assert Judgement(before, after, objective, None).verdict == "no evidence"
    assert Judgement(before, replace(after, status="wrong"), objective, None).verdict == "worse"


def through(times_s, latencies):
    return lambda seconds: np.interp(seconds, times_s, latencies)


def cycles_after_warm_up(seconds):
    return np.interp(seconds, [0, 3], [20, 10]) if seconds < 6 else 13 - 3 * np.cos(2 * np.pi * seconds / 3)


@pytest.mark.parametrize(
    ("latency", "after_s"),
    [
        (through([0, 2, 6, 9], [20, 10, 10, 13]), 6.5),
        (through([0, 9, 13, 13.01], [16, 10, 10, 14]), 13),
        (through([0, 3, 8, 8.01], [12, 10, 10, 14]), 8),
        (cycles_after_warm_up, 6.3),
    ],
)
def test_a_slowdown_counts_from_the_best_level_that_was_held(latency, after_s):
    random = np.random.default_rng(6)
    for _ in range(10):
        point = judged(simulated(latency, seconds=18, noise=0.003, random=random))
        assert point.timeline.slowed
        assert point.characteristics["slows_after_s"].median == pytest.approx(after_s, abs=0.5)
        assert float(point.timeline.verdict.split("went from ")[1].split()[0]) == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize(("noise", "correlation"), [(0.05, 0), (0.03, 0.9)])
def test_noise_after_a_warm_up_is_no_slowdown(noise, correlation):
    points = trials(through([0, 5], [20, 10]), noise, correlation, TRIALS // 2)
    assert share(points, lambda point: point.timeline.slowed) <= 0.04


def test_the_gate_cannot_tell_a_loss_in_a_timeline_that_is_in_doubt():
    for latency, seconds, noise in (lambda _: 12, 18, 0.15), (lambda _: 13, 2, 0):
        steady = judged(simulated(flat, seconds=seconds, noise=0.003))
        unsure = judged(simulated(latency, seconds=seconds, noise=noise, correlation=0.9))
        assert kinds(unsure) in (["unsteady"], ["no verdict"])
        error = gate(steady, unsure)
        assert isinstance(error, InputError) and "longer --duration" in error.fix
        assert gate(unsure, steady) is None
        assert gate(steady, replace(unsure, warnings=[])).message == error.message
    assert (
        "B fails" in gate(judged(simulated(flat, seconds=18)), judged(simulated(sawtooth(5, 16), seconds=18))).message
    )


def test_imported_copies_count_once_and_no_interval_bounds_no_loss():
    def side(figures):
        points = [made_point([ms], {"case": case}) for case, ms in enumerate(figures)]
        return Selection("", Rows([replace(one, source=replace(one.source, origin="log")) for one in points]))

    result = compare(side([100] * 4 + [50] * 4), side([30] * 4 + [20] * 4))
    (group,) = result.overall
    assert (group.pairs, group.copies, group.verdict) == (2, 6, "no evidence")
    assert "without 6 pairs with the same figures" in overall_text(group)
    assert "any size overall, in ms" in " ".join(pass_lines(result))
