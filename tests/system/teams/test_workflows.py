"""The workflows in docs/workflows, step by step, on a repository whose benchmark gets slower."""

import re
import subprocess
import textwrap

import pytest
import yaml

from tests.helpers.github import BOT, WORKFLOWS, Comments, Runner
from tests.helpers.repository import Repository
from tests.support import ROOT, tool

# It reports its figures, which keeps the machine's load out of them. Their noise is seeded by the commit and the run.
BENCH = """
. ./costs
echo >> runs
noise=$(( (seed * 7 + $(wc -l < runs) * 3) % 11 ))
echo "BenchmarkSort 1 $(( sort + noise )) ns/op"
echo "BenchmarkParse 1 $(( 500 + noise / 2 )) ns/op"
"""
FILES = {
    "bench.sh": BENCH,
    "benchmarks.yaml": "command: sh bench.sh\nbuild: sh -n costs\nresults: go\nrepetitions: 6\n",
    "ckflow.yaml": "remote: origin\ngate:\n  limit: 5\n",
}
SCHEDULED = {
    "github.event_name": "schedule",
    "github.ref_name": "main",
    "github.event.repository.default_branch": "main",
    "github.event.repository.fork": False,
}


def costs(sort, seed=0):
    return {"costs": f"sort={sort} seed={seed}\n"}


@pytest.fixture
def origin(tmp_path):
    """It holds the workflows, as a user's does, and so its sources name the job's variables."""
    repository = Repository(tmp_path / "origin")
    workflows = {f".github/workflows/{path.name}": path.read_text() for path in WORKFLOWS.iterdir()}
    repository.commit("start", FILES | workflows | costs(1000))
    return repository


@pytest.fixture
def runner(tools, origin, tmp_path):
    return Runner(tmp_path, origin)


@pytest.fixture
def comments():
    tool("gh")
    with Comments() as server:
        yield server
        server.shutdown()


def accepting(summary):
    """ckflow.yaml with the entry that a failed gate printed."""
    entries = re.findall(r"^ *(- \{benchmark: .*\})$", summary, re.MULTILINE)
    assert len(entries) == 1, summary
    entry = re.sub(r"reason: [^,}]*", "reason: Sorts stably now", entries[0])
    return {"ckflow.yaml": FILES["ckflow.yaml"] + textwrap.indent(f"accepted:\n  {entry}\n", "  ")}


@pytest.mark.parametrize("name", ["nightly.yml", "pull-request.yml"])
def test_actionlint_accepts_it_and_it_needs_nothing_that_a_fork_lacks(name):
    checked = subprocess.run([tool("actionlint"), WORKFLOWS / name], capture_output=True, text=True, check=False)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    text = (WORKFLOWS / name).read_text()
    assert not re.search(r"\b(vars|secrets)\.\w", text)
    scripts = [step.get("run", "") for job in yaml.safe_load(text)["jobs"].values() for step in job["steps"]]
    assert not any("${{" in script for script in scripts)


def test_eight_nights_find_a_step_and_the_next_passes_once_it_is_accepted(runner, origin):
    commits, nights = [], []
    for night in range(8):
        commits.append(origin.commit(f"day {night}", costs(1000 if night < 6 else 1200, seed=night)))
        nights.append(runner.run("nightly.yml", SCHEDULED, depth=1))
    assert [night.failed for night in nights] == [{"Judge": 2}, *[{}] * 5, {"Judge": 1}, {"Judge": 1}]
    assert "no baseline" in nights[0].summary
    last = nights[-1]
    assert commits[6][:8] in last.summary and "BenchmarkSort" in last.summary and "Break" not in last.summary
    assert all(commit in last.published for commit in commits)
    assert all(f"/team/project/actions/runs/{number}" in last.published for number in range(1, 9))

    origin.commit("accept", accepting(last.summary))
    origin.commit("later", costs(1200, seed=9))
    after = runner.run("nightly.yml", SCHEDULED)
    assert not after.failed, after.log
    assert "Sorts stably now" in after.summary and "Sorts stably now" in after.published


def test_a_pull_request_gets_one_comment_that_follows_it(runner, origin, comments):
    def check(subject, files, head="team/project", **options):
        origin.git("checkout", "-q", "topic")
        origin.commit(subject, files)
        origin.git("checkout", "-q", "-B", "merged", "main")
        origin.git("merge", "-q", "--no-ff", "-m", f"merge after {subject}", "topic")
        event = {"head.repo.full_name": head, "comments_url": comments.url}
        context = {f"github.event.pull_request.{key}": value for key, value in event.items()}
        return runner.run("pull-request.yml", context, ref="merged", **options)

    origin.git("branch", "topic")
    others = ["Coverage is 90%.", "<!-- ckflow benchmarks --> is what it starts with"]
    comments.add(BOT, others[0])
    comments.add("reviewer", others[1])

    slower = check("slower", costs(1200))
    assert slower.failed == {"Judge": 1} and slower.summary.startswith("**The 5% gate fails.**")
    assert comments.bodies() == [*others, f"<!-- ckflow benchmarks -->\n\n{slower.summary}"]

    comments.add(BOT, "A later bot's.")
    accepted = check("accept", accepting(slower.summary))
    assert not accepted.failed and "Sorts stably now" in accepted.summary, accepted.log
    expected = [*others, f"<!-- ckflow benchmarks -->\n\n{accepted.summary}", "A later bot's."]
    assert comments.bodies() == expected

    broken = check("broken", costs("("), head="stranger/project")
    assert broken.failed == {"Judge": 1} and "does not build" in broken.summary
    assert comments.bodies() == expected

    not_filled_in = check("nothing", {}, source="")
    assert list(not_filled_in.failed) == ["Install"] and "fill it in" in not_filled_in.log
    assert "No verdict" in comments.bodies()[2]


def test_a_bare_job_judges_against_the_stored_base_as_documented(ckflow, origin, tmp_path, monkeypatch):
    section = (ROOT / "docs/teams.md").read_text().split("### Judge against a stored base")[1]
    lines = re.findall(r"^ckflow (.*)", section.split("```")[1], re.MULTILINE)
    assert [line.split()[0] for line in lines] == ["pull", "run", "compare", "push"]
    monkeypatch.delenv("CKFLOW_WORKSPACE")
    # The first has no stored base, and the last is judged against the slower one alone.
    for job, (cost, code) in enumerate([(1000, 2), (1200, 1), (1200, 0)]):
        origin.commit(f"job {job}", costs(cost))
        origin.git("clone", "-q", "--depth=1", origin.folder.as_uri(), tmp_path / f"job-{job}")
        monkeypatch.chdir(tmp_path / f"job-{job}")
        for line in lines:
            ckflow(line, code=code if line.startswith("compare") else 0)
    stored = ckflow("show experiment points nightly --format json").json
    assert len(stored) == 4 and not any(point["source"]["dirty"] for point in stored)
