import csv
import json
import statistics
import subprocess
import tarfile

import pytest

from tests.support import median, shared, tool, write

ARCHIVES = {"request18-mobilenets": 144, "gemmbench": 109, "rpi3-compiler-flags": 91, "hog-early-layout": 20}


def imported(ckflow, path):
    ckflow("import -e found", path)
    return ckflow("show experiment points found --format json").json


@pytest.mark.parametrize(("name", "total"), ARCHIVES.items())
def test_ck_archives_import_whole_and_once(ckflow, name, total, tmp_path):
    archive = shared(f"ck/{name}.tar.xz")
    for added in (total, 0):
        rows = ckflow("import --format json", archive).json
        assert rows == [{"experiment": name, "added": added, "already there": total - added}]
    with tarfile.open(archive) as tar:
        uids = {path.rpartition("ckp-")[2][:16] for path in tar.getnames() if "ckp-" in path}
    points = ckflow("show experiment points --format json").json
    assert {point["uid"] for point in points} == uids and "\\u0000" not in json.dumps(points)
    statuses = [point["status"] for point in points]
    assert statuses.count("wrong_result") == (61 if name == "gemmbench" else 0)
    assert statuses.count("build_failed") == (60 if name.startswith("rpi3") else 0)
    ckflow("report -o", tmp_path / "report.html")


def test_mobilenets_points_match_the_published_figures(ckflow):
    points = {point["uid"]: point for point in imported(ckflow, shared("ck/request18-mobilenets.tar.xz"))}
    with shared("ck/request18-mobilenets-expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(points)
    for row in rows:
        point = points[row["point"]]
        choices, samples = point["choices"], point["characteristics"]["latency_ms"]["samples"]
        assert (choices["multiplier"], choices["resolution"]) == (float(row["width"]), int(row["resolution"]))
        assert choices.get("conv_method") == {"0": "gemm", "1": "direct", "": None}[row["conv_hint"]]
        assert point["deps"]["library"]["version"] == row["library"].removeprefix("tensorflow-")
        found = [len(samples), min(samples), median(point, "latency_ms"), statistics.mean(samples), max(samples)]
        stated = [float(row[key]) for key in ("n", "min_ms", "median_ms", "mean_ms", "max_ms")]
        assert found == pytest.approx(stated, abs=0.0051)
        scores = [float(row[key]) for key in ("top1", "top5", "accuracy_images")]
        assert [median(point, name) for name in ("top1", "top5", "images")] == scores
        assert point["features"]["platform"]["model"] == "HiKey960" and "request" in point["details"]["tags"]
    table = ckflow("show experiment points").out
    assert "scattered (136 of 144 points)" in table and "suspect (" in table and " top1 " in table
    assert "0.062" in ckflow("compare library=request library=17.12").out


def test_own_points_compare_with_the_published_ones(ckflow, points, opencl):
    ckflow("import -e hikey", shared("ck/request18-mobilenets.tar.xz"))
    points("mobilenets -s multiplier=0.25 -s resolution=128 -e mine")
    result = ckflow("compare hikey mine --format json").json
    assert len(result["pairs"]) == len(result["geometric_means"]) == 5  # one for each library
    assert result["differences"]["platform"]["a"] == ["HiKey960"]


def test_a_lone_features_file_shows_its_platform(ckflow):
    assert "Cortex-A73" in ckflow("import", shared("ck/hikey960.features.json")).out
    (point,) = ckflow("show experiment points --format json").json
    clusters = [(cluster["core"], len(cluster["cpus"])) for cluster in point["features"]["cpu"]["clusters"]]
    assert clusters == [("Cortex-A53", 4), ("Cortex-A73", 4)]
    assert (point["features"]["gpgpu"]["name"], point["features"]["gpgpu"]["architecture"]) == ("Mali-G71", "Bifrost")


def test_every_subpoint_counts_and_a_bad_file_keeps_out_only_its_point(ckflow, tmp_path):
    def subpoint(name, *times):
        runs = [{"run": {"execution_time": time, "frames ": "@@1,2,6"}} for time in times]
        write(tmp_path / "entry" / name, json.dumps({"choices": {"data_uoa": "p"}, "characteristics_list": runs}))

    subpoint(f"ckp-{'a' * 16}.0001.json", "1.5", 2)
    subpoint(f"ckp-{'a' * 16}.0002.json", 3)
    write(tmp_path / "entry" / f"ckp-{'b' * 16}.0001.json", '{"characteristics_list": 7}')
    assert "ckp-bbbb" in ckflow("import entry", code=1).err
    (point,) = ckflow("show experiment points entry --format json").json
    assert point["characteristics"]["execution_time"]["samples"] == [1.5, 2, 3]
    assert point["characteristics"]["frames"]["launches"] == [[1, 2, 6]] * 3


def test_hyperfine_results_and_their_replay_needs_consent(ckflow, tmp_path):
    words = ["-r4", "-i", "-L", "n", "0,3", "--export-json", "h.json", "touch ran; exit {n}"]
    subprocess.run([tool("hyperfine"), *words], check=True, capture_output=True)
    (tmp_path / "ran").unlink()
    good, bad = sorted(imported(ckflow, "h.json"), key=lambda point: point["choices"]["n"])
    own = json.loads((tmp_path / "h.json").read_text())["results"][0]
    assert good["characteristics"]["wall_s"]["samples"] == own["times"]
    assert median(good, "wall_s") == pytest.approx(own["median"]) and bad["status"] == "crashed"
    assert "touch ran; exit {n}" in ckflow("replay", good["uid"], code=2).err and not (tmp_path / "ran").exists()
    ckflow("replay --yes", good["uid"])
    assert (tmp_path / "ran").exists()


def test_a_log_of_the_arm_compute_library(ckflow, tmp_path):
    measurements = {
        "OpenCLTimer/reshape GWS[4,4,1] #0": {"raw": [1000, 2000, 3000], "unit": "us"},
        "OpenCLTimer/multiply GWS[8,8,1] LWS[4,4,1] #1": {"raw": ["4", "5", "9"], "unit": "ms"},
    }
    log = {
        "Version": "arm_compute_version=v21.02 Build options: {}",
        "CommandLine": "./benchmark_cl_gemm_native --example_args=64,32,16,1,4,4,8 --iterations=4",
        "tests": {"Examples/benchmark_cl_gemm_native": {"errors": [], "measurements": measurements}},
    }
    write(tmp_path / "out" / "native.gemmtuner_benchmark", json.dumps(log))
    (point,) = imported(ckflow, "out")
    assert point["choices"] == {"shape": "64x32x16", "config": "4,4,8"}
    assert point["characteristics"]["kernels_ms"]["launches"] == [[5, 7, 12]]
    assert "ci" not in point["characteristics"]["kernels_ms"]


@pytest.mark.parametrize(("name", "text"), [("a.json", "{"), ("a.json", "[1]"), ("a.tar.gz", "x"), ("a.csv", "a,b")])
def test_other_files_are_refused(ckflow, tmp_path, workspace, name, text):
    assert name in ckflow("import", write(tmp_path / name, text), code=2).err
    assert not list(workspace.root.glob("experiments/*"))
