"""No hook is skipped in silence, and a dry run refuses what a real one would."""

import pytest

from tests.support import write

PROGRAM = "hooks: hooks.py\nrun: {command: ['true']}"


@pytest.mark.parametrize(
    ("text", "hooks", "message"),
    [
        (PROGRAM, "def chek(trial, output): pass", "Did you mean 'check'?"),
        (PROGRAM, "def Prepare(trial): pass", "Did you mean 'prepare'?"),
        (PROGRAM, "def searchspace(setting): pass", "Did you mean 'search_space'?"),
        (PROGRAM, "def check(output): pass", "def check(trial, output)"),
        (PROGRAM, "async def complete(setting): pass", "async"),
        (PROGRAM, "def complete(setting): yield", "yield"),
        (PROGRAM, "check = 1", "not a function"),
        (PROGRAM, "def steps(trial, plan, timing): pass", "does not depend on it"),
        ("hooks: hooks.py", "def check(trial, output): pass", "nothing to run"),
    ],
)
def test_a_wrong_hook_is_refused(ckflow, program, text, hooks, message):
    program(text, hooks_py=hooks)
    assert message in ckflow("run p --dry-run", code=2).err


@pytest.mark.parametrize(
    ("text", "hooks", "message"),
    [
        (PROGRAM, "def verify(trial, output): pass", "'verify' is not a hook"),
        (PROGRAM, "def step(x): pass", "Did you mean 'steps'?"),
        (PROGRAM, "class Hooks:\n    def check(self, trial, output): pass", "no hook at its top level"),
        (PROGRAM, "parts = [1]", "not a function"),
        (PROGRAM, "def parts(setting): pass\ndef search_space(setting): pass", "and not this one"),
        ("run: {command: ['true']}", "def check(trial, output): pass", "hooks: hooks.py"),
    ],
)
def test_a_doubtful_hook_is_named(ckflow, program, text, hooks, message):
    program(text, hooks_py=hooks)
    assert message in ckflow("run p --dry-run").err


def test_a_real_run_checks_hooks_and_leaves_helpers_alone(ckflow, program):
    hooks = """
        from os.path import split as part
        def checks(trial, output): return {"n": 3}
        def _chek(trial, output): pass
        def unused(x): pass
        def check(trial, output, extra=None): return checks(trial, output)
        def prepared(trial): pass
        prepare = prepared
    """
    program(PROGRAM, hooks_py=hooks)
    assert "hook" not in ckflow("run p --repetitions 1").err
    program(PROGRAM, hooks_py="def chek(trial, output): pass")
    assert "chek" in ckflow("run p", code=2).err


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def detcet(search): pass", "Is 'detcet' misspelt?"),
        ("def detect(): pass", "def detect(search)"),
        ("def detect(search): pass", "gave None"),
        ("def detect(search): yield '/a/path'", "not a Found"),
    ],
)
def test_a_wrong_detect_is_explained(ckflow, workspace, code, message):
    write(workspace.root / "packages/mine/package.yaml", "tags: [mine]\ndetect: detect.py")
    write(workspace.root / "packages/mine/detect.py", code)
    assert message in ckflow("detect mine", code=1).err


@pytest.mark.parametrize(
    "words",
    [
        "sum --dep compiler=absent",
        "sum --dep compilr=absent",
        "sum --device gpu",
        "sum -t absent",
        "sum -e ../up",
        "--command 'echo $(({n}))' -s 'n=a b'",
    ],
)
def test_a_dry_run_refuses_as_the_real_run_does(ckflow, words):
    error = ckflow(f"run {words} --dry-run", code=2).err
    assert error.splitlines()[0] in ckflow(f"run {words}", code=2).err


def test_a_dry_run_checks_an_envs_kind_and_the_sources(ckflow, workspace, program, opencl):
    assert "is not compiler" in ckflow(f"run sum --dry-run --dep compiler={opencl.name}", code=2).err
    ckflow(f"run gemm --dry-run --dep opencl={opencl.name}")
    program("build: {sources: [absent.c]}")
    assert "absent.c does not exist" in ckflow("run p --dry-run", code=2).err


@pytest.mark.parametrize(
    ("text", "is_said"),
    [
        ("def select(config): return {'n': 2}", True),
        ("def select(choices, more=1): return {'n': 2}", True),
        ("select = lambda settings: {'n': 2}", True),
        ("import select", False),
        ("from select import select", False),
    ],
)
def test_a_select_that_is_not_called_says_so(ckflow, program, text, is_said):
    program("choices: {n: [1]}\nrun: {command: 'true'}\nhooks: h.py", h_py=f"{text}\ndef check(trial, output): pass")
    listed = ckflow("run p --dry-run --format json")
    assert listed.json == [{"n": 1}]
    assert ("'select' is not called as a hook" in listed.err and "def select(choices)" in listed.err) == is_said
