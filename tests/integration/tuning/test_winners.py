"""What winners are kept under."""

import json

import pytest

from tests.support import write

PART = """
from ckflow.tuning.space import Space

SOURCE = "kernel void f(global float *x) { x[0] = 1; }"

def search_space(setting):
    return Space({"cost": [1, 9]})

def complete(setting):
    setting.choices |= setting.winner("part", {})

def steps(trial, plan, timing):
    plan.time("t", [plan.kernel(SOURCE, "f", [plan.buffer(4)], [1], [1])], timing)

def check(trial, output):
    return {"ms": trial.choices["cost"]}
"""
WHOLE = """
def complete(setting):
    setting.details["cost"] = setting.winner("part", {}).get("cost", 9)
"""
IN_PARTS = """
def parts(setting):
    return "part", [{}]

def check(trial, output):
    return {"ms": 5 if trial.details["cost"] == 9 else trial.choices["tuned_ms"]}
"""
KEPT, DROPPED = "Later runs use these winners", "winners were dropped"
OPENCL = "deps: {cl: {tags: [opencl]}}\nhooks: h.py\n"


def test_winners_follow_the_tuned_programs_own_kernels_wherever_they_are(ckflow, points, program, opencl, workspace):
    part = program(OPENCL + "choices: {cost: 9}\nmetrics: {ms: {better: lower}}", "part", h_py=PART)
    whole = program(OPENCL + "run: {command: ['true']}", "whole", h_py=WHOLE, own_cl="// no part's kernel")

    def cost():
        return points("whole")[0]["details"]["cost"]

    ckflow("tune part --strategy grid")
    write(part / "notes.md", "no code")
    write(whole / "more.cl", "")
    assert cost() == 1
    write(part / "h.py", PART.replace("= 1; }", "= 2; }"))
    assert cost() == 9

    # A winner that does not say what the Python was cannot vouch for a kernel that is written in it.
    write(part / "h.py", PART)
    assert cost() == 1
    (path,) = workspace.root.glob("tuned/*/*.json")
    path.write_text(json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key != "code"}))
    assert cost() == 9


@pytest.mark.parametrize(
    ("default", "tuned_ms", "later_cost", "is_kept", "is_dropped"),
    [(9, 2, 1, True, False), (9, 8, 9, False, True), (1, 2, 9, False, False)],
    ids=["the whole gains", "the whole loses", "no part gains"],
)
def test_tune_says_that_later_runs_use_winners_only_if_they_do(
    ckflow, points, program, opencl, default, tuned_ms, later_cost, is_kept, is_dropped
):
    metrics = "\nmetrics: {ms: {better: lower}}"
    program(OPENCL + f"choices: {{cost: {default}}}" + metrics, "part", h_py=PART)
    whole = f"choices: {{tuned_ms: {tuned_ms}}}\nrun: {{command: ['true']}}"
    program(OPENCL + whole + metrics, "whole", h_py=WHOLE + IN_PARTS)

    said = " ".join(ckflow("tune whole --strategy grid").out.split())
    assert points("whole")[0]["details"]["cost"] == later_cost
    assert (KEPT in said, DROPPED in said) == (is_kept, is_dropped)
