"""Profiles of a model's operators, a plan's kernels and a Python program, through the real tools."""

import gzip
import statistics
import sys
from collections import Counter

import msgspec
import numpy as np
import pytest
from onnx import TensorProto, helper

from ckflow.schema.profile import Profile, rounds_of
from tests.helpers.tiny_models import save_onnx
from tests.support import write

PROFILED = "--profile --max-time 1 --yes"


@pytest.fixture
def profile_of(workspace):
    def read(point, kind):
        assert kind in point["source"].get("profiles", {}), point["warnings"]
        (path,) = workspace.root.glob(f"experiments/**/*{point['source']['profiles'][kind][4:]}*")
        return msgspec.json.decode(gzip.decompress(path.read_bytes()), type=Profile)

    return read


def typical_ms(profile, name):
    return statistics.median(ms for times in rounds_of(profile) for (frame,), ms in times.items() if frame.name == name)


def test_equal_products_agree_and_one_of_four_times_the_work_stands_out(points, profile_of, tmp_path):
    columns = {"one": 256, "two": 256, "wide": 1024}
    sources = ["x", *columns]
    nodes = [helper.make_node("MatMul", [a, f"w_{b}"], [b], name=b) for a, b in zip(sources, columns, strict=False)]
    weights = {f"w_{name}": np.full((256, count), count**-1.1, np.float32) for name, count in columns.items()}
    x, y = ("x", TensorProto.FLOAT, [32, 256]), ("wide", TensorProto.FLOAT, [32, 1024])
    save_onnx(tmp_path / "m.onnx", nodes, [x], [y], weights)
    (point,) = points(f"m.onnx -s threads=1 {PROFILED}")
    profile = profile_of(point, "operators")
    assert list(point["source"]["profiles"]) == ["operators"]
    assert (profile.per, len(profile.rounds), {frame.type for frame in profile.frames}) == ("inference", 5, {"MatMul"})
    one, two, wide = (typical_ms(profile, f"{name} MatMul") for name in columns)
    assert 0.6 < one / two < 1 / 0.6
    assert wide > 2.5 * two
    assert [row["layer"] for row in point["details"]["profile"]] == [frame.name for frame in profile.frames]


HOOKS = """
import numpy as np

SOURCE = '''
kernel void spin(global float *x, int steps) { for (int i = 0; i < steps; i++) x[0] = x[0] * 0.5f + 1; }
kernel void keep(global float *x) { x[1] = x[0]; }
'''


def steps(trial, plan, timing):
    x = plan.upload(np.zeros(2, np.float32))
    short, long = (plan.kernel(SOURCE, "spin", [x, count], [1], [1]) for count in (20_000, 200_000))
    plan.time("all", [short, long, plan.kernel(SOURCE, "keep", [x], [1], [1])], timing, metric="time_ms")
    plan.expect("x", x, np.float32([2, 2]), 0)


def check(trial, output):
    return {"time_ms": output.outcome.timings["all"]}
"""


def test_each_launch_of_any_plan_has_its_own_time(program, points, profile_of):
    program("deps: {opencl: {tags: [opencl]}}\nhooks: hooks.py\nmetrics: {time_ms: {unit: ms}}", hooks_py=HOOKS)
    (point,) = points(f"p {PROFILED}")
    profile = profile_of(point, "kernels")
    names = [(frame.name, frame.type) for frame in profile.frames]
    assert (len(profile.rounds), names) == (5, [("spin", "spin"), ("spin #2", "spin"), ("keep", "keep")])
    assert typical_ms(profile, "spin #2") > 4 * typical_ms(profile, "spin")


def test_a_plan_with_its_own_profile_of_kernels_gets_none_of_the_runner(program, points, profile_of):
    hooks = HOOKS.replace("import numpy", "from ckflow.hooks import Frame, make_profile\nimport numpy").replace(
        "    x = plan", "    trial.add_profile(make_profile('kernels', [{(Frame('own'),): 1}]))\n    x = plan"
    )
    program("deps: {opencl: {tags: [opencl]}}\nhooks: hooks.py\nmetrics: {time_ms: {unit: ms}}", hooks_py=hooks)
    (point,) = points(f"p --repetitions 1 {PROFILED}")
    assert list(point["source"]["profiles"]) == ["kernels"]
    assert [frame.name for frame in profile_of(point, "kernels").frames] == ["own"]


SCRIPT = """
import subprocess, sys, threading, time

def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))

def in_thread():
    spin(0.15)

def in_child():
    spin(0.4)

if sys.argv[1:]:
    in_child()
else:
    subprocess.run([sys.executable, __file__, 'a;"b'], check=True)
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()
"""


def test_pythons_frames_cover_threads_and_children_and_not_waiting(sshd, points, profile_of, tmp_path):
    write(tmp_path / "work.py", SCRIPT)
    (point,) = points(f"{PROFILED} -t board --input work.py --command", f"{sys.executable} -S work.py")
    profile = profile_of(point, "python")
    spent = Counter()
    for times in rounds_of(profile):
        for stack, ms in times.items():
            spent.update({(frame.name, frame.module): ms for frame in stack})
    assert spent["in_child", "work.py"] > spent["in_thread", "work.py"] > 0
    assert spent["spin", "work.py"] > 5 * (spent["run", "subprocess.py"] + spent["Thread.join", "threading.py"])
    assert not spent["call", "subprocess.py"]
