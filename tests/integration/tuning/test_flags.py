"""Tuning a real compiler's flags. The programs report a cost that their macros decide, so that no test is timed."""

import json
import shlex
import subprocess

import pytest

from ckflow.store.experiments import Store
from ckflow.tuning.results import stored_results
from tests.support import median, tool, write

SOURCE = r"""
#include <stdio.h>
int main(void) {
    int cost = 100, sum = 7;
#ifdef __OPTIMIZE_SIZE__
    cost -= 30;
#endif
#ifdef __FAST_MATH__
    cost -= 20;
    sum += DAMAGE;
#endif
    printf("cost %d sum %d\n", cost, sum);
}
"""
COST = r"  cost: {better: lower, pattern: 'cost (\d+)'}"
CHECKSUM = r"  sum: {exact: true, pattern: 'sum (\d+)'}"
TUNE = "tune p -e t --repetitions 1 --warmup 0"


@pytest.fixture
def costly(program):
    def make(*, damage=0, is_checked=False, head=None):
        head = head or f"choices: {{flags: -O2 -DDAMAGE={damage}}}\nbuild: {{sources: [p.c], flags: ['{{flags}}']}}"
        return program("\n".join([head, "metrics:", COST, CHECKSUM if is_checked else ""]), p_c=SOURCE)

    return make


def stored_flags(workspace):
    return [json.loads(path.read_text())["settings"]["flags"] for path in workspace.root.glob("tuned/flags-*/*.json")]


def tried_flags(ckflow):
    return [point["choices"]["flags"] for point in ckflow("show experiment points t --format json").json]


@pytest.mark.slow
def test_the_winner_is_used_until_flags_are_given_or_the_source_changes(ckflow, points, costly, workspace):
    folder = costly()
    said = ckflow(f"{TUNE} --budget 6").out
    assert stored_flags(workspace) == ["-DDAMAGE=0 -Os"]
    assert "-s 'flags=-DDAMAGE=0 -Os'" in said
    assert not any("fast-math" in flags for flags in tried_flags(ckflow))
    (tuned,) = points("p")
    assert (tuned["choices"], median(tuned, "cost")) == ({"flags": "-DDAMAGE=0 -Os"}, 70)
    assert median(points("p --no-tuned")[0], "cost") == 100
    assert median(points("p -s 'flags=-O2 -DDAMAGE=0'")[0], "cost") == 100
    write(folder / "p.c", SOURCE + "\n// a comment")
    assert median(points("p")[0], "cost") == 70
    write(folder / "p.c", SOURCE + "int more;")
    assert median(points("p")[0], "cost") == 100


@pytest.mark.parametrize(("damage", "winner"), [(0, "-DDAMAGE=0 -Os -ffast-math"), (1, "-DDAMAGE=1 -Os")])
def test_fast_math_wins_only_if_it_keeps_the_checksum(ckflow, costly, workspace, damage, winner):
    costly(damage=damage, is_checked=True)
    ckflow(f"{TUNE} --budget 5")
    assert any("-ffast-math" in flags for flags in tried_flags(ckflow))
    assert stored_flags(workspace) == [winner]
    points = Store(workspace).open("t").points()
    (result,) = stored_results(points)
    assert (result.winner.choices["flags"], result.default.choices["flags"]) == (winner, f"-O2 -DDAMAGE={damage}")
    assert {point.characteristics["sum"].median for point in points if point.status == "ok"} == {7}
    assert any(point.status == "wrong_result" for point in points) == bool(damage)


def test_a_trial_with_a_wrong_checksum_is_marked_and_never_ranked(ckflow, costly):
    costly(damage=1, is_checked=True)
    ckflow(f"{TUNE} --budget 5")
    assert "wrong_result" in ckflow("show experiment points t").out
    for ranking in ("best t --tolerance 1000", "pareto t --minimize cost"):
        ranked = ckflow(f"show experiment {ranking} --format json").json
        assert min(median(point, "cost") for point in ranked) == 70
        assert {median(point, "sum") for point in ranked} == {7}


@pytest.mark.slow
@pytest.mark.parametrize(("warnings", "is_tried"), [([], True), (["output unchecked: no reference"], False)])
def test_fast_math_is_tried_only_if_the_check_hook_can_judge(ckflow, costly, warnings, is_tried):
    folder = costly(head="hooks: hooks.py\nbuild: {sources: [p.c], flags: [-DDAMAGE=0]}")
    write(folder / "hooks.py", f"def check(trial, output):\n    trial.warnings.extend({warnings})\n")
    ckflow(f"{TUNE} --budget 7")
    assert any("-ffast-math" in flags for flags in tried_flags(ckflow)) == is_tried


@pytest.mark.slow
def test_a_winners_needless_flags_are_dropped_and_named(ckflow, costly, workspace):
    costly()
    ckflow(f"{TUNE} --budget 4")
    (path,) = workspace.root.glob("tuned/flags-*/*.json")
    winner = json.loads(path.read_text())
    winner["settings"]["flags"] = "-DDAMAGE=0 -Os -fno-plt -fno-jump-tables"
    path.write_text(json.dumps(winner))
    result = ckflow("tune p -e again --budget 1")
    assert "using the flags" not in result.err
    said = " ".join(result.out.split())
    assert "binary is the same without them: -fno-jump-tables" in said
    assert "no measurable difference: -fno-plt" in said
    assert stored_flags(workspace) == ["-DDAMAGE=0 -Os"]


@pytest.mark.slow
def test_a_program_with_other_choices_searches_flags_only_on_request(ckflow, points, costly, workspace):
    costly(head="choices: {opt: [-O1, -O2]}\nbuild: {sources: [p.c], flags: ['{opt}']}")
    tried = ckflow("tune p --format json --repetitions 1").json
    assert {tuple(point["choices"]) for point in tried} == {("opt",)}
    ckflow(f"{TUNE} --budget 4 -s flags=auto")
    assert [point["choices"] for point in points("p -s opt=all")] == [{"opt": "-O1", "flags": "-Os"}, {"opt": "-O2"}]
    assert "grid" in ckflow("tune p -s flags=auto --strategy grid", code=2).err


def test_a_build_command_gets_the_flags(ckflow, costly, workspace):
    build = "build: {command: '$CC $CFLAGS p.c -o p', flags: [-O2], binary: p}"
    costly(head="deps: {compiler: {tags: [compiler, lang-c]}}\n" + build)
    ckflow(f"{TUNE} --budget 4")
    assert stored_flags(workspace) == ["-Os"]


@pytest.mark.system
@pytest.mark.parametrize("family", ["gcc", "clang"])
def test_the_compiler_takes_every_candidate_in_silence(ckflow, costly, family, tmp_path):
    compiler = tool(family)
    deps = f"deps: {{compiler: {{tags: [compiler, lang-c, {family}]}}}}\n"
    folder = costly(is_checked=True, head=deps + "build: {sources: [p.c], flags: [-DDAMAGE=0]}")
    ckflow(f"{TUNE} --budget 4 --strategy random")
    tried = tried_flags(ckflow)
    assert any("-mllvm" in flags for flags in tried) == (family == "clang")
    for flags in tried:
        words = [compiler, folder / "p.c", "-DDAMAGE=0", *shlex.split(flags), "-o", tmp_path / "p"]
        said = subprocess.run(words, capture_output=True, check=True, text=True).stderr
        assert not said, said


@pytest.mark.system
def test_a_cross_compiler_gets_no_flag_of_the_host(ckflow, points, costly, arm_board):
    costly()
    ckflow(f"{TUNE} --budget 6 -t board")
    assert not any("native" in flags or "vector-width" in flags for flags in tried_flags(ckflow))
    assert median(points("p -t board")[0], "cost") == 70
    assert median(points("p")[0], "cost") == 100


#: With -Os, k=1 is the best of all. Without, it is not even among the leaders.
BY_K = r"""
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
    int k = atoi(words[1]), cost = 100 - k;
#ifdef __OPTIMIZE_SIZE__
    cost = 50;
#endif
    printf("cost %d sum 7\n", cost);
}
"""


@pytest.mark.slow
@pytest.mark.parametrize("default", [1, 2])
@pytest.mark.parametrize("flags", ["flags: -O2, ", ""])
def test_a_search_of_other_choices_judges_what_run_would_use(ckflow, points, program, workspace, default, flags):
    used = "['{flags}']" if flags else "[-O2]"
    head = f"choices: {{{flags}k: {{default: {default}, values: [1, 2, 3, 4, 5]}}}}"
    head += "\nrun: {command: ['{binary}', '{k}']}"
    program("\n".join([head, f"build: {{sources: [p.c], flags: {used}}}", "metrics:", COST, CHECKSUM]), p_c=BY_K)
    ckflow("tune p -s flags=auto -s k=1 --budget 4 --repetitions 1 --warmup 0")

    def tune(name, more=""):
        said = ckflow(f"tune p -e {name} --strategy grid --repetitions 1 --warmup 0 {more}").out
        (result,) = stored_results(Store(workspace).open(name).points())
        costs = [point.characteristics["cost"].median for point in (result.default, result.winner)]
        return result.winner.choices["k"], costs, "the flags that tune found" in " ".join(said.split())

    by_run = [median(points(f"p {more}")[0], "cost") for more in ("", "-s k=1")]
    assert by_run[1] == 50
    assert tune("t") == tune("t") == (1, by_run, True)
    assert tune("untuned", "--no-tuned") == tune("given", "-s flags=-O2") == (5, [100 - default, 95], False)
    assert tune("without", "-s k=2,5") == ((1, [50, 50], True) if default == 1 else (5, [98, 95], False))
