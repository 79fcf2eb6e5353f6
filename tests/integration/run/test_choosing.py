"""Sweeping dependencies, dependencies that only some choices have, the select hook, and tails."""

import csv
import io
import json
import math
import random
import subprocess

import pytest
from scipy import stats

from ckflow.analysis.stats.summary import summarise, tail_of
from ckflow.schema.program import Metric
from tests.support import COMMAND, median, write

VALUE = "metrics: {v: {better: lower, pattern: 'v: (\\S+)'}}\n"


@pytest.fixture
def tables(ckflow, workspace, tmp_path):
    """Two envs with the tag `table`, whose files hold v: 1 and v: 2."""
    write(workspace.root / "packages/table/package.yaml", "tags: [table]\nfile: '*.tab'")
    for value in (1, 2):
        ckflow("detect table --path", write(tmp_path / f"{value}/t.tab", f"v: {value}\n"))
    names = [row["name"] for row in ckflow("show env --format json").json if row["name"].startswith("table")]
    return sorted(names, key=len)


def test_a_dependency_is_swept_like_a_choice(ckflow, points, program, tables):
    program(VALUE + "deps: {data: {tags: [table]}}\nchoices: {n: 1}\nrun: {command: [cat, '{data}']}")
    line = f"p -e x -s n=1,2 --dep data={','.join(tables)}"
    found = points(line)
    assert [(point["choices"]["n"], median(point, "v")) for point in found] == [(1, 1), (1, 2), (2, 1), (2, 2)]
    assert points(line) == found
    assert [row["data"] for row in ckflow(f"run {line} --dry-run --format json").json] == tables * 2
    assert "data" in ckflow("show experiment points x").out
    compared = ckflow(f"compare -e x data={tables[0]} data={tables[1]} --format json").json
    assert [pair["ratio"] for pair in compared["pairs"]] == [2, 2]
    assert "no env 'nope'" in ckflow(f"run p --dep data={tables[0]},nope", code=2).err
    assert "only run can sweep" in ckflow(f"tune {line}", code=2).err


def test_choices_bring_their_own_dependencies_and_still_compete(ckflow, points, program, tables):
    program(
        VALUE + "choices: {way: [auto, read, say, absent], size: [1, 2]}\nhooks: hooks.py\n"
        "deps: {data: {tags: [table], when: \"way == 'read'\"}, never: {tags: [nothing], when: \"way == 'absent'\"}}",
        hooks_py="""
        from ckflow.hooks import Unsupported

        def select(choices):
            if choices["way"] == "absent":
                raise Unsupported("that way is closed")
            return choices if choices["way"] == "read" else {"way": "say"}

        def prepare(trial):
            trial.command = ["cat", trial.deps["data"].path] if trial.deps else ["echo", "v: 0.5"]
        """,
    )
    result = ckflow("run p -e x -s way=all -s size=all --repetitions 1 --format json")
    assert [(*point["choices"].values(), *point["deps"]) for point in result.json] == [
        ("say",), ("read", 1, "data"), ("read", 2, "data"),
    ]  # fmt: skip
    assert result.err.count("left out 2 configurations: that way is closed") == 1
    assert [point["choices"]["way"] for point in ckflow("show experiment best x --format json").json] == ["say"]
    assert "nothing to measure" in ckflow("run p -s way=absent", code=2).err
    trials = [p for p in ckflow("tune p --repetitions 1 --format json").json if p["method"]["purpose"] == "search"]
    assert len(trials) == 3


def test_a_helper_named_select_is_no_hook(points, program):
    program("hooks: h.py\nrun: {command: ['true']}", h_py="import select\ndef check(trial, output): pass")
    assert points("p")[0]["status"] == "ok"


@pytest.mark.parametrize(("tail", "share", "in_a_run"), [("p90", 0.9, 10), ("p99", 0.99, 100), ("p99", 0.99, 40)])
def test_a_tails_interval_covers_the_true_percentile(tail, share, in_a_run):
    chance, truth, covered = random.Random(1), math.exp(stats.norm.ppf(share)), 0
    for _ in range(150):
        runs = [[chance.lognormvariate(0, 1) for _ in range(in_a_run)] for _ in range(24)]
        low, high = tail_of(summarise(Metric(), runs), tail).ci
        covered += low <= truth <= high
    assert covered >= 0.92 * 150


def test_tails_work_wherever_a_metric_does(ckflow, program):
    # The medians are equal, and only the slowest 5 of 200 values differ.
    program(
        "choices: {worst: [50, 10], values: {default: 195, tune: false}}\n"
        "run: {command: 'yes v: 2 | head -{values}; yes v: {worst} | head -5'}\n"
        + VALUE.replace("lower", "lower, tails: [p90]")
    )
    assert " p90 " in ckflow("run p -e x -s worst=all --repetitions 6").out
    shown = ckflow("show experiment points x --format csv --columns worst,v,v_p99,v_p99_high --where 'v_p99 > 20'")
    assert list(csv.reader(io.StringIO(shown.out)))[1] == ["50", "2.0", "50.0", "50.0"]
    ckflow("compare -e x worst=10 worst=50 --fail-if-worse 5")
    judged = ckflow("compare -e x worst=10 worst=50 --metric v_p99 --fail-if-worse 5 --format json", code=1)
    assert judged.json["pairs"][0]["ratio"] == 5
    assert "worst=10" in ckflow("tune p --minimize v_p99 -e tuned").out
    ckflow("show experiment best tuned")
    ckflow("report tuned -o tuned.html")
    assert "v_p90 needs 10 values" in ckflow("run p -e few -s values=1 --repetitions 1").out
    assert "v_p99 needs 100 values" in ckflow("show experiment points few --columns v_p99").err
    assert "v_p99 needs 100 values" in ckflow("tune p -s values=1 --minimize v_p99", code=2).err


def test_a_file_is_run_by_the_one_program_that_opens_it(ckflow, points, program, tmp_path):
    opener = "choices: {trace: {default: '', opens: [.Abc]}}\nrun: {command: [cat, '{trace}']}"
    program(opener)
    (tmp_path / "a.ABC").write_text("")
    (tmp_path / "a.xyz").write_text("")
    (point,) = points("a.ABC")
    assert (point["program"], point["choices"], point["status"]) == ("p", {"trace": "a.ABC"}, "ok")
    assert "b.abc does not exist" in ckflow("run b.abc", code=2).err
    assert "trace is given twice" in ckflow("run a.ABC -s trace=b", code=2).err
    said = ckflow("run a.xyz", code=2).err
    assert "no program opens .xyz files" in said and ".abc, .gguf, .onnx, .tflite" in said
    program(opener, "q")
    assert "both p and q open .abc files" in ckflow("run a.ABC", code=2).err


def test_a_file_of_the_user_is_not_mistaken_for_the_programs_own(ckflow, program, tmp_path):
    text = "choices: {file: {default: a.dat, opens: [dat]}}\nrun: {command: [cat, '{file}']}\n"
    program(text + "metrics: {v: {pattern: '(.+)'}}", a_dat="1")
    write(tmp_path / "a.dat", "2")
    assert median(ckflow("run ./a.dat --repetitions 1 --format json").json[0], "v") == 2
    assert "a.dat means the file of p" in ckflow("run p -s file=a.dat --repetitions 1").err


def test_a_program_may_open_a_double_suffix(ckflow, program, tmp_path):
    program("choices: {file: {default: x, opens: [tar.gz]}}\nrun: {command: [cat, '{file}']}")
    assert ckflow("run --repetitions 1 --format json", write(tmp_path / "a.tar.gz", "")).json[0]["program"] == "p"


def test_two_spellings_of_a_number_are_not_merged_in_silence(ckflow):
    assert "k=1.0 is the same value as 1" in ckflow("run --command 'true {k}' -s k=1,1.0 --dry-run").err


def test_an_env_is_found_again_when_its_package_changes(ckflow, program, workspace):
    program("deps: {fac: {tags: [fac]}}\nrun: {command: [sh, -c, 'echo $FAC']}\nmetrics: {v: {pattern: '(.+)'}}")
    package = write(
        workspace.root / "packages/fac/package.yaml", "description: f\ntags: [fac]\ndetect: detect.py"
    ).parent
    for value in ("1", "22"):
        found = f"Found(name='fac', path='/bin/sh', fingerprint='{value}', variables={{'FAC': '{value}'}})"
        write(package / "detect.py", f"from ckflow.detect import Found\ndef detect(search): yield {found}")
        (point,) = json.loads(subprocess.check_output([*COMMAND, "run", "p", "--repetitions", "1", "--format", "json"]))
        assert median(point, "v") == int(value)
