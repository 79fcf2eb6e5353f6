"""In a process that lives on, hooks get the user's modules that a new process would give them."""

import importlib
import os
import sys

import pytest

import ckflow as api
from ckflow.measure.hooks import fresh_hooks
from tests.support import write

PROGRAM = "hooks: hooks.py\nrun: {command: ['true']}\nmetrics: {score: {exact: true, better: higher}}"
AT_THE_TOP = "import scoring\ndef check(trial, output): return {'score': scoring.V}"
IN_THE_HOOK = "def check(trial, output):\n    import scoring\n    return {'score': scoring.V}"


@pytest.fixture(autouse=True)
def lib(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "lib")
    yield tmp_path / "lib"
    for name in ("scoring", "deeper"):
        sys.modules.pop(name, None)


def score(name, **keywords):
    return api.run(name, repetitions=1, experiment=name, **keywords).score.item()


@pytest.mark.parametrize("hooks", [AT_THE_TOP, IN_THE_HOOK])
def test_an_edited_module_is_imported_again(program, lib, hooks):
    program(PROGRAM, hooks_py=hooks)
    write(lib / "scoring.py", "from deeper import V")
    for value in (1, 2, 1):
        write(lib / "deeper.py", f"V = {value}")
        assert score("p") == value


def test_a_module_that_the_caller_imported_is_neither_used_nor_replaced(program, lib, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    program(PROGRAM, hooks_py=AT_THE_TOP)
    write(lib / "scoring.py", "V = 1")
    callers = importlib.import_module("scoring")
    for value in (2, 3):
        write(lib / "scoring.py", f"V = {value}")
        assert score("p") == value
    assert sys.modules["scoring"] is callers


@pytest.mark.parametrize("hooks", [AT_THE_TOP, IN_THE_HOOK])
@pytest.mark.parametrize("adding", ["insert(0, ", "append("])
def test_each_program_has_its_own_module_of_a_name(program, lib, hooks, adding):
    start = f"import os, sys\nsys.path.{adding}os.path.dirname(__file__))\n"
    for value in (1, 2):
        program(PROGRAM, f"p{value}", hooks_py=start + hooks, scoring_py=f"V = {value}")
    api.run("p2", dry_run=True)
    assert [score(name, again=True) for name in ("p1", "p2", "p1")] == [1, 2, 1]
    program(PROGRAM, "p3", hooks_py=hooks)
    write(lib / "scoring.py", "V = 3")
    assert score("p3") == 3


def test_a_module_named_like_an_installed_library_is_still_the_users(program, lib):
    program(PROGRAM, hooks_py=AT_THE_TOP.replace("import scoring", "import mypy as scoring"))
    try:
        for value in (1, 2):
            write(lib / "mypy.py", f"V = {value}")
            assert score("p") == value
    finally:
        sys.modules.pop("mypy", None)


def test_a_module_that_two_programs_import_counts_for_both(program, lib):
    for value in (1, 2):
        write(lib / "scoring.py", f"V = {value}")
        for name in ("p", "q"):
            program(PROGRAM, name, hooks_py=AT_THE_TOP)
            assert score(name) == value


def test_an_edit_to_a_module_that_cannot_be_imported_again_is_refused(program, lib):
    write(lib / "scoring-1.dist-info" / "METADATA", "Name: scoring\nVersion: 1")
    program(PROGRAM, hooks_py=AT_THE_TOP)
    write(lib / "scoring.py", "V = 1")
    assert score("p") == 1
    write(lib / "scoring.py", "V = 22")
    with pytest.raises(api.CkflowError, match="out of date: the module scoring"):
        score("p")


@pytest.mark.parametrize("start", ["import scoring", "from . import scoring"])
def test_no_state_of_hooks_outlives_a_call(program, lib, monkeypatch, start):
    module = "import os\nos.environ['SET_BY_HOOKS'] = '1'\nnumbers = iter(range(int(os.environ['FIRST']), 99))"
    write(lib / "scoring.py", module)
    hooks = f"{start}\ndef prepare(trial): trial.metrics['score'] = next(scoring.numbers)"
    program(PROGRAM, hooks_py=hooks, scoring_py=module)
    for first in (1, 1, 7):
        monkeypatch.setenv("FIRST", str(first))
        assert score("p", again=True) == first and "SET_BY_HOOKS" not in os.environ


def test_the_environment_is_put_back_only_when_the_last_of_overlapping_calls_ends():
    first, second = fresh_hooks(), fresh_hooks()
    first.__enter__()
    with second:
        os.environ["SET_BY_HOOKS"] = "1"
        first.__exit__(None, None, None)
        assert os.environ["SET_BY_HOOKS"] == "1"
    assert "SET_BY_HOOKS" not in os.environ
