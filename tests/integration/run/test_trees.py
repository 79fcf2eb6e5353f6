"""What a run sees of a repository or a program's folder is what is there: links, modes, submodules and filters."""

import json
import os
import random
import shutil

import pytest

from ckflow.compat.sources import released_hash
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.program import read_program
from ckflow.util.notices import warn_once
from tests.helpers.repository import Repository
from tests.support import median, tool, write

POINTER = f"version https://example.org/spec/v1\noid sha256:{'0' * 64}\nsize 3\n"
NAMES = ["a", "b.txt", ".hidden", "with space", "-dash", "it's", "é", "c.up", "CMakeCache.txt", "x~"]


def reporting(command):
    """Flags for a command whose metric v is what `command` prints."""
    return "--command", f'printf \'{{"v": %s}}\' "$({command})" > "$CKFLOW_RESULT"'


def content(root):
    """What is in a folder, read plainly."""
    found = {}
    for parent, children, names in os.walk(root):
        for path in (root / parent / name for name in [*children, *names]):
            name = path.relative_to(root)
            if ".git" in name.parts:
                continue
            if path.is_symlink():
                found[name] = ("link", str(path.readlink()))
            else:
                found[name] = "folder" if path.is_dir() else (path.read_bytes(), os.access(path, os.X_OK))
    return found


def generate(folder, chance, outside, depth=0):
    repository = Repository(folder)
    write(
        folder / ".gitattributes",
        chance.choice(["", "*.txt text eol=crlf\n", "*.up filter=up\n", "a export-ignore ident\n"]),
    )
    folders = ["", "d/", "d/e/", "f f/"]
    places = chance.sample([start + name for start in folders for name in NAMES], 16)
    for place in places[:8]:
        write(folder / place, f"$Id$ line {chance.random()}\n").chmod(chance.choice([0o644, 0o755]))
    for place in places[8:]:
        path = folder / place
        path.parent.mkdir(parents=True, exist_ok=True)
        inside = os.path.relpath(folder / chance.choice([*places, *folders]), path.parent)
        path.symlink_to(chance.choice([inside, inside, inside, path.name, "gone", "/gone", outside, outside / "file"]))
    if depth < 2 and chance.random() < 0.7:
        inner = generate(folder.with_name(f"inner{depth}"), chance, outside, depth + 1)
        repository.git("submodule", "add", str(inner.folder), "d/module")
        repository.git("submodule", "update", "--init", "--recursive")
    repository.commit("generated")
    return repository


@pytest.mark.parametrize("seed", range(int(os.environ.get("CKFLOW_TREE_SEEDS", "3"))))
def test_a_run_sees_what_a_clone_has(points, tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    settings = f'[filter "up"]\nsmudge = tr a-z A-Z\n[core]\nautocrlf = {chance.choice(["true", "false"])}\n'
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(write(tmp_path / "settings", settings)))
    repository = generate(tmp_path / "repository", chance, write(tmp_path / "outside/file", "outside").parent)
    repository.git("clone", "--recurse-submodules", ".", str(tmp_path / "clone"))
    if chance.random() < 0.5:
        repository.git("rm", "-rqf", "d", "--ignore-unmatch")
    else:
        repository.git("sparse-checkout", "set", "f f")
    repository.commit("later")
    before = content(repository.folder), content(repository.folder / ".git")
    for folder, flags in ((repository.folder, "--commits HEAD~1"), (tmp_path / "clone", "--build true")):
        monkeypatch.chdir(folder)
        seen = tmp_path / f"seen-{folder.name}"
        (point,) = points(f"{flags} --command", f"rm -rf {seen}; cp -a . {seen}")
        assert content(seen) == content(tmp_path / "clone")
        assert not point.get("warnings")
    assert (content(repository.folder), content(repository.folder / ".git")) == before


def test_a_tree_says_what_it_lacks_and_its_points_go_once_it_is_whole(points, tmp_path, monkeypatch, workspace):
    library, origin = Repository(tmp_path / "library"), Repository(tmp_path / "origin")
    library.commit("one", {"n.c": "int n = 1;"})
    origin.git("submodule", "add", str(library.folder), "lib")
    origin.commit(
        "one", {"big": POINTER, ".gitattributes": "big filter=large", "perf/program.yaml": "run: {command: 'true'}"}
    )
    origin.git("clone", ".", str(tmp_path / "clone"))
    clone = Repository(tmp_path / "clone")
    monkeypatch.chdir(clone.folder)

    def measure():
        bare = points("--commits HEAD -e bare", *reporting("cat lib/n.c big | wc -l"))[-1]
        program = points("./perf --commits HEAD -e program")[-1]
        assert bare.get("warnings") == program.get("warnings")
        return median(bare, "v"), " ".join(bare.get("warnings", [])), program["uid"]

    trees = f"commits/{clone.git('rev-parse', 'HEAD')[:16]}-*/big"
    first = measure()
    assert first[0] == 3 and "submodule lib" in first[1] and "LFS pointer in place of big" in first[1]
    assert measure() == first and len(list(workspace.cache.glob(trees))) == 2
    assert "submodule lib" in points("--build true --command true")[0]["warnings"][0]
    clone.git("submodule", "update", "--init")
    second = measure()
    assert "submodule lib" not in second[1] and second[2] != first[2]
    clone.git("config", "filter.large.smudge", "cat > /dev/null; seq 10")
    third = measure()
    assert third[:2] == (10, "") and third[2] != second[2]
    for path in workspace.cache.glob(trees):
        path.write_text("altered")
    assert measure() == third


def test_git_lfs_fills_in_what_it_can_get_and_installs_no_hook(points, tmp_path, monkeypatch):
    tool("git-lfs")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    origin = Repository(tmp_path / "origin")
    origin.git("lfs", "install", "--local")
    origin.git("lfs", "track", "big")
    for lines in (10, 20):
        origin.commit(f"{lines} lines", {"big": "line\n" * lines})
    origin.git("clone", ".", str(tmp_path / "clone"))
    clone = Repository(tmp_path / "clone")
    monkeypatch.chdir(clone.folder)

    def measure():
        found = points("--commits HEAD~1,HEAD -e x", *reporting("wc -l < big"))
        return [(median(point, "v"), "LFS pointer" in str(point.get("warnings"))) for point in found]

    assert measure() == [(3, True), (3, True)]
    clone.git("lfs", "install", "--local", "--skip-repo")
    clone.git("lfs", "pull")
    shutil.rmtree(clone.folder / ".git/hooks")
    clone.git("remote", "remove", "origin")
    assert measure() == [(3, True), (20, False)]
    clone.git("remote", "add", "origin", str(origin.folder))
    os.utime(clone.folder / "big", (1, 1))  # so that `git status` runs the filter too
    assert measure() == [(10, False), (20, False)]
    assert not points("--command true")[0]["source"]["dirty"] and not (clone.folder / ".git/hooks").exists()


def test_a_filter_that_fails_is_an_error(ckflow, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "repository")
    repository.commit("one", {"big": "1", ".gitattributes": "big filter=large"})
    repository.git("config", "filter.large.smudge", "false")
    monkeypatch.chdir(repository.folder)
    assert "external filter" in ckflow("run --command true --commits HEAD", code=2).err


def test_links_reach_every_target(points, tmp_path, monkeypatch, any_target):
    repository = Repository(tmp_path / "repository")
    write(tmp_path / "beside/n", "100\n")
    links = {"data": "real", "loop": "loop", "real/up": "..", "file": "../beside/n", "far": "../beside"}
    write(repository.folder / "real/n", "5\n")
    for name, text in links.items():
        (repository.folder / name).symlink_to(text)
    repository.commit("one")
    monkeypatch.chdir(repository.folder)
    command = reporting("[ -L loop ] && [ -L data ] && echo $(($(cat real/up/data/n) + $(cat file) + $(cat far/n)))")
    for flags in ("--commits HEAD", "--build true", "--build true --input far"):
        (point,) = points(f"-t board {flags}", *command)
        assert median(point, "v") == 205
        is_warned = any(text.startswith("outside link: far") for text in point.get("warnings", []))
        assert is_warned == (bool(any_target.ssh or any_target.adb) and "--input" not in flags)
    assert list(content(tmp_path / "beside").values()) == [(b"100\n", False)]


def test_links_and_modes_count_as_a_programs_source(points, tmp_path, workspace):
    folder = tmp_path / "program"
    script = "[ -L current ] && [ -L gone ] && [ -L one/up ] && cat current/n far/n secret | wc -c"
    write(folder / "program.yaml", f"run: {{command: {json.dumps(reporting(script)[1])}}}")
    for name, text in {"one/n": "1", "two/n": "22", ".hidden": "4444", "../far/n": "88888888"}.items():
        write(folder / name, text)

    def source_hash():
        return ProgramSources(read_program(folder), workspace).hash

    assert source_hash() == released_hash(read_program(folder), workspace)
    hashes = [source_hash()]
    for name, text in {
        "current": "one",
        "gone": "nothing",
        "one/up": "..",
        "far": "../far",
        "secret": ".hidden",
    }.items():
        (folder / name).symlink_to(text)
        hashes.append(source_hash())
    assert median(points(f"{folder} -e x")[-1], "v") == 13
    (folder / "current").unlink()
    (folder / "current").symlink_to("two")
    assert median(points(f"{folder} -e x")[-1], "v") == 14
    hashes.append(source_hash())
    (folder / "one/n").chmod(0o755)
    assert len({*hashes, source_hash()}) == len(hashes) + 1


def test_a_build_command_reaches_the_rest_of_its_repository(ckflow, points, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "repository")
    program = 'build: {command: "cp ../../alias/x.sh out", binary: out}\nrun: {command: [sh, "{binary}"]}'
    script = "echo '{{\"v\": {}}}' > $CKFLOW_RESULT"
    (repository.folder / "alias").symlink_to("lib")
    repository.commit("one", {"perf/p/program.yaml": program, "lib/x.sh": script.format(1)})
    monkeypatch.chdir(repository.folder)
    first = points("./perf/p -e x")
    assert median(first[0], "v") == 1 and points("./perf/p -e x") == first
    write(repository.folder / "lib/x.sh", script.format(2))
    assert median(points("./perf/p -e x")[-1], "v") == 2
    (old,) = points("./perf/p --commits HEAD -e old")
    assert median(old, "v") == 1
    ckflow("export old --with-programs -o", tmp_path / "old.zip")
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(repository.folder)
    monkeypatch.setenv("CKFLOW_WORKSPACE", str(tmp_path / "another"))
    ckflow("import", tmp_path / "old.zip")
    ckflow("replay --yes -e again", old["uid"])
    assert median(ckflow("show experiment points again --format json").json[0], "v") == 1


@pytest.mark.parametrize(("fault", "said"), [("owner", "safe.directory"), ("head", "git fsck"), ("branch", "git fsck")])
def test_a_checkout_that_git_refuses_is_said(ckflow, points, tmp_path, monkeypatch, fault, said):
    repository = Repository(tmp_path / "repository")
    monkeypatch.chdir(repository.folder)
    assert not points("--command true")[0].get("warnings")
    repository.commit("one")
    if fault == "owner":
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    else:
        write(repository.folder / (".git/HEAD" if fault == "head" else ".git/refs/heads/main"), "broken")
    (point,) = points("--command true")
    assert point["warnings"][0].startswith("no commit") and said in point["warnings"][0]
    ckflow("run --command true --commits HEAD", code=2)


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


def test_a_build_gets_no_input_here_or_in_a_replay_and_is_not_told_to(ckflow, points, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "r")
    repository.commit("one", {".gitignore": "config"})
    write(repository.folder / "config", "5")
    outside = write(tmp_path / "outside/h", "1")
    monkeypatch.chdir(repository.folder)
    flags = f"-e x --repetitions 1 --input config --input {outside} --build"
    (point,) = points(flags, f"cat {outside}; (cat config || echo 1) > n", *reporting("cat n"))
    (warning,) = point["warnings"]
    assert "its build looked for config" in warning and "--input" not in warning
    said = ckflow("export x --with-programs -o", tmp_path / "x.zip").err
    assert "its build read" in said and "outside/h" in said
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(repository.folder)
    monkeypatch.setenv("CKFLOW_WORKSPACE", str(tmp_path / "another"))
    ckflow("import", tmp_path / "x.zip")
    ckflow("replay --yes -e again", point["uid"])
    assert median(ckflow("show experiment points again --format json").json[0], "v") == median(point, "v") == 1


@pytest.fixture
def three_commits(tmp_path, monkeypatch):
    """Commits whose file v holds 1, 2 and 3, and whose Makefile copies that to a folder that they share."""
    repository = Repository(tmp_path / "r")
    for number in "123":
        repository.commit(number, {"v": number, "Makefile": f"{tmp_path}/made: v\n\t@cp v $@\n"})
    monkeypatch.chdir(repository.folder)
    return repository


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


@pytest.mark.parametrize("mark", ["--skip-worktree", "--assume-unchanged"])
def test_an_edit_that_git_is_told_to_overlook_is_dirty(points, three_commits, mark):
    three_commits.git("update-index", mark, "v")
    assert not points("--command true")[0]["source"]["dirty"]
    write(three_commits.folder / "v", "9")
    assert points("--command true")[0]["source"]["dirty"]


def test_a_programs_copy_has_its_empty_folders(points, program):
    folder = program("run: {command: 'test -d out/deeper'}")
    (folder / "out/deeper").mkdir(parents=True)
    assert points("p")[0]["status"] == "ok"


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


@pytest.mark.parametrize(
    "how", ["--build 'cat ../beside/n; true' --command true", "--commits HEAD --command 'cat ../beside/*; true'"]
)
def test_what_is_missed_beside_the_repository_is_named(points, three_commits, tmp_path, how):
    assert not points(f"--warmup 1 {how}")[0].get("warnings")
    write(tmp_path / "beside/n", "")
    (warning,) = points(f"--warmup 1 --again {how}")[0]["warnings"]
    assert warning.startswith("incomplete tree") and "looked for ../beside" in warning
    assert not points(f"--warmup 1 --again {how.replace('cat ', f'cat {tmp_path}/beside/n ')}")[0].get("warnings")
