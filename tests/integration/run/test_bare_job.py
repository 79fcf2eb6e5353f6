"""A CI job with an empty workspace and a clone of depth 1, and points that came from other jobs."""

import shutil

import pytest

from tests.helpers.repository import Repository

RUN = "run --command 'sh bench.sh' --results go --repetitions 2 --warmup 0 -e nightly --format json"
COMPARE = "compare -e nightly --format json"


def bench(nanoseconds):
    return {"bench.sh": f"echo 'BenchmarkSort 1 {nanoseconds} ns/op' # as job $GITHUB_RUN_ID in $RUNNER_TEMP\n"}


@pytest.fixture
def job(ckflow, workspace, tmp_path, monkeypatch):
    """Starts a job in a new clone, with all that earlier jobs stored as imported points."""
    origin, started = Repository(tmp_path / "origin"), []

    def start():
        if started:
            ckflow("export nightly -o", tmp_path / "stored.zip")
            shutil.rmtree(workspace.root / "experiments")
            ckflow("import -e nightly", tmp_path / "stored.zip")
        started.append(tmp_path / f"runner-{len(started)}")
        origin.git("clone", "-q", "--depth=1", origin.folder.as_uri(), started[-1])
        monkeypatch.chdir(started[-1])
        monkeypatch.setenv("GITHUB_RUN_ID", str(len(started)))
        monkeypatch.setenv("RUNNER_TEMP", f"{started[-1]}-temp")

    start.origin = origin
    return start


def test_a_job_judges_its_commit_against_a_stored_parent_that_its_clone_lacks(ckflow, job):
    job.origin.commit("first")
    base = job.origin.commit("base", bench(100))
    job()
    ckflow(RUN)
    head = job.origin.commit("slower", bench(150))
    job()
    ckflow(RUN)
    # The first job's checkout is still there, and its HEAD is the base.
    for name in ("HEAD~1", "HEAD^", base, base[:7]):
        (pair,) = ckflow(f"{COMPARE} commit={name} commit=HEAD").json["pairs"]
        assert pair["ratio"] == pytest.approx(1.5)
    history = ckflow("show history nightly --format json")
    assert [step["commit"] for step in history.json] == [head] and "Break" not in history.err
    assert "no point was measured at a commit named" in ckflow(f"{COMPARE} commit=HEAD~2 commit=HEAD", code=2).err


def test_another_jobs_point_or_name_stands_only_for_its_own_commit(ckflow, job):
    job.origin.git("checkout", "-q", "-b", "release")
    old = job.origin.commit("old", bench(100))
    job()
    ckflow(f"{RUN} --commits release")
    ckflow(RUN)
    job.origin.git("checkout", "-q", "-b", "topic")
    unmeasured = job.origin.commit("unmeasured")
    head = job.origin.commit("changes nothing")
    job()
    (point,) = ckflow(RUN).json
    assert point["source"]["commit"] == head
    for name in ("HEAD~1", unmeasured):
        error = ckflow(f"{COMPARE} commit={name} commit=HEAD", code=2).err
        assert f"none of those chosen was measured at {unmeasured[:8]}" in error and f"--commits {unmeasured}" in error
    assert f"It was {old[:8]} once" in ckflow(f"{COMPARE} commit=release commit=HEAD", code=2).err
    job()
    assert [kept["uid"] for kept in ckflow(RUN).json] == [point["uid"]]
