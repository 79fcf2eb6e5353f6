"""The readers of suites, on cases that the real tools give only rarely."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckflow.formats.suites import SUITES
from ckflow.formats.suites.base import SuiteResult, numbered
from ckflow.formats.suites.importing import points_of_json, points_of_text


def read(kind, document=None, log=""):
    """Each result's failure, reason to skip, or times."""
    content = b"" if document is None else json.dumps(document).encode()
    return {r.name: r.failure or r.skipped or r.values["time_s"] for r in SUITES.get(kind).parse(content, log)}


def row(name, time=2, **more):
    return {"name": name, "real_time": time, "cpu_time": time, "time_unit": "ms", **more}


def test_google_benchmarks_old_and_new_rows():
    rows = [
        *(row("old"), row("old", 4), row("old_mean", 3), row("old_stddev", 1), {"name": "old_RMS", "rms": 0.1}),
        *(row("skip", 0, skipped=True, skip_message="no GPU"), row("nan", float("nan"))),
        *(row("twin", time, run_name="twin", repetitions=0, repetition_index=0) for time in (1, 5)),
    ]
    assert read("google-benchmark", {"benchmarks": rows}) == {
        "old": [0.002, 0.004],
        "skip": "no GPU",
        "nan": "its time is nan, not a finite number",
        "twin": [0.001],
        "twin #2": [0.005],
    }


def test_criterions_styles_and_thousands():
    log = """\
     Running benches/mine.rs (target/release/deps/mine-0123456789abcdef)
Benchmarking short: Analyzing
short                   time:   [1.4000 us 1.5000 us 1.6000 us]
                        change: [-0.0001% +0.0000% +0.0001%] (p = 0.50 > 0.05)
a very long name with spaces in it/10
                        time:   [2.4000 ms 2.5000 ms 2.6000 ms]
     Running benches/other.rs (target/release/deps/other-0123456789abcdef)
test short ... bench:        1500 ns/iter (+/- 0)
test tests::padded   ... \x1b[36mbench\x1b(B\x1b[m:   1,234,567.50 ns/iter (+/- 1,000.25) = 1,000 MB/s
"""
    assert read("cargo", log=log) == {
        "mine::short": [1.5e-6],
        "mine::a very long name with spaces in it/10": [0.0025],
        "other::short": [1.5e-6],
        "other::tests::padded": [0.0012345675],
    }


@pytest.mark.parametrize(
    ("kind", "document", "log", "cause"),
    [
        ("json", None, "hello", "nothing was written"),
        ("json", None, '[{"name"', "not whole JSON"),
        ("json", {"name": "a"}, "", "not a list"),
        ("json", [{"name": "a"}, 3], "", "item 2 of the list is not an object"),
        ("json", [{"time_s": 1}], "", "item 1 of the list has no 'name'"),
        ("google-benchmark", {"benchmarks": [{"name": "a"}]}, "", "time_unit"),
        ("pytest-benchmark", {"benchmarks": []}, "!!! stopping after 1 failures !!!", "did not run every test"),
        ("go", None, "--- FAIL: BenchmarkA\npanic: x\nFAIL\tm\t0.1s", "package m failed before"),
        ("go", None, "BenchmarkA\t1\t2 ns/op\nPASS\nok  \ta\t1s\nFAIL\tb [build failed]", "package b failed before"),
        ("cargo", None, "test a ... \nthread 'main' panicked\nerror: bench failed", "a target failed before"),
        ("cargo", None, "test a ... ", "ends before a has finished"),
    ],
)
def test_what_is_damaged_or_cut_short_is_refused(kind, document, log, cause):
    with pytest.raises(ValueError, match=cause):
        read(kind, document, log)


def test_one_bad_item_of_our_own_format_fails_alone():
    items = [{"name": "a", "label": "x", "time_s": [1, 2]}, {"name": "a", "time_s": "1"}, {"name": "b", "time_s": None}]
    assert read("json", [*items, {"name": "c", "error": "broken"}]) == {
        "a": [1, 2],
        "a #2": "its time_s is in quotes, which make a number text",
        "b": "its time_s is None, not a number or a list of numbers",
        "c": "broken",
    }


def test_saved_text_gives_the_same_points_whatever_its_line_ends():
    text = "goos: linux\ngoarch: arm64\npkg: m\nBenchmarkA-4   10   1250 ns/op   2.5 MB/s\nBenchmarkA-4 10 1350 ns/op\n"
    [point] = points_of_text(text)
    assert points_of_text(text.replace("\n", "\r\n")) == [point]
    assert point.choices == {"benchmark": "m.BenchmarkA-4"} and point.features["os"]["name"] == "Linux"
    assert point.characteristics["time_s"].median == pytest.approx(1.3e-6)
    assert point.characteristics["time_s"].samples == pytest.approx([1.25e-6, 1.35e-6])
    assert point.characteristics["bytes_per_second"].samples == [2.5e6]
    assert points_of_text("Benchmarks are fun") == points_of_json([{"name": "a", "version": "x"}]) == []


@given(st.lists(st.sampled_from(["a", "b", "a #2", "a #3", "a #2 #2"])))
def test_numbering_keeps_every_result(names):
    found = {result.name for result in numbered(map(SuiteResult, names))}
    assert len(found) == len(names) and found >= set(names)
