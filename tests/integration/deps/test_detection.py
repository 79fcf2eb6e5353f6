import os
import shutil
import subprocess

import pytest

from ckflow.deps import search
from tests.support import tool, write

USES_DATA = """
    deps: {data: {tags: [table]}}
    run: {command: [sh, -c, 'echo "n: $(cat "$TABLE")"']}
    metrics: {n: {pattern: 'n: (\\d+)'}}
"""


@pytest.fixture
def table_package(workspace):
    write(workspace.root / "packages/table/package.yaml", "tags: [table]\nfile: '*.tbl'\nvariable: TABLE")


def test_links_to_one_compiler_are_one_env_with_its_own_version(ckflow):
    gcc = os.path.realpath(tool("gcc"))
    same = [env for env in ckflow("detect compiler,lang-c --format json").json if os.path.realpath(env["path"]) == gcc]
    assert [env["version"] for env in same] == [subprocess.check_output([gcc, "-dumpfullversion"], text=True).strip()]


@pytest.mark.slow
def test_the_choice_of_compiler_is_dep_then_cc_then_gcc(ckflow, points, monkeypatch):
    tool("clang"), tool("gcc")

    def compiler(*words):
        return points("sum", *words)[0]["deps"]["compiler"]["name"]

    assert compiler() == "gcc"
    monkeypatch.setenv("CC", "clang")
    assert compiler() == "clang"
    gcc = ckflow("detect gcc,lang-c --format json").json[0]["name"]
    assert compiler("--dep", f"compiler={gcc}") == "gcc"
    assert "Did you mean 'compiler'" in ckflow(f"run sum --dep compilr={gcc}", code=2).err


def test_a_version_that_nothing_meets_is_named(ckflow, program):
    program("deps: {compiler: {tags: [compiler, clang], version: '>=999'}}\nrun: {command: ['true']}")
    assert "found no compiler,clang" in ckflow("run p", code=1).err


def test_a_tool_that_hangs_does_not_hang_detection(ckflow, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "TOOL_TIMEOUT_S", 2)
    write(tmp_path / "bin/gcc-99", "#!/bin/sh\nsleep 1000", 0o755)
    (tmp_path / "bin/gcc").symlink_to(tool("gcc"))
    assert len(ckflow("detect compiler --format json --path bin").json) == 1


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_env_sh_bears_any_path_and_can_be_sourced_twice(ckflow, workspace, table_package, tmp_path, shell):
    table = write(tmp_path / 'it\'s $(x) "é" `y` *' / "a.tbl", "1")
    ckflow("detect table --path", table.parent)
    script = 'set -eu; . "$0"; . "$0"; printf %s "$TABLE"'
    assert subprocess.check_output([shell, "-c", script, workspace.root / "env/table/env.sh"], text=True) == str(table)


def test_a_changed_env_is_detected_again_and_a_vanished_one_is_dropped(
    ckflow, points, program, table_package, tmp_path
):
    program(USES_DATA)
    table = write(tmp_path / "data/a.tbl", "1")
    (tmp_path / "data/link.tbl").symlink_to(table)
    assert len(ckflow("detect table --path data --format json").json) == 1
    (first,) = points("p -e x")
    table.write_text("22")
    (second,) = points("p -e x")
    assert [point["characteristics"]["n"]["median"] for point in (first, second)] == [1, 22]
    assert "table #" in ckflow("show experiment points x").out
    table.unlink()
    assert "is gone" in ckflow("run p", code=1).err


def test_dependencies_of_dependencies_are_resolved_and_circles_named(ckflow, workspace, table_package, tmp_path):
    recipe = "tags: [index]\nfile: '*.idx'\nvariable: INDEX\ndeps: {base: {tags: [%s]}}"
    write(workspace.root / "packages/index/package.yaml", recipe % "table")
    write(tmp_path / "data/a.tbl", "1"), write(tmp_path / "data/a.idx", "2")
    ckflow("detect index --path data")
    assert ckflow("show env index --format json").json["variables"].keys() == {"TABLE", "INDEX"}
    shutil.rmtree(workspace.root / "env/index")
    write(workspace.root / "packages/index/package.yaml", recipe % "index")
    assert "circle" in ckflow("detect index --path data", code=1).err


def test_detection_goes_only_a_few_folders_deep(ckflow, table_package, tmp_path):
    write(tmp_path / "data/1/2/3/4/5/a.tbl", "1")
    (tmp_path / "data/loop").symlink_to(tmp_path / "data")
    assert "found no table" in ckflow("detect table --path data", code=1).err
