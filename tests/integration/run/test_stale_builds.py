"""A build in a copy takes nothing stale for up to date, in its own folder or in a shared one."""

import os

import pytest

from tests.helpers.reporting import reporting
from tests.support import median, tool, write

pytestmark = pytest.mark.system


def test_a_build_that_writes_outside_its_copy_never_gives_anothers_figure(ckflow, points, three_commits, tmp_path):
    tool("make")
    commits, reads = "--commits HEAD~2,HEAD~1,HEAD --warmup 1", reporting(f"cat {tmp_path}/made")
    for build in ("make", f"cp v {tmp_path}/made"):
        for _ in range(2):
            found = points(f"{commits} -e {build[:2]} --build", build, *reads)
            assert [median(point, "v") for point in found[-3:]] == [1, 2, 3]
        said = ckflow(f"run {commits} --interleave --repetitions 3 --build", build, *reads, code=2).err
        assert "has been overwritten" in said
    for number in (4, 5, 4):
        write(three_commits.folder / "v", str(number))
        assert median(points("--warmup 1 --build", f"cp v {tmp_path}/made", *reads)[0], "v") == number


def test_a_command_that_builds_outside_its_copy_is_right_or_says_so(points, three_commits, tmp_path):
    tool("make")
    commits, command = "--commits HEAD~1,HEAD --warmup 1", reporting(f"make -s && cat {tmp_path}/made")
    found = points(commits, *command)
    assert [median(point, "v") for point in found] == [2, 3] and not any(point.get("warnings") for point in found)
    for point, right in zip(points(f"{commits} --interleave --repetitions 3", *command), (2, 3), strict=True):
        assert median(point, "v") == right or any(text.startswith("changed meanwhile") for text in point["warnings"])


def test_each_choice_of_a_commit_builds_again_in_a_shared_folder(points, three_commits, tmp_path):
    tool("make")
    found = points(
        "--commits HEAD~1,HEAD -s n=0,10 --warmup 1", *reporting(f"make -s; expr {{n}} + `cat {tmp_path}/made`")
    )
    assert sorted(median(point, "v") for point in found) == [2, 3, 12, 13]


@pytest.mark.parametrize(
    "steps", ["build: {command: make}\nrun: {command: 'cat c'}", "run: {command: 'make -s; cat c'}"]
)
def test_make_renews_in_a_copy_what_it_would_in_the_folder(points, program, any_target, steps):
    steps = steps.replace("make", str(tool("make")))  # these boards have no make on their PATH
    folder = program("metrics: {v: {pattern: '(?m)^(\\d)$'}}\n" + steps)
    write(folder / "Makefile", "c: b\n\tcp b c\nb: a\n\tcp a b\n")
    for newest, right in (("a", 1), ("b", 2), ("c", 3)):
        for number, name in enumerate("abc", 1):
            os.utime(write(folder / name, f"{number}\n"), (0, 1e9 + (name == newest)))
        assert median(points("p -t board --again")[0], "v") == right


def test_a_program_whose_command_builds_elsewhere_sees_an_edit(points, program, tmp_path):
    tool("make")
    folder = program(f"metrics: {{v: {{pattern: '(\\d)'}}}}\nrun: {{command: 'make -s; cat {tmp_path}/made'}}")
    write(folder / "Makefile", f"{tmp_path}/made: v\n\tcp v $@\n")
    for number in (1, 2):
        write(folder / "v", str(number))
        assert median(points("p")[0], "v") == number


@pytest.mark.parametrize("build", ["echo x > settings", "make -s"])
def test_a_command_that_builds_further_after_a_cached_build(points, three_commits, tmp_path, build):
    tool("make")
    command = reporting(f"make -s; expr {{n}} + `cat {tmp_path}/made`")
    for name in "ab":
        found = points(f"--commits HEAD~1,HEAD -s n=0,10 --warmup 1 -e {name} --build", build, *command)
        assert sorted(median(point, "v") for point in found) == [2, 3, 12, 13]


def test_a_command_does_not_make_again_what_its_build_made_in_the_copy(points, three_commits):
    tool("make")
    three_commits.commit("four", {"Makefile": "N = 1\nmade: v\n\t@echo $(N) > made\n", "unread": ""})
    (point,) = points("--commits HEAD --warmup 1 --build 'make N=7'", *reporting("make -s; cat made"))
    assert median(point, "v") == 7
