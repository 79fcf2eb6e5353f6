"""Importing CK's published archives."""

import csv
import json
import statistics
import tarfile

import pytest

from tests.integration.results.test_import import imported
from tests.support import median, shared

ARCHIVES = {"request18-mobilenets": 144, "gemmbench": 109, "rpi3-compiler-flags": 91, "hog-early-layout": 20}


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
    assert "scattered (136 of 144 points, such as" in table and "suspect (" in table and " top1 " in table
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
