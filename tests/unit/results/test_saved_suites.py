"""Importing what suites saved: repeats are samples, and what differs in its context stays apart."""

import gzip
import json
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckflow.formats.suites import SUITES
from ckflow.formats.suites.base import SuiteResult
from ckflow.formats.suites.importing import points_of_json, points_of_text
from ckflow.formats.suites.programs import one_suite
from tests.support import write


def samples(points, metric="time_s", scale=1e9):
    """Each point's name and samples, in nanoseconds."""
    return [(p.choices["benchmark"], [round(s * scale) for s in p.characteristics[metric].samples]) for p in points]


def context(point):
    return {role: dep["name"] for role, dep in point.deps.items()}


def go_line(name, ns):
    return f"Benchmark{name}-4 \t 10\t {ns} ns/op\n"


def google(program, *times, **facts):
    rows = [
        {"name": "BM", "run_name": "BM", "family_index": 0, "real_time": ns, "cpu_time": ns, "time_unit": "ns"}
        for ns in times
    ]
    return {"context": {"executable": program, "host_name": "private", **facts}, "benchmarks": rows}


GO_STEPS = st.lists(
    st.tuples(st.sampled_from("AB"), st.integers(1, 999))
    | st.tuples(st.sampled_from(["commit", "gogc"]), st.sampled_from(["x", "y", ""]))
    | st.just(("end", None)),
    max_size=20,
)


@settings(max_examples=50)
@given(GO_STEPS, st.integers(1, 40))
def test_each_go_line_is_one_sample_of_the_point_with_its_name_and_configuration(steps, width):
    runs, configuration, expected = ["pkg: m\n"], {}, defaultdict(list)
    for key, value in steps:
        if key == "end":
            runs[-1] += "PASS\nok  \tm\t1s\n"
            runs.append("pkg: m\n")
        elif isinstance(value, int):
            runs[-1] += go_line(key, value)
            stated = sorted(pair for pair in configuration.items() if pair[1])
            expected[(f"m.Benchmark{key}-4", *stated)].append(value)
        else:
            runs[-1] += f"{key}: {value}\n"
            configuration[key] = value
    # The events of -json may split a line anywhere, and another package's may come between.
    events = []
    for run in runs:
        for start in range(0, len(run), width):
            events.append({"Action": "output", "Package": "m", "Output": run[start : start + width]})
            events.append({"Action": "output", "Package": "other", "Output": "x"})
        events.append({"Action": "pass", "Package": "m"})
    for text in "".join(runs), "\n".join(map(json.dumps, events)):
        points = points_of_text(text)
        found = {
            (name, *sorted(context(p).items())): own for p, (name, own) in zip(points, samples(points), strict=True)
        }
        assert found == expected and len({point.uid for point in points}) == len(expected)


@settings(max_examples=50)
@given(st.lists(st.tuples(st.sampled_from(["a/x", "b/x", "/b/x", "y", ""]), st.sets(st.sampled_from("pqr")))))
def test_a_suite_keeps_every_result_and_renames_only_what_is_shared(programs):
    names = [name for _, own in programs for name in sorted(own)]
    suite = one_suite([SuiteResult(name, program=path) for name in sorted(own)] for path, own in programs)
    assert len({result.name for result in suite}) == len(names)
    for name, result in zip(names, suite, strict=True):
        assert result.name == name if names.count(name) == 1 else name in result.name


def test_a_run_keeps_one_sample_for_a_process_and_keeps_configurations_apart():
    log = go_line("A", 1) + "BenchmarkA-4 \tseed: 1\nseed: 2\n 10\t 3 ns/op\ngogc: off\n" + go_line("A", 9)
    found = {result.name: result.values["time_s"] for result in SUITES.get("go").parse(b"", log)}
    assert found == {"BenchmarkA-4": [1e-9, 3e-9], "BenchmarkA-4 #2": [9e-9]}


def test_go_unit_lines_hold_for_the_whole_file():
    text = "BenchmarkA\t1\t5 ns/op\t7 hits/op\t64 text-bytes\nUnit hits/op better=higher\nUnit text-bytes assume=exact"
    [point] = points_of_text(text)
    assert [(figure.better, figure.exact) for figure in point.characteristics.values()] == [
        ("lower", False),
        ("higher", False),
        (None, True),
    ]
    with pytest.raises(ValueError, match="both better=higher and better=lower"):
        points_of_text(f"{text}\nUnit hits/op better=lower")


def test_a_go_failure_in_one_appended_run_fails_the_point():
    failed = "--- FAIL: BenchmarkA\ngoos: linux\npkg: m\nFAIL\nFAIL\tm\t1s\n"
    [point] = points_of_text(f"{failed}goos: linux\npkg: m\nBenchmarkA\t1\t5 ns/op\nPASS\n")
    assert point.status == "crashed"


def test_cargo_repeats_are_those_of_one_binary_and_criterion_has_throughput():
    def run(digit, ns, rate):
        return (
            f"     Running benches/b.rs (target/release/deps/b-{digit * 16})\n"
            f"sum      time:   [1.0 ns {ns} ns 99.0 ns]\n         thrpt:  [1.0 {rate} 2.0 {rate} 3.0 {rate}]\n"
            "  change:\n     time:   [-1.0% +0.0% +1.0%] (p = 0.5 > 0.05)\n     thrpt:  [-1.0% +0.0% +1.0%]\n"
        )

    points = points_of_text(run("0", 5, "MiB/s") + run("1", 50, "Kelem/s") + run("0", 6, "  B/s"))
    assert samples(points) == [("b::sum", [5, 6]), ("b::sum #2", [50])]
    assert [context(point) for point in points] == [{"cargo_binary": "0" * 8}, {"cargo_binary": "1" * 8}]
    assert points[0].characteristics["bytes_per_second"].samples == [2 * 2**20, 2]
    assert points[1].characteristics["items_per_second"].samples == [2000]


def test_our_own_format_has_repeats_and_labels():
    rows = [{"name": "a", "time_s": [1, 2]}, {"name": "a", "time_s": 3}, {"name": "a", "time_s": 9, "mode": "slow"}]
    points = points_of_json(rows)
    assert samples(points, scale=1) == [("a", [1, 2, 3]), ("a", [9])] and context(points[1]) == {"mode": "slow"}


def test_appended_google_files_are_repeats_only_of_one_program_and_build():
    debug = google("./x", 9, library_build_type="debug")
    points = points_of_json(google("./x", 1, 2), google("x", 3), google("a/x", 5), google("./y", 7), debug)
    assert [own for _, own in samples(points)] == [[1, 2, 3], [5], [7], [9]]
    assert context(points[3]) == {"library_build_type": "debug"}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (["old/bench"], ["new/bench"], [3]),
        (["./bench_old"], ["./bench_new"], [3]),
        (["old/list", "old/map"], ["new/list", "new/map"], [3, 1]),
        (["list/bench", "map/bench"], ["list/bench", "map/bench"], [3, 1]),
    ],
)
def test_programs_pair_with_their_own_kind(ckflow, old, new, expected):
    for side, programs, times in ("a", old, (100, 500)), ("b", new, (300, 500)):
        for number, (program, ns) in enumerate(zip(programs, times, strict=False)):
            ckflow(f"import -e {side}", write(Path(f"{side}{number}.json"), json.dumps(google(program, ns))))
    pairs = ckflow("compare a b --metric time_s --format json").json["pairs"]
    assert sorted((pair["ratio"] for pair in pairs), reverse=True) == pytest.approx(expected)


@pytest.mark.parametrize("commits", [("aaa", "bbb"), ("a" * 40, "b" * 40)])
def test_go_files_of_two_commits_pair_and_one_file_keeps_both(ckflow, commits):
    old, new = (f"commit: {commit}\n{go_line('A', ns) * 6}" for commit, ns in zip(commits, (100, 300), strict=True))
    ckflow("import", write(Path("old.txt"), old), write(Path("new.txt"), new), write(Path("both.txt"), old + new))
    said = ckflow("compare old new --fail-if-worse 5", code=1).out
    assert "aaa" in said and "bbb" in said
    pairs = ckflow("compare both both --format json").json["pairs"]
    assert [pair["ratio"] for pair in pairs] == [1, 1]


def test_pyperf_workers_are_samples(ckflow):
    runs = [{"warmups": [[1, 9.0]]}, {"values": [1.0, 2.0, 9.0]}, {"values": [4.0]}]
    benchmarks = [{"metadata": {"name": "a"}, "runs": runs}, {"metadata": {"name": "b", "unit": "byte"}, "runs": runs}]
    metadata = {"python_implementation": "pypy", "python_version": "3.10", "hostname": "private"}
    content = gzip.compress(json.dumps({"version": "1.0", "metadata": metadata, "benchmarks": benchmarks}).encode())
    Path("saved.json.gz").write_bytes(content)
    ckflow("import saved.json.gz")
    said = ckflow("show experiment points saved --format json")
    points = {point["choices"]["benchmark"]: point for point in said.json}
    assert points["a"]["characteristics"]["time_s"]["samples"] == [2, 4]
    assert points["b"]["characteristics"]["memory_bytes"]["unit"] == "B"
    assert points["a"]["deps"] == {"python": {"name": "pypy 3.10"}} and "private" not in said.out
    Path("cut.json.gz").write_bytes(content[:-20])
    assert "not whole gzipped" in ckflow("import cut.json.gz", code=2).err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,time\na,1\n", "unknown format"),
        ("[INFO] done\n", "unknown format"),
        ('{"other": 1}', "unknown format"),
        ('{"context": {}, "benchmarks": [', "not whole JSON"),
        ('{"Action":"output","Output":"goos: linux\\n"}\n{"Action":"out', "line 2 is not a whole event"),
    ],
)
def test_an_unknown_file_is_told_from_a_damaged_one(ckflow, text, cause):
    said = ckflow("import", write(Path("file"), text), code=2).err
    assert cause in " ".join(said.split()) and "is not JSON" not in said
