"""Other tools' results stay apart where they differ, and together where they do not."""

import csv
import json
import random
import subprocess

import pytest

from ckflow.formats.acl import acl_points
from ckflow.formats.hyperfine import hyperfine_points
from ckflow.schema.templates import fill
from tests.support import shared, tool, write

MB = 1 << 20


def result(command, parameters=None, **more):
    return {"command": command, "times": [1.0, 1.1], "parameters": parameters or {}, **more}


def commands(*results):
    return [point.source.command for point in hyperfine_points({"results": results})]


def test_a_real_scan_gives_back_the_commands_as_typed(tmp_path):
    typed = ["echo -j{n} {mode} 10 2>&1", "true {n} {n}.txt a {{x}}", "true {mode}"]
    scan = ["-L", "n", "1,2,10", "-L", "mode", "a,a b,", *(command.replace("{{x}}", "{x}") for command in typed)]
    subprocess.run(
        [tool("hyperfine"), "-r2", "--export-json", tmp_path / "h.json", *scan], check=True, capture_output=True
    )
    found = commands(*json.loads((tmp_path / "h.json").read_text())["results"])
    assert sorted(found) == sorted(typed * 9)


def test_any_scan_has_one_command_that_gives_back_each_result():
    chance = random.Random(1)
    for _ in range(200):
        typed = "".join(chance.choices(["{n}", "{m}", "1", "2", " ", "x", "."], k=8))
        scan = [{"n": n, "m": m} for n in ("1", "2", "11") for m in chance.choice([["1"], ["1", "12"]])]
        (found,) = set(commands(*(result(fill(typed, values), values) for values in scan)))
        assert [fill(found, values) for values in scan] == [fill(typed, values) for values in scan]


def test_results_that_share_a_name_are_all_kept(ckflow, tmp_path):
    assert commands(result("job"), result("job"), result("other"), result("job")) == [
        "job", "job #2", "other", "job #3"
    ]  # fmt: skip
    assert len({point.uid for point in hyperfine_points({"results": [result("job"), result("job")]})}) == 2
    for name, seconds in (("a", 2), ("b", 6)):
        results = [result("job", times=[seconds + i / 100 for i in range(8)]), result("job", times=[0.5] * 8)]
        write(tmp_path / f"{name}.json", json.dumps({"results": results}))
    ckflow("import a.json b.json")
    assert len(ckflow("compare a b --fail-if-worse 5 --format json", code=1).json["pairs"]) == 2


@pytest.mark.parametrize(
    ("reported", "kept"),
    [
        ([[3, 4], [200, 200], [200, 200]], [[4], [200], None]),
        ([[200, 201], [3, 4]], [[200, 201], [3, 4]]),
        ([[0, 0]], [None]),
    ],
)
def test_memory_is_used_later_where_it_is_the_commands_own(reported, kept):
    results = [result("job", memory_usage_byte=[peak * MB for peak in peaks]) for peaks in reported]
    points = hyperfine_points({"results": results})
    figures = [point.characteristics.get("peak_memory_mb") for point in points]
    assert [figure and figure.samples for figure in figures] == kept
    assert ("at most 200.00 MB" in points[-1].details.other.get("peak_memory", "")) == (len(points) == 3)


def acl_point(measurements, name="Examples/net", command="./net"):
    raw = {key: {"raw": values, "unit": "us"} for key, values in measurements.items()}
    return acl_points({"Version": "v", "CommandLine": command, "tests": {name: {"measurements": raw}}})[0]


def test_ids_stay_as_released_so_that_importing_again_adds_nothing():
    assert hyperfine_points({"results": [result("job 1", {"n": "1"})]})[0].uid == "8ddbb4c7a174f8aa"
    assert acl_point({"SchedulerTimer/a #0": [1]}).uid == "56bb8fc6995c2ddb"


TIMER = {"SchedulerTimer/a #0": [1000, 2000], "SchedulerTimer/b #1": [4000, 5000]}
STAMPS = {
    "SchedulerTimestamps/[start]a #0": [50_000, 70_000],
    "SchedulerTimestamps/[end]a #0": [51_000, 72_000],
    "SchedulerTimestamps/[start]b #1": [52_000, 73_000],
    "SchedulerTimestamps/[end]b #1": [56_000, 78_000],
}


@pytest.mark.parametrize(
    ("measurements", "total"),
    [(TIMER, [5, 7]), (STAMPS, [5, 7]), (TIMER | STAMPS, [5, 7]), (TIMER | {"OpenCLTimer/c #0": [1000] * 2}, [6, 8])],
)
def test_a_compute_library_log_is_judged_by_all_its_kernels(measurements, total):
    point = acl_point(measurements)
    assert point.method.main == ["kernels_ms"]
    assert point.characteristics["kernels_ms"].launches == [total]
    assert not any("[start]" in name for name in point.characteristics)


def test_a_compute_library_test_keeps_every_argument():
    point = acl_point(TIMER, "NEON/Add@Shape=2x3:Shape=1x3", "./bench --threads=4")
    assert point.choices == {"Shape": "2x3", "Shape_2": "1x3", "threads": 4}


def summary(role, **fields):
    return {"meta": {"deps_summary": {role: {"data_name": "Thing", "version": "1", **fields}}}}


MOBILENET = {"CK_ENV_MOBILENET_RESOLUTION": 224, "CK_ENV_MOBILENET_WIDTH_MULTIPLIER": 1.0}
DIFFERENCES = {
    "any role": lambda word: summary("mxnet-model", version=word),
    "weights": lambda word: summary("weights", version=f"1_1.0_224_{word}"),
    "build": lambda word: summary("library", package_tags=f"lib,v{word}"),
    "revision": lambda word: summary("library", git_revision=word),
    "built with": lambda word: summary("library", deps={"blas": {"data_name": word}}),
    "model": lambda word: {"meta": {"model_design_name": word}},
    "precision": lambda word: {"meta": {"model_precision": word}},
    "pipeline": lambda word: {"dependencies": {"lib.blas": {"tags": "lib,blas", "ver": word}}},
    "variable": lambda word: {"env": {"CK_DATA_LAYOUT": word}},
}


@pytest.mark.parametrize("env", [{}, MOBILENET])
@pytest.mark.parametrize("difference", DIFFERENCES)
def test_ck_entries_that_differ_in_anything_stay_apart(ckflow, tmp_path, difference, env):
    for digit, word in (("1", "small"), ("2", "big")):
        given, entry = DIFFERENCES[difference](word), tmp_path / "repo" / word
        write(entry / ".cm/meta.json", json.dumps({"meta": given.get("meta", {})}))
        write(entry / "pipeline.json", json.dumps({"dependencies": given.get("dependencies", {})}))
        point = {
            "choices": {"data_uoa": "classify", "env": env | given.get("env", {})},
            "characteristics_list": [{"run": {"execution_time": digit, "prediction_time_avg_s": digit}}],
        }
        write(entry / f"ckp-{digit * 16}.0001.json", json.dumps(point))
    ckflow("import repo")
    if difference == "variable":
        points = ckflow("show experiment points repo --format json").json
        assert {point["choices"]["CK_DATA_LAYOUT"] for point in points} == {"small", "big"}
    else:
        best = ckflow("show experiment best repo --format csv").out
        assert "1" * 16 in best and "2" * 16 in best


@pytest.mark.system
def test_exactly_the_broken_librarys_published_scores_are_suspect(ckflow):
    ckflow("import", shared("ck/request18-mobilenets.tar.xz"))
    rows = list(csv.DictReader(ckflow("show experiment points --format csv").out.splitlines()))
    assert len(rows) == 144
    for row in rows:
        assert ("suspect" in row["warnings"]) == ("17.12" in row["library"] and row["resolution"] != "128")
    table = ckflow(
        "show experiment points --where", "resolution == 224 and multiplier == 1 and conv_method == 'direct'"
    )
    assert "top1 is 0.616 on 500 images with library ArmCL 17.12" in " ".join(table.out.split())
