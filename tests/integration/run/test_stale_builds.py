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


@pytest.mark.parametrize(("name", "warns"), [("cache", True), ("cache{n}", False)])
def test_a_file_that_other_choices_wrote_in_the_users_folder_is_named(points, three_commits, name, warns):
    first, second = points("-s n=5,9 --warmup 1", *reporting(f"[ -f {name} ] || echo {{n}} > {name}; cat {name}"))
    assert "shared file" not in str(first) and ("shared file: it read" in str(second)) == warns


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
