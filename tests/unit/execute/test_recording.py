"""What a duration keeps, from made-up moments: it is bounded, and agrees with all that went in."""

import pickle
import random
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckflow.board.timing import Gauge, Reading
from ckflow.measure.duration_modes import read_report
from ckflow.measure.recording import MOST_VALUES, PARTS, Recording, Span
from ckflow.measure.samples import Samples
from ckflow.schema.method import duration_text, read_duration
from ckflow.schema.program import Metric
from ckflow.sweep.method import read_method
from ckflow.util.errors import InputError, WrongResult

METRICS = {"ms": Metric("ms", "lower"), "rate": Metric("", "higher"), "sum": Metric(exact=True)}
POWER = Gauge("power")


def watts(value, seconds):
    return {POWER: Reading(value, value, value, value, value * seconds, 0)}


def recorded(duration_s, work_in, moment_s=0.25):
    """`work_in` gives the values of each run that ends in the moment up to some time."""
    recording = Recording(
        duration_s, METRICS, lambda readings, seconds: ({"w": readings[POWER].integral / seconds}, [])
    )
    for name in METRICS:
        recording.follow(name)
    for number in range(1, round(duration_s / moment_s) + 1):
        for values in work_in(number * moment_s):
            recording.add_work(1, values, wall_s=values.get("ms", [0])[0] / 1000)
        recording.add_moment(number * moment_s, moment_s, watts(4, moment_s))
    recording.end()
    samples = Samples(METRICS)
    recording.fill(samples)
    return recording, samples.characteristics()


@settings(max_examples=25)
@given(st.integers(1, 30), st.integers(0, 1000))
def test_no_work_time_or_energy_is_lost_or_counted_twice(duration_s, seed):
    chance, runs = random.Random(seed), []

    def work_in(elapsed_s):
        count = chance.choice([0, 0, 1, 5]) + (elapsed_s == duration_s)
        own = [chance.uniform(1, 9) for _ in range(count)]
        runs.extend(own)
        return [{"ms": [ms], "rate": [1000 / ms]} for ms in own]

    recording, _ = recorded(duration_s, work_in)
    timeline, parts = recording.builder.timeline(), recording.parts()
    assert sum(timeline.counts) == sum(part.count for part in parts) == len(runs)
    assert timeline.elapsed_s[-1] == duration_s and len(parts) <= PARTS
    assert sum(part.span.readings()[POWER].integral for part in parts) == pytest.approx(4 * duration_s)
    moments = [moment for moment in zip(timeline.counts, *timeline.figures.values(), strict=True) if moment[0]]
    assert sum(count * ms for count, ms, _ in moments) == pytest.approx(sum(runs), rel=1e-5)
    assert sum(1000 * count / rate for count, _, rate in moments) == pytest.approx(sum(runs), rel=1e-5)


@pytest.mark.parametrize("slows_at", [0.15, 0.5, 0.85])
def test_the_ordinary_interval_spans_a_slowdown(slows_at):
    _, figures = recorded(60, lambda elapsed_s: [{"ms": [10 if elapsed_s < 60 * slows_at else 25]}] * 3)
    assert figures["ms"].ci[0] <= 10 and figures["ms"].ci[1] >= 25


def test_eight_hours_need_no_more_room_than_ten_minutes():
    chance, sizes = random.Random(0), []
    for duration_s, moments in ((600, 1100), (8 * 3600, 4400)):
        recording, _ = recorded(
            duration_s, lambda _: [{"ms": [chance.random() for _ in range(4)]}], duration_s / moments
        )
        sizes.append(len(pickle.dumps([recording.builder, recording.parts()])))
    assert sizes[1] < 1.3 * sizes[0]


def test_many_metrics_share_the_room():
    recording, figures = recorded(2, lambda _: [{f"m{number}": [0.5] * 50 for number in range(1200)}])
    assert recording.lacks_metrics
    assert sum(len(values) for figure in figures.values() for values in figure.launches) <= MOST_VALUES


def test_one_run_in_thousands_makes_an_exact_metric_inexact():
    steady = [{"ms": [1], "sum": [7]}] * 500
    assert recorded(2, lambda _: steady)[1]["sum"].exact
    _, figures = recorded(2, lambda elapsed_s: steady * 4 + [{"ms": [1], "sum": [8]}] if elapsed_s == 1 else steady)
    assert not figures["sum"].exact and len(figures["sum"].digits) > 1


def test_a_gauge_that_missed_some_moments_gives_no_short_total():
    span = Span()
    span.add(watts(4, 1000), 1000)
    span.add({}, 1)
    assert span.readings()[POWER].integral == pytest.approx(4004)
    span.add({}, 100)
    assert not span.readings()


@pytest.mark.parametrize(
    ("given", "text"),
    [("10m", "10m"), (" 1.5 H", "90m"), (90, "90s"), ("2min", "2m"), (2.5, "2.5s"), (timedelta(hours=8), "8h")],
)
def test_a_duration_is_read_as_people_write_it(given, text):
    assert duration_text(read_duration(given)) == text


@pytest.mark.parametrize("given", ["", "0", "-1s", "500ms", "0.5s", "1h30m", "1:30", "169h", "nan", "1,5h", True, [1]])
def test_any_other_duration_is_refused(given):
    with pytest.raises(InputError, match="the duration"):
        read_method({"duration": given})


def test_a_report_is_a_count_and_figures():
    assert read_report("12  ms=1e-3\trate=4 wall_s=2") == (12, {"ms": [0.001], "rate": [4], "reported_wall_s": [2]})
    for line in (" ", "ms=1", "-1 ms=1", "1.5 ms=1", "1 ms", "1 =1", "1 ms=nan", "1 ms=1,5", "1 ms=1 ms=2", "start"):
        with pytest.raises(WrongResult, match="COUNT NAME=VALUE"):
            read_report(line)


def test_figures_of_no_work_are_refused():
    assert read_report("0") == (0, {})
    with pytest.raises(WrongResult, match="no work"):
        read_report("0 ms=5")


@pytest.mark.parametrize(
    ("name", "metrics", "mean"),
    [
        ("fps", {}, 15),
        ("copy", {"copy": Metric("MB/s", "higher")}, 15),
        ("psnr", {"psnr": Metric("dB", "higher")}, 20),
        ("hit_rate", {"hit_rate": Metric("", "higher")}, 20),
        ("ops_ms", {"ops_ms": Metric("ms", "lower")}, 20),
    ],
)
def test_only_a_rate_is_averaged_as_work_over_time(name, metrics, mean):
    recording = Recording(1, metrics, lambda readings, seconds: ({}, []))
    recording.follow(name)
    for value in (10, 30):
        recording.add_work(1, {name: [value]})
    recording.add_moment(0.25, 0.25, {})
    assert recording.builder.timeline().figures[name] == pytest.approx([mean])
