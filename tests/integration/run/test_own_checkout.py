"""A commit's point says when it used the user's own checkout, or lacked something of it."""

import json

import pytest

from ckflow.util.notices import warn_once
from tests.helpers.reporting import reporting
from tests.helpers.repository import Repository
from tests.support import copy_built_tools, median, write


def test_a_build_or_an_input_that_brings_the_checkout_into_a_commit_is_named(points, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "r")
    write(repository.folder / "lib/v", "1")
    repository.commit("one")
    write(repository.folder / "lib/v", "2")
    monkeypatch.chdir(repository.folder)
    for flags in (["--input", "lib"], ["--build", f"cp {repository.folder}/lib/v lib"]):
        (point,) = points("--commits HEAD --repetitions 1", *flags, *reporting("cat lib/v"))
        assert any(warning.startswith("own checkout") and "lib/v" in warning for warning in point["warnings"])


def test_an_input_that_the_commit_has_in_another_version_is_named(points, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "r")
    program = f"inputs: [../data/v]\nrun: {{command: {json.dumps(reporting('cat ../data/v')[1])}}}"
    repository.commit("one", {"data/v": "1", "b/program.yaml": program})
    repository.commit("two", {"data/v": "2"})
    monkeypatch.chdir(repository.folder)
    for words in (
        ["./b"],
        ["--input", "data/v", *reporting("cat data/v")],
        ["--input", f"{repository.folder}/data", *reporting("echo 2")],
    ):
        old, new = points("--commits HEAD~1,HEAD --repetitions 1", *words)
        assert "own checkout: an input" in old["warnings"][0] and "data/v" in old["warnings"][0]
        assert not new.get("warnings")


def test_git_does_not_answer_for_a_checkout_around_the_cache_in_silence(points, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "r")
    repository.commit("one", {".gitignore": "cache"})
    repository.commit("two")
    monkeypatch.chdir(repository.folder)
    monkeypatch.setenv("CKFLOW_CACHE", str(repository.folder / "cache"))
    copy_built_tools(repository.folder / "cache")
    count = "git rev-list --count HEAD || echo 0"
    (built,) = points("--commits HEAD~1 --repetitions 1 --build", f"({count}) > n", *reporting("cat n"))
    assert median(built, "v") == 0 and not built.get("warnings")
    (asked,) = points("--commits HEAD~1 --warmup 1", *reporting(count))
    assert asked["warnings"][0].startswith("own checkout: it read .git/")


def test_commits_that_are_not_observed_say_what_cannot_be_told(ckflow, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "r")
    repository.commit("one")
    monkeypatch.chdir(repository.folder)
    warn_once.cache_clear()
    assert "cannot tell" not in ckflow("run --command true --commits HEAD --repetitions 1").err
    assert "cannot tell" in ckflow("run --command true --commits HEAD --repetitions 1 --warmup 0").err


def test_a_hook_that_reads_the_checkout_is_named(points, three_commits):
    write(three_commits.folder / "b/program.yaml", "hooks: hooks.py\nrun: {command: 'true'}")
    write(three_commits.folder / "b/hooks.py", "def prepare(trial):\n    trial.metrics['v'] = int(open('v').read())")
    old, new = points("./b --commits HEAD~1,HEAD")
    assert old["warnings"][0].startswith("own checkout: a hook read") and not new.get("warnings")


def test_a_commit_says_that_it_lacks_an_untracked_file_but_not_a_later_one(points, three_commits):
    three_commits.commit("four", {"sub/later": ""})
    write(three_commits.folder / "sub/untracked", "")
    (point,) = points("--commits HEAD~1 --warmup 1 --command", "cat sub/later; cat v; true")
    assert not point.get("warnings")
    (point,) = points("--commits HEAD --warmup 1 --command", "cat sub/untracked; true")
    assert point["warnings"][0].startswith("incomplete tree: it looked for sub/untracked")


@pytest.mark.parametrize(
    "how", ["--build 'cat ../beside/n; true' --command true", "--commits HEAD --command 'cat ../beside/*; true'"]
)
def test_what_is_missed_beside_the_repository_is_named(points, three_commits, tmp_path, how):
    assert not points(f"--warmup 1 {how}")[0].get("warnings")
    write(tmp_path / "beside/n", "")
    (warning,) = points(f"--warmup 1 --again {how}")[0]["warnings"]
    assert warning.startswith("incomplete tree") and "looked for ../beside" in warning
    assert not points(f"--warmup 1 --again {how.replace('cat ', f'cat {tmp_path}/beside/n ')}")[0].get("warnings")


def test_an_input_folder_that_adds_a_later_commits_file_is_named(points, three_commits):
    three_commits.commit("four", {"data/a": ""})
    three_commits.commit("five", {"data/b": ""})
    write(three_commits.folder / "data/untracked", "")
    without, mixed, whole = points("--commits HEAD~2,HEAD~1,HEAD --input data --command true")
    assert "adds data/b, from a later commit" in mixed["warnings"][0]
    assert not without.get("warnings") and not whole.get("warnings")
