import json
import subprocess
import tarfile

import pytest

from tests.support import median, tool, write


def imported(ckflow, path):
    ckflow("import -e found", path)
    return ckflow("show experiment points found --format json").json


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


def write_ck_entry(folder):
    """Two MobileNets points, in the layout of CK's own study."""
    write(folder / ".cm/meta.json", json.dumps({"tags": ["tiny"], "meta": {"dataset_size": 500}}))
    for uid, resolution, seconds, top1 in (("a", 128, [0.010, 0.012, 0.011], 0.4), ("b", 224, [0.03] * 3, 0.5)):
        env = {"CK_ENV_MOBILENET_WIDTH_MULTIPLIER": 0.25, "CK_ENV_MOBILENET_RESOLUTION": resolution}
        runs = [{"run": {"prediction_time_avg_s": time}} for time in seconds]
        point = {"choices": {"data_uoa": "mobilenets-armcl-opencl", "env": env}, "characteristics_list": runs}
        write(folder / f"ckp-{uid * 16}.0001.json", json.dumps(point))
        accuracy = {"top1#repeats": 1, "top1#min": top1, "top5#min": top1 + 0.25}
        flat = {f"##characteristics#run#accuracy_{key}": value for key, value in accuracy.items()}
        write(folder / f"ckp-{uid * 16}.flat.json", json.dumps(flat))


def test_a_ck_archive_is_imported_once_then_shown_and_reported(ckflow, tmp_path):
    write_ck_entry(tmp_path / "entry")
    with tarfile.open(tmp_path / "study.tar.xz", "w:xz") as archive:
        archive.add(tmp_path / "entry", "experiment/entry")
    for added in (2, 0):
        rows = ckflow("import --format json study.tar.xz").json
        assert rows == [{"experiment": "study", "added": added, "already there": 2 - added}]

    points = {point["uid"]: point for point in ckflow("show experiment points study --format json").json}
    small, large = points["a" * 16], points["b" * 16]
    assert (small["program"], small["choices"]["resolution"], large["choices"]["resolution"]) == (
        "mobilenets",
        128,
        224,
    )
    assert small["characteristics"]["latency_ms"]["samples"] == [10, 12, 11]
    assert [median(large, name) for name in ("latency_ms", "top1", "top5", "images")] == [30, 0.5, 0.75, 500]
    ckflow("report study -o report.html")
    assert "a" * 8 in (tmp_path / "report.html").read_text()
