"""`Trial.build_tool`, by which hooks get a harness for the target."""

import re
import subprocess

import pytest

from tests.support import median, tool

PROGRAM = r"""
hooks: hooks.py
metrics:
  answer: {pattern: 'answer (\d+)'}
"""
HOOKS = """
from pathlib import Path

def prepare(trial):
    sources = sorted(Path(__file__).parent.glob("*.c*"))
    trial.command = [trial.build_tool("answer", sources, ["-DFACTOR=7"])]
"""
HARNESS_HOOKS = """
from ckflow.hooks import Unsupported
from ckflow.nn.runtimes.native import COMMON_SOURCES, HARNESS

def prepare(trial):
    harness = trial.build_tool("harness", [*COMMON_SOURCES, HARNESS / "RUNTIME.c"])
    trial.details["harness"] = harness
    trial.details["said"] = trial.call([harness, "load", "/absent.so", "model", "", 0, "", "", 0, 0, 0, "", 0, 0]).log
    raise Unsupported("there is nothing to time")
"""


def test_c_and_cpp_are_built_into_one_tool(program, points):
    tool("g++")
    # `new` is a name in C alone.
    six = "int six(void) { int new = 6; return new; }"
    main = '#include <iostream>\nextern "C" int six();\nint main() { std::cout << "answer " << six() * FACTOR; }'
    program(PROGRAM, hooks_py=HOOKS, six_c=six, main_cpp=main)
    (point,) = points("p")
    assert median(point, "answer") == 42


@pytest.mark.parametrize(
    ("runtime", "qemu", "triple"),
    [("litert", "qemu-aarch64", "aarch64-linux-gnu"), ("onnxruntime", "qemu-arm", "arm-linux-gnueabihf")],
)
def test_a_cross_built_harness_starts_and_asks_for_no_recent_glibc(ckflow, program, points, runtime, qemu, triple):
    tool(f"{triple}-gcc")
    ckflow("add target arm --launcher", f"{tool(qemu)} -L /usr/{triple}")
    program(PROGRAM, hooks_py=HARNESS_HOOKS.replace("RUNTIME", runtime))
    (point,) = points("p -t arm", code=1)
    assert "the library does not load: /absent.so" in point["details"]["said"]
    versions = subprocess.check_output([tool("readelf"), "--version-info", point["details"]["harness"]], text=True)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", versions))) <= 17
