"""Plug-ins from other distributions: finding them, their faults, and their part in a point's identity."""

import csv
import json
import os
import subprocess
import sys
import types

import pytest

from ckflow.execute.dask.handshake import InstalledCode
from ckflow.loading.plugins import plugins_reached
from ckflow.schema.target import Target, find_target, save_target
from tests.support import ROOT, median, write

EXAMPLE = ROOT / "tests/fixtures/example-plugin/ckflow_example"
LAPS, FOLDER = ((EXAMPLE / name).read_text() for name in ("laps.py", "folder.py"))
ONCE = "run --repetitions 1 --warmup 0 --format json -e x"
SUITE = f"{ONCE} --results laps --command 'echo lap a 2 ms'"
ECHO = "run: {command: [echo]}"


def with_format(distribution, text=LAPS, name="acme", entry="laps", **more):
    return distribution(name, {"suites": {entry: f"{name}:LAPS"}}, {f"{name}.py": text}, **more)


def giving(answer):
    return f"""
        import sys
        from ckflow.plugins import *
        answer = lambda *_: {answer}
        LAPS = SuiteFormat(answer, "Try.", from_text=lambda text: SuiteFile(answer()), from_json=answer)
        """


def faults(ckflow):
    rows = ckflow("show plugins --format json").json
    return {(row["kind"], row["name"], row["distribution"]): row["fault"] for row in rows if not row["loads"]}


def test_the_bundled_ones_load_and_are_listed_in_every_format(ckflow):
    assert faults(ckflow) == {}
    rows = list(csv.DictReader(ckflow("show plugins --format csv").out.splitlines()))
    assert {row["name"] for row in rows if row["kind"] == "transports"} == {"local", "ssh", "adb"}
    assert {row["version"] for row in rows} == {ckflow("--version").out.split()[1]}
    for form in ("table", "markdown"):
        assert "google-benchmark" in ckflow(f"show plugins --format {form}").out


@pytest.mark.parametrize("group", ["programs", "packages", "suites", "transports", "groups"])
@pytest.mark.parametrize(
    ("code", "cause"),
    [("import absent", "No module named 'absent'"), ("raise SystemExit(0)", "SystemExit"), ("it = print(1)", "must")],
)
def test_a_broken_one_costs_one_warning(ckflow, distribution, group, code, cause):
    distribution("acme", {group: {"bad": "acme:it"}}, {"acme.py": code})
    shown = ckflow("show plugins --format json")
    (row,) = [row for row in shown.json if row["distribution"] == "acme"]
    assert not row["loads"] and cause in row["fault"] and shown.err.count("of acme") == 1
    assert "sum" in ckflow("show programs").out and "gcc" in ckflow("show packages").out


@pytest.mark.parametrize("value", ["my-pkg.mod:X", "specless:X"])
def test_one_whose_code_cannot_be_found_stops_no_other_run(ckflow, distribution, program, monkeypatch, value):
    monkeypatch.setitem(sys.modules, "specless", types.ModuleType("specless"))
    distribution("acme", {"suites": {"laps": value}}, {})
    program(f"{ECHO}\nhooks: h.py", h_py="def prepare(trial): pass")
    assert ckflow(f"{ONCE} p").json[0]["status"] == "ok"
    assert InstalledCode.here().library
    said = ckflow(SUITE, code=2).err
    assert said.count("of acme is broken") == 1 and "AttributeError" not in said


def test_a_broken_folder_costs_neither_its_neighbours_nor_a_run(ckflow, distribution):
    files = {"acme/a/program.yaml": ECHO, "acme/b/program.yaml": "run: [", "acme/c/package.yaml": "tags: 1"}
    distribution("acme", {"programs": {"x": "acme"}, "packages": {"x": "acme"}}, {"acme/__init__.py": "", **files})
    done = ckflow(f"{ONCE} a")
    assert done.json[0]["status"] == "ok" and "plugins" not in done.json[0]["source"]
    assert done.err.count("the program 'b' of acme is broken") == done.err.count("the package 'c' of acme") == 1


@pytest.mark.parametrize("code", ["exit(0)", "def prepare(trial): exit(0)\ndef detect(search): exit(0)"])
def test_an_exit_in_hooks_or_a_detector_does_not_end_ckflow(ckflow, distribution, code):
    code = code.replace("exit(0)", "raise SystemExit(0)")
    files = {"acme/a/program.yaml": f"{ECHO}\nhooks: it.py", "acme/a/package.yaml": "tags: [a]\ndetect: it.py"}
    distribution("acme", {"programs": {"x": "acme"}, "packages": {"x": "acme"}}, {**files, "acme/a/it.py": code})
    assert "SystemExit: 0 (it.py" in ckflow(f"{ONCE} a", code=1 if "def" in code else 2).err
    assert "SystemExit: 0 (it.py" in ckflow("detect a", code=1).err


def test_who_keeps_a_name(ckflow, distribution, program):
    for name in ("acme", "other"):
        files = {f"{name}/mine/program.yaml": f"name: sum\n{ECHO}", f"{name}/twin/program.yaml": ECHO}
        files[f"{name}/__init__.py"] = LAPS
        groups = {"programs": {"x": name}, "suites": {"go": f"{name}:LAPS", "laps": f"{name}:LAPS"}}
        distribution(name, groups, files)
    shown = ckflow("show program sum")
    assert "Adds up" in shown.out and "the program 'sum' of acme is not used" in shown.err
    assert "acme and other both add the program 'twin'" in shown.err
    ckflow("show program twin", code=2)
    assert "acme and other both add" in ckflow(SUITE, code=2).err
    assert "ckflow has one" in faults(ckflow)["suites", "go", "acme"]
    program(f"description: my own\n{ECHO}", name="twin")
    assert ckflow("show program twin --format json").json["description"] == "my own"


def test_an_unknown_group_is_a_likely_typo(ckflow, distribution):
    distribution("acme", {"suite": {"laps": "acme:LAPS"}}, {"acme.py": LAPS})
    assert "no group ckflow.suite. Did you mean 'suites'?" in faults(ckflow)["suite", "laps", "acme"]


def test_help_reads_no_entry_points(distribution):
    with_format(distribution)
    code = """
import sys
opened = []
sys.addaudithook(lambda event, given: event == "open" and opened.append(str(given[0])))
from ckflow.cli.main import cli
for words in (["--help"], ["run", "--help"], ["show", "plugins", "--help"], sys.argv[1:]):
    cli(words, standalone_mode=False)
print(any("entry_points" in path for path in opened), "acme" in sys.modules, "ckflow.loading.plugins" in sys.modules)
"""
    for words, expected in ((["--help"], "False False False"), (["show", "plugins"], "True True True")):
        printed = subprocess.check_output([sys.executable, "-c", code, *words], text=True)
        assert printed.splitlines()[-1] == expected


def test_an_edited_or_upgraded_format_measures_again(ckflow, distribution):
    with_format(distribution)
    (first,) = ckflow(SUITE).json
    (used,) = first["source"]["plugins"]
    assert (used["name"], used["distribution"], used["version"]) == ("laps", "acme", "1.0")
    assert median(first, "time_s") == 0.002 and ckflow(SUITE).json == [first]
    for text, version, seconds in (
        (LAPS.replace("1000", "100"), "1.0", 0.02),
        (LAPS, "1.0", 0.002),
        (LAPS, "2", 0.002),
    ):
        with_format(distribution, text, version=version)
        done = ckflow(SUITE)
        assert median(done.json[0], "time_s") == seconds and done.json[0]["uid"] != first["uid"]
    assert "because of a change to the plug-in laps (suites)" in done.err


def test_figures_from_two_versions_of_a_format_are_told_apart(ckflow, distribution, tmp_path):
    write(tmp_path / "laps.txt", "lap a 2 ms")
    for text, version in ((LAPS, "1"), (LAPS.replace("1000", "100"), "2")):
        with_format(distribution, text, version=version)
        ckflow(SUITE)
        ckflow("import laps.txt -e laps")
    for name in ("x", "laps"):
        rows = csv.DictReader(ckflow(f"show experiment points {name} --format csv").out.splitlines())
        assert {float(row["time_s"]): row["plugins"].split()[:2] for row in rows} == {
            0.002: ["acme", "1"],
            0.02: ["acme", "2"],
        }


def test_a_files_last_line_ends_as_the_others_do(ckflow, distribution, tmp_path):
    counts_lines = "lambda text: SuiteFile([SuiteResult('a', {'lines': [text.count(chr(10))]})])"
    with_format(distribution, giving("[]").replace("lambda text: SuiteFile(answer())", counts_lines))
    for number, text in enumerate(["a\nb", "a\nb\n", "a\r\nb\r\n\r\n"]):
        ckflow("import", write(tmp_path / f"file{number}.txt", text))
        assert median(ckflow(f"show experiment points file{number} --format json").json[0], "lines") == 2


def test_an_exception_in_a_plugins_code_names_the_plugin(ckflow, distribution, program):
    with_format(distribution, f"{LAPS}\ndef fail(): 1 / 0")
    program(f"{ECHO}\nhooks: h.py", h_py="import acme\ndef prepare(trial): acme.fail()")
    assert "in the plug-in acme)" in ckflow(f"{ONCE} p", code=1).json[0]["message"]


@pytest.mark.slow
def test_importing_ckflow_sets_no_variable_that_a_measured_program_would_inherit():
    code = """
import importlib, os, pathlib
before = dict(os.environ)
import ckflow
package = pathlib.Path(ckflow.__file__).parent
for file in package.rglob("*.py"):
    if file.stem != "__main__":
        importlib.import_module(".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"))
print(sorted(name for name in os.environ if os.environ[name] != before.get(name)))
"""
    clean = {name: os.environ[name] for name in ("PATH", "HOME")}
    assert subprocess.check_output([sys.executable, "-c", code], text=True, env=clean).strip() == "[]"


def test_an_edit_after_importing_is_refused(ckflow, distribution):
    site = with_format(distribution)
    ckflow(SUITE)
    os.utime(write(site / "acme.py", LAPS.replace("1000", "100")), (1, 1))
    assert "acme has changed since it started" in ckflow(SUITE, code=1).err


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("sys.exit(0)", "SystemExit"),
        ("{'a': 1}", "not a list of SuiteResult"),
        ("[SuiteResult(1)]", "name is 1"),
        ("[SuiteResult('a', {'t': [1]})] * 2", "two results are named 'a'"),
        ("[SuiteResult('a', {'t': ['1']})]", "not a list of numbers"),
        ("[SuiteResult('a', {'t': 1.0})]", "not a list of numbers"),
        ("[SuiteResult('a', {'t': [1]}, {'t': Metric('s', 'less')})]", "'less'"),
    ],
)
def test_a_formats_bad_answer_is_an_error_that_names_it(ckflow, distribution, tmp_path, answer, said):
    with_format(distribution, giving(answer))
    (point,) = ckflow(SUITE, code=1).json
    if "two results" in said:  # in a saved file they are repeats
        assert "'laps' of acme failed" in point["message"] and said in point["message"]
        ckflow("import", write(tmp_path / "some.txt", "text"))
        [point] = ckflow("show experiment points some --format json").json
        assert point["characteristics"]["t"]["samples"] == [1, 1]
        return
    imported = ckflow("import", write(tmp_path / "some.txt", "text"), code=2)
    for message in (point["message"], imported.err):
        assert "'laps' of acme failed" in message and said in message
    write(tmp_path / "own.json", '[{"name": "a", "time_s": 1}]')
    assert ckflow("import own.json").err.count("of acme") == 1


def test_nan_is_no_figure(ckflow, distribution, tmp_path):
    with_format(distribution, giving("[SuiteResult('a', {'t': [1, float('nan')]}), SuiteResult('b', {'t': [1]})]"))
    ckflow("import", write(tmp_path / "some.txt", "text"))
    for points in (ckflow(SUITE, code=1).json, ckflow("show experiment points some --format json").json):
        states = {point["choices"]["benchmark"]: (point["status"], bool(point["characteristics"])) for point in points}
        assert states == {"a": ("crashed", False), "b": ("ok", True)}


def test_no_guess_is_made_between_two_formats_that_claim_a_file(ckflow, distribution, tmp_path):
    with_format(distribution)
    write(tmp_path / "both.txt", "lap a 2 ms\nBenchmarkA\t1\t5 ns/op\n")
    assert "'laps' of acme is not used for a file that" in ckflow("import both.txt").err
    with_format(distribution, name="other", entry="turns")
    assert "both take it" in ckflow("import", write(tmp_path / "laps.txt", "lap a 2 ms"), code=2).err


@pytest.mark.parametrize(
    ("text", "is_reached"),
    [
        ("import os, helpers.deep", True),
        ("def prepare(trial):\n    from helpers import x", True),
        ("importlib.import_module('acme')", True),
        ("from .helpers import acme  # import helpers", False),
    ],
)
def test_hooks_reach_a_distribution_by_any_of_its_modules(distribution, tmp_path, text, is_reached):
    site = distribution("acme", {"programs": {"x": "acme"}}, {"acme/p/hooks.py": "", "helpers.py": ""})
    assert len(plugins_reached([write(tmp_path / "hooks.py", text)])) == is_reached
    (plugin,) = plugins_reached([site / "acme/p/hooks.py"])
    assert set(plugin.files()) == {"acme/p/hooks.py", "helpers"}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("target.address", "target.absent", "failed in connect: AttributeError"),
        ("is_local = False", "is_local = 'no'", "failed in connect"),
        ("return run_process", "run_process", "failed in run: TypeError: it gave a NoneType"),
        ("return start_process", "return 1 or start_process", "failed in start"),
        ("shutil.copyfile(source, partial)", "raise SystemExit", "failed in put"),
    ],
)
def test_a_transports_fault_is_an_error_that_names_it(ckflow, workspace, distribution, tmp_path, old, new, said):
    distribution("acme", {"transports": {"folder": "acme:FOLDER"}}, {"acme.py": FOLDER.replace(old, new)})
    save_target(workspace, Target("b", transport="folder", address=str(tmp_path)))
    assert f"the transport 'folder' of acme {said}" in ckflow(f"{ONCE} -t b --command true", code=2).err


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--transport fodler --address x", "Did you mean 'folder'?"),
        ("--transport folder", "no address"),
        ("--transport folder --address x --ssh x", "cannot have ssh or adb too"),
        ("--ssh x --option a=1", "no transport"),
        ("--transport folder --address x --option shel=sh", "Did you mean 'shell'?"),
        ("--transport folder --address x --option shell", "KEY=VALUE"),
        ("--transport folder --address x --ssh-option a=1", "only for ssh"),
        ("--transport local --address x", "runs on this machine"),
        ("--transport local", "no address"),
    ],
)
def test_a_target_that_makes_no_sense_is_refused(ckflow, workspace, distribution, words, said):
    distribution("acme", {"transports": {"folder": "acme:FOLDER"}}, {"acme.py": FOLDER})
    assert said in ckflow(f"add target b {words}", code=2).err
    assert not (workspace.root / "targets/b.yaml").exists()


def test_a_targets_file_keeps_its_address_and_options_as_text(workspace):
    path = write(workspace.root / "targets/b.yaml", "transport: folder\naddress: 12\noptions: {cpus: 2}")
    target = find_target(workspace, "b")
    assert {target} == {Target("b", transport="folder", address="12", options={"cpus": "2"})}
    save_target(workspace, target)
    assert find_target(workspace, "b") == target and json.dumps("12") in path.read_text()
