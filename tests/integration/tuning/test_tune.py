import json

import pytest

from tests.helpers.editable import copy_with_library
from tests.support import median

BOWL = """
choices:
  x: {default: 0, values: 0..30}
  y: {default: 0, values: 0..9}
  size: {default: 1, tune: false}
constraints: ["x != 5"]
run: {command: [sh, -c, 'echo cost $(( 10 + ({x} - 20 * {size}) * ({x} - 20 * {size}) + {y} )) gain $(( {x} + 1 ))']}
metrics:
  cost: {better: lower, pattern: 'cost (\\d+)'}
  gain: {better: higher, pattern: 'gain (\\d+)'}
"""


def of_purpose(points, purpose):
    return [point for point in points if point["method"]["purpose"] == purpose]


def test_the_winner_is_confirmed_against_the_default_and_resuming_adds_only_what_is_missing(ckflow, program):
    program(BOWL)
    first = ckflow("tune p -e t --budget 20 --format json").json
    assert ckflow("tune p -e t --budget 20 --format json").json == first
    said = ckflow("tune p -e t --budget 60").out
    assert "x=20 y=0" in said and "41x" in said  # 410 over 10
    points = ckflow("show experiment points t --format json").json
    trials = [(point["choices"]["x"], point["choices"]["y"]) for point in of_purpose(points, "search")]
    assert len(trials) == len(set(trials)) == 60 and all(x != 5 for x, _ in trials)
    assert {point["uid"] for point in of_purpose(first, "search")} < {point["uid"] for point in points}
    assert any(point["method"]["stopped"] == "clearly slow" for point in points)
    (best,) = ckflow("show experiment best t --format json").json
    assert (median(best, "cost"), best["method"]["purpose"]) == (10, "contest")


@pytest.mark.slow
def test_each_problem_gets_its_own_winner_and_two_objectives_get_a_front(ckflow, program):
    program(BOWL)
    ckflow("tune p -s size=0,1 -s x=0,10,20 -s y=0 --strategy grid")
    best = ckflow("show experiment best --format json").json
    assert {point["choices"]["size"]: point["choices"]["x"] for point in best} == {0: 0, 1: 20}
    assert "Pareto" in ckflow("tune p -s x=18..22 -s y=0,1 --minimize cost --maximize gain").out
    front = ckflow("show experiment pareto --format json").json
    assert {(point["choices"]["x"], point["choices"]["y"]) for point in front} == {(20, 0), (21, 0), (22, 0)}


@pytest.mark.parametrize(("given", "is_said"), [("50,60", True), ("0,60", False), ("20,60", False)])
def test_a_winning_default_outside_the_given_values_is_said(ckflow, program, given, is_said):
    program(BOWL.replace("0..30", "0..60"))
    assert ("the default, which has x=0 in place" in ckflow(f"tune p -s x={given} -s y=0").out) == is_said


def test_candidates_that_hang_or_crash_are_recorded_and_tuning_goes_on(ckflow):
    command = "case {n} in 1) sleep 30;; 2) kill -SEGV $$;; esac"
    points = ckflow("tune -s n=1..3 --timeout 0.5 --format json --command", command).json
    statuses = {point["choices"]["n"]: point["status"] for point in of_purpose(points, "search")}
    assert statuses == {1: "timeout", 2: "crashed", 3: "ok"}
    assert "no configuration worked" in ckflow("tune -s n=1,2 --command 'false {n}'", code=1).err


def test_a_budget_of_time_ends_the_search_of_a_billion_configurations(ckflow):
    axes = " ".join(f"-s {name}=1..1000" for name in "abc")
    assert ckflow(f"tune {axes} --budget 0.3s --format json --command 'true {{a}} {{b}} {{c}}'").json


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("p --budget soon", "10m"),
        ("p --minimize cots", "Did you mean 'cost'"),
        ("p --minimize joules", "gave no metric 'joules'"),
        ("p -s x=1 -s y=1", "nothing to tune"),
        ("p -s x=5 -s y=1,2", "no valid configuration"),
    ],
)
def test_what_cannot_be_tuned_is_refused(ckflow, program, line, message):
    program(BOWL)
    assert message in ckflow(f"tune {line}", code=2).err


KERNELS = """
import numpy as np

BODIES = {"good": "x[0] = 1;", "fine": "x[0] = 1.0f;", "wrong": "x[0] = 2;", "broken": "x[0] = ;",
          "hangs": "while (x[0] != 5) x[0] = 1;", "crashes": "x[(long)1 << 45] = 1;"}

def steps(trial, plan, timing):
    x = plan.buffer(4)
    source = "kernel void f(global volatile float *x) { %s }" % BODIES[trial.choices["body"]]
    plan.time("t", [plan.kernel(source, "f", [x], [1], [1])], timing)
    plan.expect("x", x, plan.data(np.ones(1, np.float32)), 0)

def check(trial, output):
    return {"ms": output.outcome.timings["t"]}
"""


@pytest.mark.system  # waits for a timeout that a loaded machine must not reach
def test_kernels_that_share_a_process_survive_each_others_faults(ckflow, program, opencl):
    bodies = "[good, hangs, wrong, crashes, broken, fine]"
    text = "deps: {cl: {tags: [opencl, cpu]}}\nhooks: h.py\nmetrics: {ms: {better: lower}}\n"
    program(f"{text}choices: {{body: {bodies}}}", h_py=KERNELS)
    points = of_purpose(ckflow("tune p --strategy grid --timeout 6 --format json").json, "search")
    assert [point["status"] for point in points] == ["ok", "timeout", "wrong_result", "crashed", "build_failed", "ok"]


def plant_slow_default(workspace):
    """Rules that are surely poor, so that a short search beats them on any machine."""
    copy_with_library(workspace.root / "programs", "gemm", "mobilenets", "convolution")
    with (workspace.root / "programs/nn_kernels/rules.py").open("a") as file:
        file.write(
            "\n\ndef default_tiling(device, shape, strategy=''):\n    return Tiling(strategy or 'native', 1, 1, 1)\n"
        )


@pytest.mark.slow
def test_later_runs_use_the_winner_until_told_not_to_or_its_settings_change(ckflow, points, workspace, opencl):
    plant_slow_default(workspace)
    ckflow("tune gemm -s shape=96x128x200 -s strategy=native -s m0=4 -s n0=16 -s k0=1 -s row_tiles=1,4")
    (winner,) = (json.loads(path.read_text()) for path in workspace.root.glob("tuned/*/*.json"))
    tuned, other = points("gemm -s shape=96x128x200x1,8x8x8")
    assert [*tuned["details"]["tuned"]["winners"].values()] == [winner["uid"]]
    assert tuned["details"]["tiling"]["m0"] == 4 and "tuned" not in other["details"]
    assert points("gemm -s shape=96x128x200 --no-tuned")[0]["details"]["tiling"]["m0"] == 1
    path = workspace.root / "programs/gemm/program.yaml"
    path.write_text(path.read_text().replace("settings_version: 1", "settings_version: 2"))
    assert "tuned" not in points("gemm -s shape=96x128x200")[0]["details"]


def test_tune_says_that_its_winner_was_unchecked_or_unopposed(ckflow, program):
    hooks = "def check(trial, output): trial.warnings.append('output unchecked: no reference')"
    text = "choices: {ms: [2, 1]}\nhooks: hooks.py\nrun: {command: 'echo {ms}'}\n"
    text += "metrics: {t: {pattern: '(\\d)', better: lower}}"
    program(text, hooks_py=hooks)
    said = ckflow("tune p").out
    assert "output unchecked: no reference" in said and "Only one candidate" not in said
    assert "Only one candidate was tried" in ckflow("tune p --budget 1").out
