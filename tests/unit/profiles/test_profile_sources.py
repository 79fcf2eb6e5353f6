"""How operators, kernels and Python's samples become profiles."""

from types import SimpleNamespace

import pytest

from ckflow.analysis.profiles.changes import compare_profiles
from ckflow.nn.inference.operator_profile import operator_profile
from ckflow.nn.runtimes.onnxruntime import own_times
from ckflow.opencl.kernel_profile import kernel_profile
from ckflow.opencl.outcome import Outcome
from ckflow.opencl.sustained import Timed
from ckflow.profiling import python
from ckflow.schema.profile import FUNCTIONS, Frame, make_profile, rounds_of
from ckflow.util.errors import CkflowError


def node(name, operator, start, duration):
    return {"cat": "Node", "name": f"{name}_kernel_time", "args": {"op_name": operator}, "ts": start, "dur": duration}


def test_a_loops_body_counts_each_time_and_only_once():
    inference = [node("first", "Relu", 0, 10), node("body", "Add", 12, 30), node("body", "Add", 45, 20)]
    inference += [node("loop", "Loop", 10, 60), {"cat": "Session", "name": "model_run"}]
    assert own_times(inference * 2) == [{"first Relu": 10, "body Add": 50, "loop Loop": 10}] * 2


def test_operators_keep_their_types_and_copies_of_a_round_are_one_round():
    rows = [
        [{"layer": "a", "type": "Conv", "ms": ms}, {"layer": "b", "ms": 1}, {"layer": "b", "ms": 2}] for ms in (4, 5)
    ]
    profile = operator_profile(rows, "it")
    assert rounds_of(profile) == [{(Frame("a", type="Conv"),): ms, (Frame("b"),): 3} for ms in (4, 5)]
    assert not profile.warnings
    copies = operator_profile(rows[:1] * 5, "it")
    assert len(copies.rounds) == 1 and copies.warnings[0].startswith("one round:")
    with pytest.raises(CkflowError, match="no times of operators"):
        operator_profile([[]], "it")


@pytest.mark.parametrize(("after_ms", "verdict"), [(0.003, "same"), (0.008, "gained")])
def test_one_step_of_the_clock_is_no_finding(after_ms, verdict):
    def profile(ms):
        others = [[{"layer": name, "ms": 0.02 + number % 2 / 1000} for name in "bcd"] for number in range(5)]
        return operator_profile([[{"layer": "a", "ms": ms}, *rows] for rows in others], "it")

    changes = compare_profiles(profile(0.002), profile(after_ms))
    assert [row.verdict for row in changes.frames if row.frame.name == "a"] == [verdict]


def test_kernels_are_those_of_the_timing_with_a_metric_and_others_are_named():
    timed = [Timed("setup", "", {}, ["fill"]), Timed("whole", "time_ms", {}, ["a", "b", "a"])]
    timed.append(Timed("part", "", {}, ["b"]))
    in_a_case = Outcome(cases={"c": Outcome(launch_ms={"whole": [[1, 2, 3], [90, 2, 5], [2, 2, 4]]})})
    profile = kernel_profile(timed, [in_a_case])
    assert rounds_of(profile) == [
        {(Frame("a", type="a"),): 2, (Frame("b", type="b"),): 2, (Frame("a #2", type="a"),): 4}
    ]
    assert "lacks kernels of setup. " in profile.warnings[0]


@pytest.mark.parametrize(
    ("labels", "launch_ms", "cause"),
    [("tt", {"t": [[1]]}, "several timings"), ("t", {"t": [[0]]}, "gave no time"), ("t", {}, "failed before")],
)
def test_kernels_without_sure_times_have_no_profile(labels, launch_ms, cause):
    with pytest.raises(CkflowError, match=cause):
        kernel_profile([Timed(label, "", {}, ["k"]) for label in labels], [Outcome(launch_ms=launch_ms)])


def test_pythons_stacks_lose_their_processes_and_the_waiting_parent():
    parent = 'process 7:"python -c \nimport os; f(1) 2\n"'
    child = f'{parent};process 71:"sh -c a;b";process 72:"python x.py ";"'
    text = f"""{parent};<module> (<string>) 9
{child};<module> (/build/1f/x.py);C.f (my pack/a;b.py) 3
{child} 2
{parent};process 73:"python";g (pack/m.py) 4
{parent};process 74:"python";g (pack/m.py) 1
"""
    counts = python.read_stacks(text)
    assert counts == {
        "72": {(Frame("<module>", "x.py"), Frame("C.f", "my pack/a;b.py")): 3, (python.INTERPRETER,): 2},
        "73": {(Frame("g", "pack/m.py"),): 4},
        "74": {(Frame("g", "pack/m.py"),): 1},
    }
    assert not python.read_stacks("")


@pytest.mark.parametrize(
    ("words", "module", "suits"),
    [
        (["/env/bin/python3.12", "x.py"], None, True),
        (["sh", "-c", "cd a && python x.py"], None, True),
        (["sh", "-c", "cat python.txt /usr/lib/python3/x"], None, False),
        (["sh", "-c", "a;'/my env/python3' x.py"], None, True),
        (["pytest"], "libpython3.11.so.1.0", True),
        (["grep", "python", "file"], "grep", False),
    ],
)
def test_python_is_profiled_where_it_runs(words, module, suits):
    earlier = [make_profile(FUNCTIONS, [{(Frame("main", module),): 1}])] if module else []
    command = SimpleNamespace(words=words, earlier=earlier, dependency=str, is_asked_for=False)
    assert bool(python.start(command)) == suits
    command.is_asked_for = True
    assert python.start(command)


@pytest.mark.parametrize(
    ("samples", "others_s", "ms", "warnings"),
    [
        (100, 0, 400, ["incomplete"]),
        (240, 0, 960, []),
        (500, 0, 1000, ["busy"]),
        (500, 3, 1000, ["incomplete", "busy"]),
    ],
)
def test_pythons_times_never_exceed_its_own_cpu_time_and_a_gap_is_said(samples, others_s, ms, warnings):
    runs = f'{1 + others_s} 2=0.98 3={others_s}\nprocess 1:"p";process 2:"q";f (m.py) {samples}\n\0'
    command = SimpleNamespace(words=["python"], scratch="s", dependency=str, run=lambda words, times: None)
    command.shell = lambda script: runs if "cat runs" in script else ""
    recorder = python.PythonRecorder(command)
    assert recorder.record(1) == {(Frame("f", "m.py"),): ms}
    assert recorder.sample_ms == ms / samples
    assert [text.partition(":")[0] for text in recorder.warnings()] == warnings
