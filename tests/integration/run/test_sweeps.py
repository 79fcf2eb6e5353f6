import csv
import io
import json
import re
import statistics

import pytest

from ckflow.schema.documents import validator
from tests.support import median, write

ECHO = """
    choices: {a: {default: 1, values: [1, 2, 3]}, b: 10}
    constraints: [a != 3]
    run: {command: [sh, -c, 'echo "sum: $(($0 + B))"', "{a}"], env: {B: "{b}"}}
    metrics: {sum: {unit: things, better: lower, pattern: 'sum: (\\S+)'}}
"""


def test_a_sweep_covers_the_product_within_its_constraints(points, program):
    program(ECHO)
    found = {(p["choices"]["a"], p["choices"]["b"]): median(p, "sum") for p in points("p -s a=all -s b=10..20:10")}
    assert found == {(1, 10): 11, (1, 20): 21, (2, 10): 12, (2, 20): 22}


def test_a_stored_point_is_whole_small_and_valid(points, workspace):
    (printed,) = points("sum -e x --repetitions 7")
    (path,) = workspace.root.glob("experiments/x/*.json")
    assert json.loads(path.read_text()) == printed
    validator("point").validate(printed)
    rate = printed["characteristics"]["rate"]
    assert len(rate["samples"]) == 7
    assert rate["ci"][0] <= rate["median"] == statistics.median(rate["samples"]) <= rate["ci"][1]
    assert {"wall_s", "cpu_s", "peak_memory_mb", "build_s", "binary_bytes"} < printed["characteristics"].keys()
    assert printed["features"]["cpu"]["clusters"][0]["cpus"]
    assert path.stat().st_size < 12_000


def test_times_and_memory_are_the_programs_own(points, program):
    program(
        "build: {sources: [m.c], flags: [-O0]}",
        m_c="#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n"
        "int main(void) { char *p = memset(malloc(64 << 20), 1, 64 << 20); usleep(200000); return p[5] - 1; }",
    )
    (point,) = points("p")
    assert median(point, "wall_s") - median(point, "cpu_s") >= 0.19
    assert 64 <= median(point, "peak_memory_mb") < 70
    assert median(points("--command true")[0], "peak_memory_mb") < 5


def test_warm_up_runs_are_not_samples(points, tmp_path):
    (point,) = points(
        "--warmup 2 --repetitions 3 --command", 'echo >> runs; echo "{\\"n\\": $(wc -l < runs)}" > $CKFLOW_RESULT'
    )
    assert point["characteristics"]["n"]["samples"] == [3, 4, 5]


def test_resuming_measures_what_is_missing_or_changed(ckflow, points, program):
    folder = program(ECHO)
    first = points("p -e x")
    resumed = ckflow("run p -e x -s a=1,2 --repetitions 1 --warmup 0 --format json")
    assert "already has 1 of these 2" in resumed.err
    assert resumed.json[0] == first[0]
    assert points("p -e x --again")[0]["uid"] != first[0]["uid"]
    assert len(ckflow("show experiment points x --format json").json) == 2
    assert ckflow("show point --format json", first[0]["uid"][:8]).json == first[0]
    write(folder / "notes.txt", "a new source file")
    assert points("p -e x")[0]["identity"] != first[0]["identity"]
    assert "source" in ckflow("show experiment points x").out


def test_a_command_is_measured_again_when_its_program_changes(points, tmp_path):
    write(tmp_path / "bench", "#!/bin/sh\necho $1", 0o755)
    line = "-e x -s n=1 --command './bench {n} > out'"
    first = points(line)
    assert points(line) == first
    write(tmp_path / "bench", "#!/bin/sh\necho changed", 0o755)
    assert points(line) != first


def test_identity_does_not_depend_on_where_the_program_is(points, program, tmp_path):
    folder = program("name: p\nbuild: {sources: [m.c]}", m_c="int main(void) { return 0; }")
    here = points("p")[0]["identity"]
    assert points("", folder.rename(tmp_path / "else where"))[0]["identity"] == here


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("mobilenets -s resolutoin=128", "mobilenets has no choice 'resolutoin'. Did you mean 'resolution'?"),
        ("sum -s size=10,many", "size cannot be 'many'"),
        ("sum -s size=1..999999999", "the limit is"),
        ("sum -s size", "Write -s KEY=VALUE"),
        ("summ", "Did you mean 'sum'"),
        ("sum -e ../out", "cannot name an experiment"),
        ("--command 'echo {n}'", "-s n="),
        ("absent.yaml", "does not exist"),
        ("", "give one thing to run"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(ckflow, workspace, line, cause):
    assert cause in ckflow(f"run {line}", code=2).err
    assert not list(workspace.root.glob("experiments/*"))


def test_an_experiment_file_crosses_cases_with_choices_and_flags_override_it(ckflow, program, tmp_path, workspace):
    program(ECHO)
    write(
        tmp_path / "e.yaml", "program: p\nchoices: {b: 1..2}\ncases: [{a: 1}, {a: 2, b: 5}]\nconstraints: [a + b > 2]"
    )
    assert ckflow("run e.yaml --dry-run --format json").json == [{"a": 1, "b": 2}, {"a": 2, "b": 5}]
    assert ckflow("run e.yaml -s b=7 --dry-run --format json").json == [{"a": 1, "b": 7}, {"a": 2, "b": 7}]
    assert not list(workspace.root.glob("experiments/*"))


@pytest.mark.slow
def test_the_bundled_flag_sweep_prints_a_table_that_fits(ckflow):
    table = ckflow("run sum-flags.yaml --repetitions 2 --warmup 0").out
    shown, _, ending = table.partition("The points are stored.")
    assert shown == ckflow("show experiment points").out
    assert re.fullmatch(r" Charts: ckflow report sum-flags-\S+\n", ending)
    assert max(map(len, table.splitlines())) <= 100
    assert "MB/s" in table and "-funroll-loops" in table
    rows = list(csv.DictReader(io.StringIO(ckflow("show experiment points --format csv").out)))
    assert len(rows) == 13
    assert {row["opt"] for row in rows} >= {"'-O2"}


def test_a_new_program_runs_as_it_is_under_every_spelling(ckflow, points, workspace, monkeypatch):
    ckflow("add program mine")
    assert "exists already" in ckflow("add program mine", code=2).err
    monkeypatch.chdir(workspace.root / "programs/mine")
    assert {points(words)[0]["program"] for words in ("mine", "program mine", "program:mine", "program", ".")} == {
        "mine"
    }


@pytest.mark.parametrize("form", ["table", "json", "csv", "markdown"])
def test_every_noun_can_be_shown(ckflow, points, form):
    uid = points("sum -e x")[0]["uid"]
    expected = {"experiments": "points", f"point {uid}": "rate", "programs": "mobilenets", "program sum": "-Os",
                "packages": "pocl", "env": "gcc", "platform": "abi", "experiment points": "rate"}  # fmt: skip
    for noun, word in expected.items():
        assert word in ckflow(f"show {noun} --format {form}").out
    ckflow("remove experiment x")
    assert "no experiments" in ckflow("show experiment points", code=2).err


def test_hooks_prepare_inputs_and_check_outputs(points, program):
    program(
        "choices: {n: 2}\nhooks: hooks.py\nmetrics: {letters: {}}\nrun: {command: 'head -c {n} {input} > out'}",
        hooks_py="""
        from ckflow.util.errors import WrongResult

        def prepare(trial):
            trial.cache.mkdir(parents=True, exist_ok=True)
            (trial.cache / "letters").write_text("abc")
            trial.variables["input"] = trial.send(trial.cache / "letters")

        def check(trial, output):
            if len(trial.fetch("out")) != trial.choices["n"]:
                raise WrongResult("too short")
            return {"letters": 6 / (trial.choices["n"] - 1)}
        """,
    )
    broken, good, wrong = points("p -s n=1,3,4", code=1)
    assert (broken["status"], good["status"], wrong["status"]) == ("crashed", "ok", "wrong_result")
    assert "ZeroDivisionError" in broken["message"] and "hooks.py, line 11" in broken["message"]
    assert median(good, "letters") == 3
