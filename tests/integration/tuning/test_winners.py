"""What winners are kept under."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers.release import copy_stored, place_kernel_winner
from tests.support import ROOT, write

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
CHANGED = "has changed since it was tuned"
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
    write(part / "h.py", '"""A docstring."""\n# and a comment\n' + PART.replace("[1, 9]", "[\n1,\n9,\n]"))
    assert cost() == 1


@pytest.mark.system
def test_edits_to_the_library_and_to_bundled_hooks_keep_real_winners(points, workspace, opencl, tmp_path):
    """Each run is a process of a copy of the source tree."""
    tree = tmp_path / "tree"
    for name in ("ckflow", "programs", "packages"):
        shutil.copytree(ROOT / name, tree / name, ignore=shutil.ignore_patterns("__pycache__"))

    def copied(command):
        words = [sys.executable, "-m", "ckflow", *command.split(), "--repetitions", "1", "--format", "json"]
        env = os.environ | {"PYTHONPATH": str(tree)}
        done = subprocess.run(words, cwd=workspace.root, env=env, capture_output=True, text=True, check=True)
        return json.loads(done.stdout), done.stderr

    def used(command):
        (point,), said = copied(f"run {command}")
        assert point["status"] == "ok"
        return list(point["details"].get("tuned", {}).get("winners", {}).values()), CHANGED in said, point

    def edit(path, old, new):
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    copy_stored(workspace, "programs")
    gemm, gpgpu = "gemm -s shape=3x5x2000", points("scale")[0]["features"]["gpgpu"]
    winners = {gemm: place_kernel_winner(workspace, "gemm", gpgpu)["uid"]}
    winners["scale_nn"] = place_kernel_winner(workspace, "scale_nn", gpgpu)["uid"]
    copied("tune scale_nn -s size=128")
    (path,) = (path for path in workspace.root.glob("tuned/*/scale_nn-*") if '"size": 128' in path.read_text())
    winners["scale_nn -s size=128"] = json.loads(path.read_text())["uid"]
    before = used(gemm)[2]

    for name, comment in [("types.cl", "// a comment"), ("blocked.cl", "#define UNUSED 1"), ("tiling.py", "# one")]:
        with (tree / "ckflow/nn/kernels" / name).open("a") as file:
            file.write(f"{comment}\n")
    for path in (tree / "ckflow/nn/kernels/sources.py", tree / "programs/gemm/hooks.py"):
        edit(path, "\n\n\ndef ", "\n\n\n_UNUSED = 1  # not the same syntax tree\n\n\ndef ")
    for command, uid in winners.items():
        assert used(command)[:2] == ([uid], False)
    assert used(gemm)[2]["source"]["hash"] != before["source"]["hash"]  # so the copy is what ran

    kernel = workspace.root / "programs/scale_nn/scale.cl"
    edit(kernel, "*= 2", "*=   2 /* twice */")
    assert used("scale_nn -s size=128")[:2] == ([winners["scale_nn -s size=128"]], False)
    edit(kernel, "/* twice */", "+ 0")
    edit(tree / "programs/gemm/program.yaml", "settings_version: 1", "settings_version: 2")
    for command in winners:
        assert used(command)[:2] == ([], True)


@pytest.mark.parametrize(
    ("default", "tuned_ms", "later_cost", "is_used_later", "is_dropped"),
    [(9, 2, 1, True, False), (9, 8, 9, False, True), (1, 2, 9, False, False)],
    ids=["the whole gains", "the whole loses", "no part gains"],
)
def test_tune_says_that_later_runs_use_winners_only_if_they_do(
    ckflow, points, program, opencl, default, tuned_ms, later_cost, is_used_later, is_dropped
):
    metrics = "\nmetrics: {ms: {better: lower}}"
    program(OPENCL + f"choices: {{cost: {default}}}" + metrics, "part", h_py=PART)
    whole = f"choices: {{tuned_ms: {tuned_ms}}}\nrun: {{command: ['true']}}"
    program(OPENCL + whole + metrics, "whole", h_py=WHOLE + IN_PARTS)

    said = " ".join(ckflow("tune whole --strategy grid").out.split())
    assert points("whole")[0]["details"]["cost"] == later_cost
    assert (KEPT in said, DROPPED in said) == (is_used_later, is_dropped)


@pytest.mark.slow
def test_parts_that_make_the_whole_faster_but_change_its_checksum_are_dropped(ckflow, points, program, opencl):
    program(OPENCL + "choices: {cost: 9}\nmetrics: {ms: {better: lower}}", "part", h_py=PART)
    whole = "choices: {tuned_ms: 2}\nrun: {command: ['true']}\nmetrics: {ms: {better: lower}, sum: {exact: true}}"
    program(OPENCL + whole, "whole", h_py=WHOLE + IN_PARTS.replace('{"ms"', '{"sum": trial.details["cost"], "ms"'))

    said = " ".join(ckflow("tune whole --strategy grid").out.split())
    assert DROPPED in said and "another sum than the default's" in said
    assert points("whole")[0]["details"]["cost"] == 9


@pytest.mark.slow
def test_a_search_says_when_run_would_use_tuned_kernels_and_it_did_not(ckflow, program, opencl):
    program(OPENCL + "choices: {cost: 9}\nmetrics: {ms: {better: lower}}", "part", h_py=PART)
    program(OPENCL + "choices: {n: [1, 2]}\nrun: {command: ['true']}", "whole", h_py=WHOLE)

    def is_said(line):
        return "of untuned kernels" in " ".join(ckflow(f"tune {line} --strategy grid").out.split())

    assert [*map(is_said, ["whole", "part", "whole", "whole --no-tuned"])] == [False, False, True, False]
