"""Runtimes, formats and tasks from another distribution. They are the example's, whole or with one fault."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

from ckflow.nn.plugins import FORMATS, RUNTIMES, TASKS
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.program_file import find_program
from ckflow.util.notices import warn_once
from tests.helpers.small_models import convolution_sample
from tests.support import ROOT, median, write

EXAMPLE = ROOT / "tests/fixtures/example-plugin/ckflow_example"
ONCE = "--repetitions 1 --warmup 0 --format json -e x"
DENSE = "inference -s model=m.dense"


@pytest.fixture
def install(distribution, workspace, tmp_path):
    """Installs the example, with some text replaced."""
    with (tmp_path / "m.dense").open("wb") as file:
        np.savez(file, weights=np.float32([[1, 2], [3, 4]]))

    def make(old="", new=""):
        files = {f"acme/{name}": (EXAMPLE / name).read_text() for name in ("models.py", "run_model.py")}
        assert any(old in text for text in files.values())
        files = {name: text.replace(old, new) for name, text in files.items()}
        entries = {
            "formats": {"dense": "acme.models:DENSE"},
            "runtimes": {"numpy": "acme.models:NUMPY"},
            "tasks": {"positive": "acme.models:POSITIVE"},
        }
        distribution("acme", entries, {"acme/__init__.py": "", **files})

    return make


def test_the_bundled_ones_count_as_the_programs_source(workspace):
    for name, groups in (("inference", [RUNTIMES, FORMATS, TASKS]), ("mobilenets", [RUNTIMES, FORMATS])):
        sources = set(ProgramSources(find_program(workspace, name), workspace).all.values())
        for group in groups:
            for plugin in group.plugins:
                assert Path(importlib.util.find_spec(plugin.entry.module).origin).resolve() in sources


@pytest.mark.slow
def test_a_new_format_runtime_and_task_are_checked_scored_and_recorded(ckflow, install):
    install()
    line = f"run {DENSE} -s task=none,positive -s tries=3 -s threads=1,2 -s precision=all {ONCE}"
    plain, scored = ckflow(line).json
    assert plain["choices"] == {"model": "m.dense", "runtime": "numpy", "batch_size": 1, "task": "none"}
    assert plain["details"]["output_error"] < 1e-6 and not plain.get("deps")
    assert (median(scored, "positive"), median(scored, "tried")) == (pytest.approx(2 / 3), 3)
    assert scored["characteristics"]["positive"]["out_of"] == "tried"
    assert [used["kind"] for used in scored["source"]["plugins"]] == ["formats", "runtimes", "tasks"]
    assert "positive" in ckflow("show experiment points x").out
    assert [point["uid"] for point in ckflow(line).json] == [plain["uid"], scored["uid"]]
    install("< 1000 and", "< 999 and")
    assert "change to the plug-in" in ckflow(f"run {DENSE} {ONCE}").err


@pytest.mark.slow
def test_an_outside_runtime_stands_beside_a_bundled_one_which_does_not_depend_on_it(ckflow, install, tmp_path):
    convolution_sample(tmp_path / "m.onnx")
    (before,) = ckflow(f"run m.onnx {ONCE}").json
    install()
    bundled, outside = sorted(ckflow(f"run m.onnx -s runtime=all {ONCE}").json, key=lambda one: one["created"])
    assert bundled == before
    assert outside["choices"]["runtime"] == "numpy" and outside["details"]["output_error"] < 1e-5
    assert list(outside["deps"]) == ["onnxruntime_reference"]


def test_a_runtime_gets_the_dependency_that_it_declares(ckflow, install, workspace, tmp_path):
    install("    formats = (", '    deps = {"words": {"tags": ["word-list"]}}\n    formats = (')
    write(workspace.root / "packages/word-list/package.yaml", (EXAMPLE / "packages/word_list/package.yaml").read_text())
    ckflow("detect word-list --path", write(tmp_path / "few.words", "one two").parent)
    (point,) = ckflow(f"run {DENSE} {ONCE}").json
    assert point["deps"]["words"]["fingerprint"]
    assert "words" not in find_program(workspace, "inference").requirements({"model": "a.onnx", "runtime": "opencl"})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("inputs[0] @ weights", "inputs[0] @ weights.T", "off the host's reference"),
        ("inputs[0] @ weights", "inputs[0] @ np.float64(weights)", "gave float64 for y"),
        ("TimedRun(latencies_ms", "TimedRun([1e3 * ms + 1e3 for ms in latencies_ms]", "from a process of"),
        ("TimedRun(latencies_ms", "TimedRun([]", "gave no latency"),
        ("load_ms, first_ms, 1", "-1, first_ms, 1", "negative"),
        ("in range(len(inputs))", "in range(1)", "for each of 4 sets"),
        ('"tried": len(sets)', '"latency_ms": 1', "not among its metrics"),
        ("hits / len(sets)", "np.nan", "not a finite number"),
        ("weights).astype(np.float32)]", "weights)]", "the reference of the format dense gave float64"),
    ],
)
def test_what_a_plug_in_returns_is_checked(ckflow, install, old, new, message):
    install(old, new)
    (point,) = ckflow(f"run {DENSE} -s task=positive {ONCE}", code=1).json
    assert point["status"] == "wrong_result" and message in point["message"]


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ('deps = {"a": {"tag": []}}', "deps.a"),
        ('choices = {"threads": {"default": 3}}', "'threads', which the program"),
        ('deps = {"dims": {"tags": ["a"]}}', "'dims' cannot name"),
    ],
)
def test_a_broken_one_costs_one_warning_or_an_error_if_asked_for(ckflow, install, tmp_path, declared, cause):
    install("    formats = (", f"    {declared}\n    formats = (")
    convolution_sample(tmp_path / "m.onnx")
    done = ckflow("run m.onnx -s runtime=all --dry-run --format json")
    assert [row["runtime"] for row in done.json] == ["onnxruntime"]
    assert done.err.count("the runtime 'numpy' of acme is broken") == 1
    warn_once.cache_clear()
    said = ckflow("run m.onnx -s runtime=numpy", code=2).err
    assert cause in said.partition("error")[2] and said.count("of acme is broken") == 1


def test_a_program_whose_points_would_not_record_it_cannot_use_it(ckflow, install, program):
    install()
    own = (ROOT / "programs/inference/program.yaml").read_text().replace("name: inference", "")
    own = own.replace("plugins: ckflow.runtimes", "").replace(
        "plugins: ckflow.formats, by_suffix: true, opens: true,", ""
    )
    program(own, hooks_py=(ROOT / "programs/inference/hooks.py").read_text())
    assert "add `plugins: ckflow.runtimes`" in ckflow("run p -s model=m.dense", code=2).err
