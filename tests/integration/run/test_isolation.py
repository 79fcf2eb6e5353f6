"""What one point leaves behind decides no other point's figure in silence."""

import shutil

import pytest

from tests.helpers.reporting import reporting
from tests.helpers.repository import Repository
from tests.support import median, write

pytestmark = pytest.mark.system


@pytest.mark.parametrize("method", ["--warmup 1", "--warmup 0", "--warmup 1 --interleave", "--warmup 0 --interleave"])
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("[ -f cache ] || echo {n} > cache; cat cache", [5, 9, 6]),
        ("[ {n} != 9 ] || echo 9 > v; cat v", [3, 9, 3]),
        ("[ {n} != 9 ] || rm -f v; cat v 2> /dev/null || echo 9", [3, 9, 3]),
    ],
)
def test_what_one_point_does_to_its_copy_reaches_no_other(points, three_commits, method, script, expected):
    found = points(f"--build true -s n=5,9,6 --repetitions 4 {method}", *reporting(script))
    assert [point["characteristics"]["v"]["samples"] for point in found] == [[value] * 4 for value in expected]


def test_points_share_a_copy_until_one_changes_it_and_that_one_is_removed(points, three_commits, tmp_path):
    script = f"pwd >> {tmp_path}/places; [ {{n}} != 2 ] || touch made; ls ../.. | grep -cv result"
    found = points("--build true -s n=1,2,3 --repetitions 1 --warmup 0", *reporting(script))
    first, second, third = (tmp_path / "places").read_text().split()
    assert first == second != third and median(found[2], "v") == median(found[0], "v")


@pytest.mark.parametrize("flags", ["--build true", "--commits HEAD"])
@pytest.mark.parametrize(
    ("words", "ignored", "said"),
    [
        ("data/*.txt", "data/big.txt", "data/*.txt"),
        ("data/*", "data/big", "data/*"),
        ("data/*/x", "data/big/x", "data/*"),
        ("*.txt", "big.txt", "*.txt"),
        ("*.dat", "big.dat", "*.dat"),
    ],
)
def test_a_pattern_that_matches_fewer_files_in_the_copy_warns(points, three_commits, flags, words, ignored, said):
    three_commits.commit("data", {".gitignore": "big*\n*.log\n", "a.txt": "1\n", "data/a.txt": "1\n", ignored: "2\n"})
    write(three_commits.folder / "run.log", "")
    (point,) = points(f"{flags} --warmup 1", *reporting(f"cat {words} | wc -l"))
    assert f"yours has more of {said} than its copy" in " ".join(point["warnings"]) and "big" not in str(point)


def test_a_cache_does_not_hide_that_the_copy_lacks_a_file(points, three_commits):
    three_commits.commit("data", {".gitignore": "big\n", "big": "50"})
    (point,) = points("--build true --warmup 1", *reporting("[ -f c ] || (cat big || echo 1) > c; cat c"))
    assert "it looked for big" in " ".join(point["warnings"])


@pytest.mark.parametrize("flags", ["", "--interleave"])
def test_what_a_point_keeps_in_its_builds_own_folder_reaches_no_other(points, three_commits, flags):
    command = reporting("c=`cat where`/cache; [ -f $c ] || echo {n} > $c; cat $c")
    for values in ([1, 2], [3]):
        chosen = ",".join(map(str, values))
        found = points(f"--build 'pwd > where' -s n={chosen} --warmup 1 --repetitions 3 {flags}", *command)
        assert [set(point["characteristics"]["v"]["samples"]) for point in found] == [{value} for value in values]


def test_a_file_that_another_points_hook_overwrites_between_turns_is_named(points, program):
    hooks = """
        def prepare(trial):
            path = trial.cache / "in.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(str(trial.choices["n"]))
            trial.command = ["sh", "-c", 'echo "v: $(cat "$0")"', trial.send(path)]
    """
    program("hooks: hooks.py\nchoices: {n: [1, 2, 3]}\nmetrics: {v: {pattern: 'v: (\\S+)'}}", hooks_py=hooks)
    found = points("p -s n=1,2,3 --interleave --warmup 1 --repetitions 3")
    wrong = [point for point in found if set(point["characteristics"]["v"]["samples"]) != {point["choices"]["n"]}]
    assert len(wrong) == 2 and all("changed meanwhile" in " ".join(point["warnings"]) for point in wrong)


@pytest.mark.parametrize("commands", [["5,9"], ["5", "5,9"], ["5,9", "5,9 --again"], ["5,9 --interleave"]])
@pytest.mark.parametrize(
    ("script", "warns"),
    [
        ("[ -f cache ] || echo {n} > cache; cat cache", True),
        ("[ -f cache ] || seq {n} > cache; stat -c %s cache", True),
        ("[ -s cache ] || echo {n} 1<> cache; cat cache", True),
        ("[ -L link ] || ln -s {n} link; readlink link", True),
        ("echo {n} >> all; sort -u all | wc -l", True),
        ("mkdir -p out; touch out/{n}; ls out | wc -l", True),
        ("mkdir -p out/{n}; ls out | wc -l", True),
        ("[ -f cache{n} ] || echo {n} > cache{n}; cat cache{n}", False),
        ("echo {n} > out; echo {n} >> log; cat out", False),
        ("cat /dev/null; echo {n} > /dev/null; [ -p pipe ] || mkfifo pipe; : 1<> pipe; echo 1", False),
        ("rm -rf out; mkdir out; touch out/{n}; ls out | wc -l", False),
    ],
)
def test_a_file_that_other_choices_left_in_the_users_folder_is_named(points, three_commits, commands, script, warns):
    for values in commands:
        found = points(f"-e x --warmup 1 --repetitions 2 -s n={values}", *reporting(script))
    assert ("shared file: it used" in str(found)) == warns


def test_a_file_that_another_commit_left_is_named(points, three_commits, tmp_path):
    found = points("--commits HEAD~1,HEAD --warmup 1", *reporting(f"cp -n v {tmp_path}/cache; cat {tmp_path}/cache"))
    assert ["shared file" in str(point) for point in found] == [False, True]


def test_a_file_that_another_variable_or_command_left_is_named(points, three_commits, monkeypatch):
    script, said = "[ -f cache ] || echo $N > cache; cat cache", []
    for value, command in (("1", script), ("1", script), ("2", script), ("1", f"{script}; true")):
        monkeypatch.setenv("N", value)
        said.append("shared file" in str(points("--warmup 1", *reporting(command))))
    assert said == [False, False, True, True]


def test_a_file_that_another_commits_build_left_is_named(points, three_commits, tmp_path):
    build = f"cp -n v {tmp_path}/dep; cp {tmp_path}/dep made"
    found = points("--commits HEAD~1,HEAD --warmup 1 --build", build, *reporting("cat made"))
    assert ["shared file: its build used" in str(point) for point in found] == [False, True]


def test_an_ignored_file_that_a_programs_build_reads_is_named(points, program):
    folder = program("build: {command: 'cat cfg.h > made'}\nrun: {command: 'true'}", cfg_h="7")
    Repository(folder).commit("one", {".gitignore": "cfg.h"})
    assert "ignored source: its build read cfg.h" in str(points("p"))


CACHING_HOOKS = """
    import subprocess
    from pathlib import Path

    def prepare(trial):
        path = trial.cache / "made"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(Path(__file__).with_name("n.txt").read_text())
        subprocess.run(["true"])
        trial.metrics["v"] = int(path.read_text())
"""


def test_the_cache_of_hooks_is_for_one_program_and_commit(points, program):
    folder = program("hooks: hooks.py\nrun: {command: 'true'}", hooks_py=CACHING_HOOKS, n_txt="1")
    repository = Repository(folder)
    repository.commit("one")
    repository.commit("two", {"n.txt": "2"})
    found = points("p --commits HEAD~1,HEAD")
    assert [median(point, "v") for point in found] == [1, 2]
    assert all("own checkout: its hooks start a process" in str(point) for point in found)
    other = shutil.copytree(folder, folder.with_name("other"), ignore=shutil.ignore_patterns(".git"))
    write(other / "n.txt", "3")
    assert [median(points(name)[0], "v") for name in ("p", "other")] == [2, 3]
