"""Finding and building llama.cpp, and linking a harness with it, on a CMake project that stands in for it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import msgspec
import pytest

from ckflow.build import from_source
from ckflow.build.tools import C_COMPILER
from ckflow.deps.env import Env
from ckflow.measure.locked_target import lock_target, open_resolver
from ckflow.schema.target import Target, save_target
from ckflow.util.errors import CkflowError
from tests.support import median, tool, write

PROJECT = """
cmake_minimum_required(VERSION 3.14)
project(llama.cpp C)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(ANSWER 1 CACHE STRING "")
option(GGML_NATIVE "" ON)
add_library(ggml SHARED ggml/ggml.c)
add_library(ggml-cpu MODULE ggml/cpu.c)
add_library(llama SHARED src/llama.c)
target_compile_definitions(ggml PRIVATE ANSWER=${ANSWER})
target_link_libraries(llama ggml)
set_target_properties(llama PROPERTIES VERSION 0.0.77 SOVERSION 0)
if (GGML_CPU_ARM_ARCH)
    target_compile_options(ggml-cpu PRIVATE -march=${GGML_CPU_ARM_ARCH})
endif()
install(TARGETS llama ggml)
install(TARGETS ggml-cpu DESTINATION bin)
install(FILES include/llama.h ggml/include/ggml.h DESTINATION include)
"""
CPU = """
int has_dotprod(void) {
#ifdef __ARM_FEATURE_DOTPROD
    return 1;
#endif
    return 0;
}
"""
HARNESS = """
#include <dlfcn.h>
#include <llama.h>
#include <stdio.h>
int main(int count, char **words) {
    int (*has_dotprod)(void) = dlsym(dlopen(words[1], RTLD_NOW), "has_dotprod");
    printf("answer %d dotprod %d\\n", llama_answer(), has_dotprod());
}
"""
HOOKS = """
from pathlib import Path

def prepare(trial):
    harness = trial.build_harness("llama", "answer", [Path(__file__).with_name("main.c")])
    trial.command = [*harness.words, (trial.choices["backends"] or harness.libraries) + "/libggml-cpu.so"]
"""
PROGRAM = """
deps: {llama: {tags: [llama-cpp]}}
choices: {backends: {default: ""}, preload: {default: ""}, path: {default: ""}}
hooks: hooks.py
run: {command: "false", env: {LD_PRELOAD: "{preload}", LD_LIBRARY_PATH: "{path}"}}
metrics: {answer: {pattern: 'answer (\\d+)'}, dotprod: {pattern: 'dotprod (\\d+)'}}
"""
NATIVE = f"llama-cpp-77-{os.uname().machine}"


def write_source(folder):
    write(folder / "CMakeLists.txt", PROJECT)
    write(folder / "include/llama.h", '#include "ggml.h"\nint llama_answer(void);\n')
    write(folder / "src/llama.c", "int ggml_answer(void);\nint llama_answer(void) { return ggml_answer(); }\n")
    write(folder / "ggml/CMakeLists.txt", "")
    write(folder / "ggml/include/ggml.h", "int ggml_answer(void);\n")
    write(folder / "ggml/ggml.c", "int ggml_answer(void) { return ANSWER; }\n")
    write(folder / "ggml/cpu.c", CPU)
    return folder


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """A build tree that answers 2, in its source, and an install prefix that answers 1."""
    root = tmp_path_factory.mktemp("llama")
    build = write_source(root / "source") / "build"
    for answer in (1, 2):
        commands = [["-S", build.parent, "-B", build, f"-DANSWER={answer}"], ["--build", build]]
        if answer == 1:
            commands.append(["--install", build, "--prefix", root / "prefix"])
        for words in commands:
            subprocess.run([tool("cmake"), *words], check=True, capture_output=True)
    return root


@pytest.fixture
def user(program):
    program(PROGRAM, hooks_py=HOOKS, main_c=HARNESS)


def detect(ckflow, path, flags=""):
    envs = ckflow(f"detect llama-cpp {flags} --format json --path", path).json
    return [env["name"] for env in envs if "source" not in env["name"]]


def answers(points, line, *words):
    return [median(point, "answer") for point in points(line, *words)]


def test_two_builds_of_one_version_each_load_their_own_libraries(ckflow, points, user, copies):
    names = [*detect(ckflow, copies / "prefix"), *detect(ckflow, copies / "source")]
    assert names[0] == NATIVE != names[1]
    line = f"p --dep llama={','.join(names)} -s"
    measured = points(line, f"path={copies}/prefix/lib")
    assert [median(point, "answer") for point in measured] == [1, 2]
    assert len({point["deps"]["llama"]["fingerprint"] for point in measured}) == 2


def test_two_envs_of_one_content_give_one_point_and_a_warning(ckflow, workspace, user, copies):
    detect(ckflow, copies / "prefix")
    meta = shutil.copytree(workspace.root / "env" / NATIVE, workspace.root / "env/twin") / "meta.json"
    meta.write_text(meta.read_text().replace(f'"{NATIVE}"', '"twin"'))
    said = ckflow(f"run p --dep llama={NATIVE},twin --repetitions 1 --format json")
    assert len(said.json) == 1 and f"--dep llama={NATIVE},twin gives one point, not 2" in said.err


def test_a_copy_of_a_build_tree_does_not_follow_its_runpath_back(ckflow, points, user, copies, tmp_path):
    shutil.copytree(copies / "source", tmp_path / "copy", symlinks=True)
    shutil.copy(copies / "prefix/lib/libggml.so", tmp_path / "copy/build/bin")
    detect(ckflow, tmp_path / "copy")
    assert answers(points, "p") == [1]
    os.utime(tmp_path / "copy/build/bin/libllama.so", (0, 0))
    assert "llama.h is newer. Build it again" in ckflow("detect llama-cpp --path copy").err


@pytest.mark.parametrize("choice", ["preload={}/libggml.so", "backends={}"])
def test_a_run_that_loads_another_copy_fails(ckflow, user, copies, choice):
    detect(ckflow, copies / "prefix")
    said = ckflow("run p --repetitions 1 -s", choice.format(copies / "source/build/bin"), code=1)
    assert "which is no part of" in " ".join((said.out + said.err).split())


def test_a_target_keeps_its_own_driver(ckflow, points, user, copies, tmp_path):
    """The target has a libgomp.so.1, which here stands for its driver. The copy beside ggml would end the run."""
    lib = shutil.copytree(copies / "prefix", tmp_path / "prefix", symlinks=True) / "lib"
    driver = "void _exit(int); __attribute__((constructor)) void vk_icdGetInstanceProcAddr(void) { _exit(1); }"
    ggml = "int ggml_answer(void) { return 7; }"
    for name, text, flags in [("libgomp.so.1", driver, []), ("libggml.so", ggml, [lib / "libgomp.so.1"])]:
        words = [tool("gcc"), "-shared", "-fPIC", "-Wl,--no-as-needed", *flags, f"-Wl,-soname,{name}", "-xc", "-"]
        subprocess.run([*words, "-o", lib / name], input=text, text=True, check=True)
    detect(ckflow, tmp_path / "prefix")
    assert answers(points, "p") == [7]


def test_debians_layout_and_a_changed_back_end(ckflow, points, user, copies, tmp_path):
    libraries = tmp_path / "root/usr/lib/x86_64-linux-gnu"
    shutil.copytree(copies / "prefix/include", tmp_path / "root/usr/include")
    shutil.copytree(copies / "prefix/lib", libraries / "llama", symlinks=True)
    shutil.copytree(copies / "prefix/bin", libraries / "ggml/backends0")
    (libraries / "llama/libggml.so").rename(libraries / "libggml.so")
    assert detect(ckflow, tmp_path / "root") == [NATIVE]
    (before,) = points("p")
    with (libraries / "ggml/backends0/libggml-cpu.so").open("ab") as file:
        file.write(b"\0")
    assert points("p")[0]["deps"]["llama"]["fingerprint"] != before["deps"]["llama"]["fingerprint"]


def test_the_libraries_may_be_on_the_host_or_on_a_board_with_no_compiler(ckflow, points, sshd, user, copies):
    detect(ckflow, copies / "prefix")
    detect(ckflow, copies / "source", "-t board")
    assert answers(points, f"p -t board --dep llama={NATIVE},{NATIVE}@board") == [1, 2]
    sent = [path for path in (sshd.folder / "it's work").rglob("libggml.so") if not path.is_symlink()]
    assert len(sent) == 1


@pytest.mark.slow
def test_a_source_is_built_with_its_options_once_for_each_content(ckflow, points, user, own_cache, tmp_path):
    tool("cmake")
    source = write_source(tmp_path / "llama.cpp-b1234")
    write(source / "five.cmake-options", "# a comment\n-DANSWER=5\n")
    write(source / "typo.cmake-options", "-DANSWR=5")
    detect(ckflow, source)
    line = "p --dep llama=llama-cpp-source-1234-five"
    assert "must be built" in ckflow(f"run {line}", code=(1, 2)).err
    (point,) = points(f"{line} --yes")
    assert (median(point, "answer"), point["deps"]["llama"]["cmake_options"]) == (5, "-DANSWER=5")
    write(source / "README.md", "It is no part of the libraries.")
    assert "building llama" not in ckflow(f"run {line} --repetitions 1").err
    write(source / "ggml/ggml.c", "int ggml_answer(void) { return ANSWER + 1; }\n")
    assert answers(points, f"{line} --yes") == [6]
    assert "no CMake option ANSWR" in ckflow("install llama-cpp-source-1234-typo", code=(1, 2)).err


@pytest.mark.slow
def test_a_cross_build_is_for_the_targets_cpu(ckflow, points, workspace, user, own_cache, tmp_path, monkeypatch):
    tool("cmake"), tool("aarch64-linux-gnu-g++")
    save_target(workspace, Target("arm", launcher=(tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu")))
    monkeypatch.setattr(from_source, "cpu_flags", lambda _link: "asimd asimddp asimdhp")
    source = write_source(tmp_path / "source")
    write(source / "native.cmake-options", "-DGGML_NATIVE=ON")
    detect(ckflow, source)
    (point,) = points("p -t arm --yes")
    assert (median(point, "answer"), median(point, "dotprod")) == (1, 1)
    assert "not for the target's" in ckflow("install llama-cpp-source-native -t arm", code=(1, 2)).err


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("sleep 60", "it was ended after"),
        ("echo ckflow-built; exit 1", "cannot build"),
        ("echo quota exceeded; exit 1", "is full"),
    ],
)
def test_a_build_that_fails_leaves_no_process_on_the_board(sshd, workspace, tmp_path, monkeypatch, last, message):
    monkeypatch.setattr(from_source, "TIMEOUT_S", 0.5)
    script = f"setsid sleep 60 & echo $! >{tmp_path}/pid; {last}"
    source = Env(
        name="source",
        path=str(write(tmp_path / "source/x.c", "").parent),
        build=script,
        fingerprint="f",
        package="",
        target="local",
        stamp="",
    )
    with lock_target(workspace, sshd.target(), lambda _: True) as locked:
        on_board = msgspec.structs.replace(locked.resolver.resolve(C_COMPILER), target="board")
        with pytest.raises(CkflowError, match=message):
            from_source.build_env(locked.resolver, source, locked.build_stopwatch, on_board)
        assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()
    assert not list(sshd.folder.rglob("env-*"))


def test_the_features_are_those_that_every_core_has(workspace, tmp_path):
    write(tmp_path / "root/proc/cpuinfo", "Features\t: fp asimd asimddp\n\nFeatures\t: fp asimd\n")
    with open_resolver(workspace, Target("board", sysroot=str(tmp_path / "root"))) as resolver:
        assert from_source.cpu_flags(resolver.link) == "asimd fp"


@pytest.mark.parametrize("text", [b"\xef\xbb\xbf-DA=1\r\n-DB='x y'\r\n", b'-D A=1 \\\n  -DB="x y"  # why'])
def test_options_are_read_as_people_save_them(ckflow, workspace, tmp_path, text):
    (write_source(tmp_path / "source") / "x.cmake-options").write_bytes(text)
    detect(ckflow, tmp_path / "source")
    env = json.loads((workspace.root / "env/llama-cpp-source-x/meta.json").read_text())
    assert env["facts"] == {"cmake_options": "-DA=1 '-DB=x y'"}


def test_an_architecture_that_conda_forge_lacks_is_named(ckflow, workspace, own_cache):
    save_target(workspace, Target("old", launcher=("env",), abi="armhf"))
    said = ckflow("install llama-cpp -t old", code=(1, 2)).err
    assert "conda-forge has no llama.cpp ==9222 cpu* for armhf" in said and "source" in said


def test_conda_forges_copy_takes_along_what_mkl_opens(llama_cpp, workspace):
    (meta,) = workspace.root.glob("env/llama-cpp-9222-*/meta.json")
    data = json.loads(meta.read_text())["data"]
    names = {Path(path).name.partition(".so")[0] for path in data["files"]}
    assert {"libllama", "libggml-cpu", "libstdc++", "libgomp", "libmkl_rt", "libmkl_def", "libiomp5"} <= names
    assert not {"libc", "libm", "libcurl"} & names
    assert data["include"] == str(llama_cpp / "include")
