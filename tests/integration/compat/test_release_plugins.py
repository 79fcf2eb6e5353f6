"""Programs, hooks and packages written for release 0.1.0 keep working. Never bring their text up to date."""

import shutil
import subprocess
import sys

import pytest

from tests.helpers.release import copy_from_git
from tests.support import ROOT, write

DETECT = """
    from ckflow.build.tools import C_COMPILER, build_tool
    from ckflow.deps.env import Found
    from ckflow.deps.search import Search
    from ckflow.model.abi import abi_of
    from ckflow.model.errors import InputError
    from ckflow.model.files import read_text
    from ckflow.model.hashing import hash_file, hash_of
    from ckflow.model.notices import log
    from ckflow.opencl.execution import SOURCES
    from ckflow.opencl.probing import Prober

    def detect(search: Search):
        runner = build_tool(SOURCES, search.resolve(C_COMPILER), search.link, search.host, loads_libraries=True)
        assert Prober(search.link, runner, "/no/library", "").devices()[0] == []
        search.link.depot.must(f"test -d {search.link.depot.root}", "look")
        assert search.link.transport.is_local and search.link.native_abi == abi_of(search.output("uname -m"))
        yield Found(name="word", path=search.keep("word", "7"), fingerprint=hash_of(7))
"""
HOOKS = """
    import numpy as np
    from ckflow.deps.env import Env
    from ckflow.measure.trial import Output, Setting, Trial
    from ckflow.model.device import Device
    from ckflow.model.errors import Unsupported, WrongResult
    from ckflow.model.files import write_atomically
    from ckflow.model.values import Config, Scalar, describe
    from ckflow.opencl.families import family_of
    from ckflow.opencl.plan import MAX_PACK_BYTES, Buffer, Launch, Plan, Timing
    from ckflow.search.space import Space
    from ..common.knobs import TILING_KNOBS, asked_knobs, summary, tiling_space, tiling_with
    from ..common.product import Epilogue, Product
    from ..common.sources import HERE, blocks, source
    from ..mobilenets import generated, graph, images, knobs, layers, network, reference, scoring, trained, writing

    def complete(setting: Setting):
        assert setting.offer.device == setting.device and (HERE / "epilogue.cl").is_file()
        setting.details["winners"] = len(setting.winners.all)

    def steps(trial: Trial, plan: Plan, timing: Timing):
        assert trial.machine.link.depot.root and trial.machine.workspace.cache in trial.cache.parents
        buffer = plan.buffer(4)
        text = "kernel void put(global float *x) { *x = N; }"
        launch = plan.kernel(text, "put", [buffer], [1], [1], {"N": open(trial.deps["word"].path).read()})
        plan.time("put", [launch], timing)
        plan.expect("x", buffer, plan.data(np.float32([7])), 0)

    def check(trial: Trial, output: Output):
        return {"ms": output.outcome.timings["put"]}
"""
NOTEBOOK = """
import ckflow, pathlib

def status():
    return ckflow.run("activation", choices={"shape": "64"}, repetitions=1, warmup=0)["status"].item()

def append(name, text):
    with pathlib.Path("ckflow/nn/kernels", name).open("a") as file:
        file.write(text)

print(status())
append("types.cl", "#error edited")
print(status())
append("sources.py", "def source(*files): raise ValueError")
print(status())
"""


def test_a_users_program_hooks_and_package(points, program, workspace, opencl):
    write(workspace.root / "packages/word/package.yaml", "tags: [word]\nwhere: target\ndetect: detect.py\n")
    write(workspace.root / "packages/word/detect.py", DETECT)
    deps = "deps: {cl: {tags: [opencl]}, word: {tags: [word]}}\n"
    program(f"{deps}hooks: h.py\nshares: [common, mobilenets]\nmetrics: {{ms: {{better: lower}}}}\n", h_py=HOOKS)
    (point,) = points("p")
    assert (point["status"], point["details"]["winners"]) == ("ok", 0)
    assert "ckflow/nn/kernels/types.cl" in point["source"]["files"]


@pytest.mark.parametrize("has_common", [True, False])
def test_a_workspace_copy_of_the_releases_gemm(points, workspace, opencl, has_common):
    folders = ["programs/gemm", "programs/common"] if has_common else ["programs/gemm"]
    copy_from_git(workspace, "6c81801", *folders)
    (point,) = points("gemm -s shape=8x8x8")
    assert point["status"] == "ok"
    assert ("../common/types.cl" in point["source"]["files"]) == has_common


@pytest.mark.slow
def test_a_process_that_lives_on_runs_the_edited_library(opencl, tmp_path):
    for name in ("ckflow", "programs", "packages"):
        shutil.copytree(ROOT / name, tmp_path / name)
    printed = subprocess.check_output([sys.executable, "-c", NOTEBOOK], cwd=tmp_path, text=True)
    assert printed.split() == ["ok", "build_failed", "crashed"]
