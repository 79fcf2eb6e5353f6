"""Distributions that pip really builds and installs: the example plug-in, the manual's, OpenVINO's and ckflow's own."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.helpers.small_models import casts, convolution_sample
from tests.support import COMMAND, ROOT, Result, median, write

EXAMPLE = ROOT / "tests/fixtures/example-plugin"
OPENVINO = ROOT / "plugins/openvino"
ONCE = "run --repetitions 1 --warmup 0 --format json -e x"


@pytest.fixture
def site(workspace, tmp_path, monkeypatch):
    """The user's site-packages, in which ckflow does not watch what hooks read."""
    folder = sysconfig.get_path("purelib", "posix_user", {"userbase": str(tmp_path / "user")})
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path / "user"))
    monkeypatch.setenv("PYTHONPATH", folder)
    return tmp_path / folder


def install(source, site):
    words = ["install", "-q", "--no-deps", "--no-build-isolation", "--no-index", "--no-compile", "--target"]
    subprocess.run([sys.executable, "-m", "pip", *words, site, source], check=True)


def call(line, *words):
    done = subprocess.run([*COMMAND, *shlex.split(line), *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Result(done.returncode, done.stdout, done.stderr)


def test_the_example_adds_a_program_a_package_a_format_and_a_transport(site, program, tmp_path):
    (bundled,) = call(f"{ONCE} sum -s size=1000").json
    install(EXAMPLE, site)
    assert call(f"{ONCE} sum -s size=1000").json == [bundled]
    rows = [row for row in call("show plugins --format json").json if row["distribution"] == "ckflow-example"]
    assert {row["kind"] for row in rows if row["loads"]} >= {"programs", "packages", "suites", "transports"}

    call("detect word-list --path", write(tmp_path / "few.words", "one two three").parent)
    (first,) = call(f"{ONCE} triangle").json
    assert [median(first, name) for name in ("sum", "formula", "words")] == [55, 55, 3]
    assert call(f"{ONCE} triangle").json == [first]
    helper = site / "ckflow_example/arithmetic.py"
    helper.write_text(helper.read_text().replace("// 2", "// 10"))
    again = call(f"{ONCE} triangle")
    assert median(again.json[0], "formula") == 11 and "change to the plug-in ckflow-example (hooks)" in again.err

    call("add target board --transport folder --option shell=sh --address", tmp_path / "board")
    program("results: laps\nrun: {command: 'echo lap $(basename $HOME) 4 ms'}")
    (point,) = call(f"{ONCE} p -t board").json
    assert (point["choices"]["benchmark"], median(point, "time_s")) == ("board", 0.004)
    assert [(used["kind"], used["name"], used["version"]) for used in point["source"]["plugins"]] == [
        ("transports", "folder", "1.0"),
        ("suites", "laps", "1.0"),
    ]
    assert call(f"{ONCE} p -t board").json == [point]
    target = tmp_path / "work space/targets/board.yaml"
    target.write_text(target.read_text().replace('"sh"', '"/bin/sh"'))
    assert "change to the plug-in folder (transports)" in call(f"{ONCE} p -t board").err

    call("import", write(tmp_path / "old.txt", "lap sort 8 ms"))
    (imported,) = call("show experiment points old --format json").json
    assert (median(imported, "time_s"), imported["source"]["plugins"][0]["name"]) == (0.008, "laps")


def test_the_example_passes_the_contracts_of_ckflows_wheel(site, tmp_path):
    install(ROOT, site)
    assert sorted(path.name.partition("-")[0] for path in site.iterdir()) == ["bin", "ckflow", "ckflow"]
    assert str(site / "ckflow/bundled/programs/sum") in json.loads(call("show program sum --format json").out)["folder"]
    assert [row for row in call("show plugins --format json").json if not row["loads"]] == []
    install(EXAMPLE, site)
    subprocess.run([sys.executable, "-m", "pytest", "-q", shutil.copy(EXAMPLE / "check_contracts.py", ".")], check=True)


def test_the_manuals_plug_in(site, tmp_path):
    text = (ROOT / "docs/plugins.md").read_text()
    for name, content in re.findall(r"```\w+\n# file: (\S+)\n(.*?)```", text, re.DOTALL):
        write(tmp_path / name, content)
    install_line, *lines = re.search(r"```sh\n(pip install .*?)```", text, re.DOTALL)[1].splitlines()
    install(install_line.split()[-1], site)
    environment = {**os.environ, "PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"}
    printed = [subprocess.check_output(line, shell=True, env=environment, text=True) for line in lines]
    assert "ckflow-laps" in printed[0] and "2.5" in printed[1] and " passed" in printed[2]


def test_openvino_passes_its_own_tests(site, tmp_path):
    install(OPENVINO, site)
    words = ["-q", "-p", "no:cacheprovider", "--basetemp", tmp_path / "tests", OPENVINO]
    subprocess.run([sys.executable, "-m", "pytest", *words], check=True)


def test_openvino_is_checked_beside_onnx_runtime_on_a_board(site, sshd, tmp_path):
    install(OPENVINO, site)
    model = convolution_sample(tmp_path / "model.onnx").path
    points = call(f"{ONCE} -s runtime=onnxruntime,openvino -t board --yes", model).json
    assert [point["choices"]["runtime"] for point in points] == ["onnxruntime", "openvino"]
    for point in points:
        assert point["details"]["precision"] == "fp32"
        assert point["details"]["output_error"] < 1e-5

    # Its signature lists the inputs and outputs in another order than its graph does.
    model = casts(tmp_path / "casts.tflite", ["int32", "float32", "uint8"])
    (point,) = call(f"{ONCE} -s runtime=openvino -s batch_size=2 -t board", model).json
    assert point["details"]["output_error"] == 0
