"""What a run sees of a repository or a program's folder is what is there: links, modes, submodules and filters."""

import json
import os
import random
import shutil

import pytest

from ckflow.compat.sources import released_hash
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.program_file import read_program
from tests.helpers.reporting import reporting
from tests.helpers.repository import Repository
from tests.support import median, tool, write

POINTER = f"version https://example.org/spec/v1\noid sha256:{'0' * 64}\nsize 3\n"
NAMES = ["a", "b.txt", ".hidden", "with space", "-dash", "it's", "é", "c.up", "CMakeCache.txt", "x~"]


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


@pytest.mark.slow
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


@pytest.mark.slow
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
