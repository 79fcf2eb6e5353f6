"""--profile in the measuring loop, with a profiler whose answers are known."""

from pathlib import Path

import pytest

from ckflow import contracts
from ckflow.profiling.plugins import PROFILERS
from ckflow.schema.profile import Frame, rounds_of
from ckflow.store.experiments import Store
from ckflow.store.profiles import read_profile

# Each run under it takes 3 ms in `work`, and has $PROFILED set.
FIXED = """
from ckflow.plugins import CkflowError, Frame, Profiler

class Recorder:
    sample_ms, is_cpu_time = 1, True

    def __init__(self, command):
        self.command = command

    def record(self, runs):
        self.command.run(["env", "PROFILED=yes", *self.command.words], runs)
        return {(Frame("main"), Frame("work")): 3.0 * runs}

    def warnings(self):
        return []

PROFILER = Profiler(Recorder)
"""
BRIEF = "--profile --max-time 0.01 -e e"


@pytest.fixture
def profiler(distribution, monkeypatch):
    """Makes it the only profiler, with one piece of its text replaced."""

    def install(old="", new=""):
        distribution("fixed", {"profilers": {"fixed": "fixed:PROFILER"}}, {"fixed.py": FIXED.replace(old, new)})

    monkeypatch.setattr(PROFILERS, "names", lambda: ["fixed"])
    install()
    return install


def stored(workspace, name="e"):
    experiment = Store(workspace).open(name)
    return [
        (point, {kind: read_profile(experiment.contents, point, kind) for kind in point.source.profiles})
        for point in experiment.points()
    ]


def test_profile_runs_follow_all_timed_runs_and_change_no_figure(ckflow, program, profiler, workspace, tmp_path):
    program(
        "choices: {n: 1}\nmetrics: {cost: {pattern: 'cost (\\d+)'}}\n"
        f"run: {{command: 'echo {{n}}$PROFILED >> {tmp_path}/order; echo cost {{n}}${{PROFILED:+00}}'}}"
    )
    ckflow(f"run p -s n=1,2 --interleave --repetitions 2 --warmup 0 {BRIEF}")
    order = (tmp_path / "order").read_text().split()
    assert sorted(order[:4]) == ["1", "1", "2", "2"]
    assert set(order[4:]) == {"1yes", "2yes"}
    for point, profiles in stored(workspace):
        assert point.characteristics["cost"].samples == [point.choices["n"]] * 2
        assert rounds_of(profiles["fixed"]) == [{(Frame("main"), Frame("work")): pytest.approx(3)}] * 5


def test_points_that_take_turns_are_each_profiled_in_their_own_files(ckflow, program, profiler, workspace):
    program("choices: {n: 1}\nrun: {command: 'if [ $PROFILED ]; then grep -x {n} own; else echo {n} > own; fi'}")
    ckflow(f"run p -s n=1,2,3 --interleave --repetitions 2 --warmup 0 {BRIEF}")
    assert [list(profiles) for _, profiles in stored(workspace)] == [["fixed"]] * 3


def test_only_a_point_with_its_profile_stands_for_a_profiled_request(ckflow, profiler, workspace):
    def uid(flags):
        return ckflow(f"run --command true --repetitions 1 -e e --format json {flags}").json[0]["uid"]

    plain = uid("")
    profiled = uid(BRIEF)
    assert profiled != plain
    assert uid(BRIEF) == uid("") == profiled
    Store(workspace).open("e").contents.clear()
    assert uid(BRIEF) != profiled


def test_a_profile_travels_in_an_archive_without_secrets(ckflow, points, profiler, workspace, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "k3y0f9uqh7Zx41pw")
    profiler('"work"', f'"k3y0f9uqh7Zx41pw", "{Path.home()}/m.py"')
    points(f"--command true {BRIEF}")
    ((_, profiles),) = stored(workspace)
    assert "k3y0f9uqh7Zx41pw" not in profiles["fixed"].frames[1].name
    assert profiles["fixed"].frames[1].module == "~/m.py"
    assert "names of functions" in ckflow("export e -o e.zip").err
    ckflow("import e.zip -e copy")
    assert stored(workspace, "copy")[0][1] == profiles


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("*self.command.words", '"false"', "a run under the fixed profiler failed: exited with code 1"),
        ("*self.command.words", '"sleep", "60"', "raise the limit with --timeout"),
        ("self.command = command", 'raise CkflowError("it is forbidden.", "Allow it.")', "it is forbidden. Allow it."),
        ("3.0 * runs", "1 / 0", "the fixed profiler failed: ZeroDivisionError"),
        ("3.0 * runs", "-1", "negative"),
        ("self.command.run(", "(", "did not call the command's run"),
        ('"work"', "7", "the fixed profiler failed"),
        ("Profiler(Recorder)", "Profiler(lambda command: None)", "no profiler suits"),
        ("Profiler(Recorder)", "Recorder", "it must name a Profiler"),
    ],
)
def test_a_profilers_trouble_is_a_warning_on_a_good_point(points, profiler, workspace, old, new, said):
    profiler(old, new)
    points(f"--command true {BRIEF} --timeout {0.5 if 'sleep' in new else 60}")
    ((point, profiles),) = stored(workspace)
    assert (point.status, profiles) == ("ok", {})
    assert [said in warning for warning in point.warnings if warning.startswith("no profile: ")] == [True]


def test_the_folder_of_a_profiler_that_failed_is_gone_before_the_next_point(points, profiler, tmp_path):
    note = tmp_path / "scratch"
    profiler("self.command = command", f"open({str(note)!r}, 'w').write(command.scratch); 1 / 0")
    found = points(f"--command 'test ! -d \"$(cat {note})\" # {{n}}' -s n=1,2 --repetitions 1 --warmup 0 {BRIEF}")
    assert note.exists() and [point["status"] for point in found] == ["ok", "ok"]


@pytest.mark.parametrize("flags", ["--profile", ""])
def test_a_hooks_profile_is_kept_only_when_asked_for_and_comes_first(points, program, profiler, workspace, flags):
    hooks = (
        "from ckflow.schema.profile import Frame, make_profile\n"
        "def prepare(trial):\n"
        "    trial.add_profile(make_profile('steps', [{(Frame('one'),): 2}] * 5))\n"
    )
    program("hooks: hooks.py\nrun: {command: ['true']}", hooks_py=hooks)
    points(f"p --max-time 0.01 -e e {flags}")
    assert list(stored(workspace)[0][1]) == (["steps", "fixed"] if flags else [])


@pytest.mark.slow
def test_a_duration_and_a_replay_are_profiled(ckflow, points, profiler, workspace):
    ckflow("run --command 'sleep 0.02' --duration 1s --profile -e long")
    ((point, profiles),) = stored(workspace, "long")
    assert point.timeline
    assert list(profiles) == ["fixed"]
    (first,) = points(f"--command true {BRIEF}")
    ckflow(f"replay {first['uid']} -e replayed", code=(0, 1))
    assert list(stored(workspace, "replayed")[0][1]) == ["fixed"]


def test_what_cannot_be_profiled_is_refused_by_name(ckflow):
    assert "tune takes no profiles" in ckflow("tune --command 'true {n}' -s n=1,2 --profile", code=2).err
    assert "the format json" in ckflow("run --command true --results json --profile", code=2).err


@pytest.mark.slow
class TestFunctions(contracts.ProfilerContract):
    name = "functions"
    command = "seq 2000000 | cksum"

    @pytest.fixture
    def workspace(self, workspace):
        return workspace  # conftest's, which has found a compiler already
