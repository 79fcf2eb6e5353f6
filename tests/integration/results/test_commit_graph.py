"""The laws of history and bisect on generated commit graphs, with git as the oracle."""

import functools
import itertools
import random
import shutil

import msgspec
import pytest

from ckflow.analysis.history.bisection import bisect
from ckflow.analysis.history.record import Record, history_of
from ckflow.analysis.rows import Rows
from ckflow.analysis.stats.ratio import Shift
from ckflow.util.git import describe_commit, line_of_descent
from tests.helpers.commit_graphs import make_graph, random_parents
from tests.helpers.made import made_point, store
from tests.helpers.repository import Repository

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.system) for seed in range(1, 14))]
SIZE = 12


def measured(repository, commit, ms=1, is_old=False, folder=None):
    """A point as `run` would store it or, if it is old, as a release did that stored no parents."""
    revision = msgspec.to_builtins(describe_commit(repository.folder, commit))
    if is_old:
        revision = {key: revision[key] for key in ("subject", "time", "number")}
    source = {"commit": commit, "dirty": False, "revision": revision, "folder": str(folder or repository.folder)}
    return made_point(ms, source=source)


def history(points):
    return history_of(Record(Rows(points)), points)


def line_of(points):
    (series,) = history(points).series
    return [point.source.commit for point in series.points]


def ancestry(repository):
    return functools.cache(lambda commit: repository.git("rev-list", commit).split())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_series_follows_ancestry_and_not_the_order_of_measuring(tmp_path, seed):
    chance = random.Random(seed)
    repository = make_graph(tmp_path / "r", random_parents(chance, SIZE), chance.sample(range(100), SIZE))
    ancestors, commits = ancestry(repository), chance.sample(repository.commits, 8)
    points = [measured(repository, commit, is_old=chance.random() < 0.5) for commit in commits]
    found, line = history(points), line_of(points)

    assert all(earlier in ancestors(later) for earlier, later in itertools.pairwise(line))
    left_out = [commit.hash for commit, _ in found.off_line]
    assert sorted(line + left_out) == sorted(commits) and not found.assumed
    for commit in left_out:
        assert any(commit not in ancestors(kept) and kept not in ancestors(commit) for kept in line)
    first_parents = repository.git("rev-list", "--first-parent", line[-1]).split()
    assert set(first_parents) & set(commits) <= set(line)
    graph = found.series[0].graph
    for commit in line:
        distance = first_parents.index(commit) if commit in first_parents else None
        assert graph.distance(graph.places[commit], graph.places[line[-1]]) == distance

    times = [point.created for point in reversed(points)]
    backwards = [msgspec.structs.replace(point, created=time) for point, time in zip(points, times, strict=True)]
    assert line_of(backwards) == line


@pytest.mark.parametrize("seed", SEEDS)
def test_stored_parents_give_the_same_line_once_the_repository_is_gone(tmp_path, seed):
    chance = random.Random(seed)
    repository = make_graph(tmp_path / "r", random_parents(chance, SIZE), chance.sample(range(100), SIZE))
    points = [measured(repository, commit) for commit in chance.sample(repository.commits, SIZE)]
    old_points = [measured(repository, commit, is_old=True) for commit in repository.commits]
    line = line_of(old_points)
    shutil.rmtree(repository.folder)
    assert line_of(points) == line and not history(points).assumed


@pytest.mark.parametrize("seed", SEEDS)
def test_bisect_names_a_bad_descendant_of_good_whose_parent_is_good(tmp_path, seed):
    chance = random.Random(seed)
    repository = make_graph(tmp_path / "r", random_parents(chance, SIZE))
    ancestors = ancestry(repository)
    for good, bad in chance.sample(list(itertools.combinations(repository.commits, 2)), 12):
        line = line_of_descent(repository.folder, good, bad)
        assert bool(line) == (good in ancestors(bad))
        if not line:
            continue
        guilty = chance.choice([commit for commit in ancestors(bad) if commit not in ancestors(good)])
        levels = [int(guilty in ancestors(commit)) for commit in line]

        def compare(before, after, _, levels=levels):
            return Shift(*[levels[after] - levels[before]] * 3)

        found = bisect(compare, len(line) - 1, 1, lambda *_: None)
        answer, parent = line[found.first_bad], line[found.last_good]
        assert good in ancestors(answer) and answer in ancestors(bad)
        assert parent in repository.git("rev-parse", f"{answer}^@").split()
        assert guilty in ancestors(answer) and guilty not in ancestors(parent)


#: Commits 2 to 4 were rebased onto 5, as 6 to 8.
REBASED = [[], [0], [1], [2], [3], [1], [5], [6], [7]]


@pytest.mark.parametrize("is_old", [False, True])
def test_a_rebase_is_told_even_without_the_repository(ckflow, workspace, tmp_path, is_old):
    repository = make_graph(tmp_path / "r", REBASED)
    commits = repository.commits
    points = [measured(repository, commit, 1 + (number > 4), is_old) for number, commit in enumerate(commits)]
    store(workspace, "x", points)
    shutil.rmtree(repository.folder)
    result = ckflow("show history --format json")
    assert [(row["commit"], row["candidates"]) for row in result.json] == [(commits[5], 1)]
    assert f"3 commits not on the line that ends at {commits[8][:8]}" in result.err
    assert f"{commits[4][:8]} c4" in result.err and ("is assumed" in result.err) == is_old


def test_a_commit_that_no_branch_has_does_not_end_the_line(tmp_path):
    repository = make_graph(tmp_path / "r", [[], [0], [0]])
    points = [measured(repository, commit) for commit in repository.commits]
    assert line_of(points) == repository.commits[::2]
    repository.git("branch", "-D", "c2")
    assert line_of(points) == repository.commits[:2]


@pytest.mark.parametrize("is_old", [False, True])
def test_clones_of_depth_one_claim_no_more_than_they_know(tmp_path, is_old):
    repository = make_graph(tmp_path / "r", [[], [0], [1], [2], [3]])
    points = []
    for number in (4, 0, 3, 1):
        repository.git("clone", "-q", "--depth=1", "-b", f"c{number}", repository.folder.as_uri(), f"../{number}")
        clone = Repository(tmp_path / str(number))
        points.append(measured(clone, repository.commits[number], is_old=is_old))
    (series,) = history(points).series
    assert [point.source.revision.subject for point in series.points] == ["c0", "c1", "c3", "c4"]
    distances = [series.graph.distance(*pair) for pair in itertools.pairwise(series.places())]
    assert distances == ([None] * 3 if is_old else [1, None, 1])
    assert [commit.subject for commit in history(points).assumed] == (["c1", "c3", "c4"] if is_old else ["c3"])


def test_damaged_parents_end_in_an_answer():
    points = []
    for commit, parent in ("ab", "ba", "cc", ("d", "--all")):
        points.append(made_point(1, source={"commit": commit * 40, "revision": {"parents": [parent * 40]}}))
    assert len(line_of(points)) + len(history(points).off_line) == 4


COUNTING = """
run: {command: [sh, -c, 'cat count; cat name >> RUNS']}
metrics:
  instructions: {better: lower, exact: true, pattern: '(\\d+)'}
"""


@pytest.mark.system
def test_bisect_runs_an_exact_metric_once_a_commit_from_a_merged_branch(ckflow, tmp_path, monkeypatch):
    program = COUNTING.replace("RUNS", str(tmp_path / "runs"))
    counts = [2, 0, 2, 2, 1, 9, 9]
    files = [{"program.yaml": program, "count": count, "name": number} for number, count in enumerate(counts)]
    repository = make_graph(tmp_path / "r", [[], [0], [0], [2], [3, 1], [4], [5]], files=files)
    repository.git("checkout", "-q", "c6")
    monkeypatch.chdir(repository.folder)
    result = ckflow("bisect . --good c1 --warmup 0")
    assert result.out == f"{repository.commits[5]}\n" and "changed by +800.0%" in result.err
    assert sorted((tmp_path / "runs").read_text().split()) == ["1", "4", "5", "6"]
    assert "the ends do not differ" in ckflow("bisect . --good c5", code=1).err
