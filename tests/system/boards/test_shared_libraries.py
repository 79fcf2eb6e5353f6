"""Programs that are built on the host, by ckflow or beforehand, and need shared libraries on a board."""

import copy
import secrets
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from ckflow.build.elf import read_dynamic
from ckflow.build.prebuilt import library_inputs, send_libraries
from ckflow.detect import LibrarySet, Search
from ckflow.measure.loaded_libraries import LoadedLibraries
from ckflow.measure.locked_target import open_resolver
from ckflow.reuse.inputs import Input
from ckflow.schema.target import Target
from ckflow.util.errors import InputError
from ckflow.util.notices import note_once
from tests.support import median, tool, write

METRIC = "metrics: {answer: {pattern: 'answer (\\d+)'}}\n"
MAIN = '#include <stdio.h>\nint answer(void);\nint main(void) { printf("answer %d\\n", answer()); }\n'


def shared_library(path, source, *flags):
    path.parent.mkdir(exist_ok=True)
    words = [tool("gcc"), "-shared", "-fPIC", "-xc", "-", f"-Wl,-soname,{path.name}", "-o", path, *flags]
    subprocess.run(words, input=source, text=True, check=True)


def sent(sshd, pattern):
    return list((sshd.folder / "it's work/files").rglob(pattern))


def test_a_cmake_program_finds_its_own_library_and_no_path_of_the_host(sshd, program, points):
    tool("cmake")
    folder = program(
        "deps: {compiler: {tags: [compiler, lang-c]}}\nrun: {command: ['{binary}']}\n"
        "build: {command: 'cmake -B out && cmake --build out', binary: out/main, static: false}\n" + METRIC,
        main_c=MAIN,
        answer_c="int answer(void) { return 42; }",
    )
    write(
        folder / "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.10)
        project(p C)
        add_library(answer SHARED answer.c)
        set_target_properties(answer PROPERTIES SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY lib)
        add_executable(main main.c)
        target_link_libraries(main answer)
        """,
    )
    (point,) = points("p -t board")
    assert median(point, "answer") == 42
    (binary,) = sent(sshd, "out/main")
    assert read_dynamic(binary).runpath == "$ORIGIN/lib"


def test_libraries_that_the_board_lacks_are_sent_and_count_as_read(sshd, program, points, tmp_path):
    libraries = tmp_path / "host"
    shared_library(libraries / "libinner.so.1", "int inner(void) { return 1; }")
    outer = "int inner(void); int answer(void) { return inner(); }"
    shared_library(libraries / "libouter.so", outer, f"-L{libraries}", "-l:libinner.so.1")
    flags = f"['-L{libraries}', '-Wl,-rpath-link,{libraries}', -louter, '-Wl,--no-as-needed', -lgomp]"
    program(
        "deps: {compiler: {tags: [compiler, lang-c]}}\nrun: {command: ['{binary}']}\n"
        f"build: {{sources: [main.c], flags: {flags}, static: false}}\n{METRIC}",
        main_c=MAIN,
    )
    (point,) = points("p -t board -e e")
    assert median(point, "answer") == 1
    assert {path.name for path in sent(sshd, "lib*")} == {"libouter.so", "libinner.so.1"}
    assert points("p -t board -e e")[0]["uid"] == point["uid"]
    shared_library(libraries / "libinner.so.1", "int inner(void) { return 2; }")
    assert median(points("p -t board -e e")[0], "answer") == 2


def test_a_bare_command_runs_with_the_library_that_its_build_made(sshd, ckflow, tmp_path, monkeypatch):
    write(tmp_path / "project/main.c", MAIN)
    write(tmp_path / "project/answer.c", "int answer(void) { return 42; }")
    monkeypatch.chdir(tmp_path / "project")
    build = '$CC -shared -fPIC answer.c -o libanswer.so && $CC main.c "$PWD/libanswer.so" -o main'
    said = ckflow("run --repetitions 1 --format json -t board --command ./main --build", build)
    assert "glibc" not in said.err
    (point,) = said.json
    assert point["status"] == "ok"
    (binary,) = sent(sshd, "main")
    assert "libanswer.so" in read_dynamic(Path(binary)).needed


def prebuilt(prefix, answer, *flags):
    """PREFIX/bin/main, which needs PREFIX/lib/libouter.so, and through that libinner.so.1."""
    (prefix / "bin").mkdir(parents=True, exist_ok=True)
    shared_library(prefix / "lib/libinner.so.1", f"int inner(void) {{ return {answer}; }}")
    outer = "int inner(void); int answer(void) { return inner(); }"
    own = [] if "-Wl,--disable-new-dtags" in flags else ["-Wl,-rpath,$ORIGIN"]
    shared_library(prefix / "lib/libouter.so", outer, f"-L{prefix}/lib", "-l:libinner.so.1", *own)
    words = [tool("gcc"), "-xc", "-", "-o", prefix / "bin/main", f"-L{prefix}/lib", "-louter", *flags]
    subprocess.run([*words, f"-Wl,-rpath-link,{prefix}/lib"], input=MAIN, text=True, check=True)


def loading(binary):
    """A command that works only if the program gives the choice `answer`, with libraries that were sent."""
    loaded = f"LD_TRACE_LOADED_OBJECTS=1 {binary} | grep -c 'lib[oi].*s work/'"
    return f'test "$({binary})" = "answer {{answer}}" && test $({loaded}) = 2'


def test_a_ready_made_program_takes_its_libraries_along(sshd, ckflow, points, tmp_path):
    prebuilt(tmp_path / "runpath", 1, "-Wl,-rpath,$ORIGIN/../lib")
    prebuilt(tmp_path / "rpath", 2, "-Wl,-rpath,$ORIGIN/../lib", "-Wl,--disable-new-dtags")
    prebuilt(tmp_path / "tree", 3, f"-Wl,-rpath,{tmp_path}/tree/lib")
    prebuilt(tmp_path / "none", 4)
    points("-t board -s answer=2 --command", loading(tmp_path / "rpath/bin/main"))
    # Another build's library, given as an input, must not take the place of its own.
    points("-t board -s answer=3 --input rpath/lib/libinner.so.1 --command", loading("tree/bin/main"))
    assert not sent(sshd, "libc.*")

    both = "runpath/bin/main | grep 1 && rpath/bin/main | grep 2"
    assert "needs both" in ckflow("run -t board --command", both, code=2).err
    points("-t board --input runpath --input rpath --command", both)

    (failed,) = points("-t board --command none/bin/main", code=1)
    assert "--input DIR/libouter.so" in failed["message"]
    points("-t board -s answer=4 --input none/lib/libouter.so --command", loading("none/bin/main"))

    line = ("-t board -e e -s answer=1 --command", loading("runpath/bin/main"))
    assert points(*line)[0]["uid"] == points(*line)[0]["uid"]
    assert "libouter.so" in ckflow("export e --with-programs -o e.zip").err
    shared_library(tmp_path / "runpath/lib/libinner.so.1", "int inner(void) { return 5; }")
    assert points(*line, code=1)[0]["status"] != "ok"


def test_a_boards_own_file_on_an_rpath_is_refused(sshd, workspace, tmp_path):
    prebuilt(tmp_path / "a", 1, f"-Wl,-rpath,{tmp_path}/board:$ORIGIN/../lib", "-Wl,--disable-new-dtags")
    inputs = [Input("a/bin/main", tmp_path / "a/bin/main", "command")]
    inputs += library_inputs(inputs)
    # It appears after the host's libraries were found, as if only the board had it.
    write(tmp_path / "board/libinner.so.1", "another build")
    with open_resolver(workspace, sshd.target()) as resolver, pytest.raises(InputError, match="board has another"):
        send_libraries(inputs, resolver.link)


ZLIB_USER = "#include <stdio.h>\nchar *zlibVersion(void);\nint main(void) { puts(zlibVersion()); }\n"


def own_zlib(folder):
    """Every target has a libz.so.1. This one gives its folder's name as its version."""
    shared_library(folder / "libz.so.1", f'char *zlibVersion(void) {{ return "{folder.name}"; }}')


def zlib_user(path, library, *flags):
    path.parent.mkdir(exist_ok=True)
    subprocess.run(
        [tool("gcc"), "-Wl,--no-as-needed", library, *flags, "-xc", "-", "-o", path],
        input=ZLIB_USER,
        text=True,
        check=True,
    )


@pytest.mark.parametrize("target", ["local", "board"])
def test_a_built_library_comes_before_the_targets_own(sshd, ckflow, points, tmp_path, monkeypatch, target):
    write(tmp_path / "project/main.c", ZLIB_USER)
    write(tmp_path / "project/z.c", 'char *zlibVersion(void) { return "mine"; }')
    monkeypatch.chdir(tmp_path / "project")
    build = (
        "mkdir lib && $CC -shared -fPIC z.c -o lib/libz.so.1 -Wl,-soname,libz.so.1 && $CC main.c lib/libz.so.1 -o main"
    )
    build = f": {target}; {build}"  # the two cases may run at once, and must not share a cached build
    line = (f"-t {target} -e e --command", "./main | grep mine", "--build", build)
    note_once.cache_clear()
    assert "the build's libz.so.1 in place of its own" in ckflow("run --repetitions 1 " + line[0], *line[1:]).err
    assert points(*line)[0]["uid"] == points(*line)[0]["uid"]
    # A new variable builds it again. That gives the same files, so the earlier copy and its libraries stay.
    monkeypatch.setenv(f"UNRELATED_{secrets.token_hex(4)}", "1")
    assert "building command again" in ckflow("run --repetitions 2 " + line[0], *line[1:]).err

    own_zlib(tmp_path / "other")
    assert (
        "leads to"
        in ckflow(f"run -t {target} --command ./main --build", f"{build} -Wl,-rpath,{tmp_path}/other", code=2).err
    )
    (point,) = points(f"-t {target} --warmup 1 --command", f"LD_LIBRARY_PATH={tmp_path}/other ./main", "--build", build)
    assert any("that its build made" in warning for warning in point["warnings"])


def test_a_driver_stays_the_boards_and_what_is_replaced_is_named(sshd, ckflow, tmp_path):
    app = tmp_path / "app"
    own_zlib(app)
    # The board has a libgomp.so.1, which here stands for its driver, and no libmali.so.1.
    for name in ("libgomp.so.1", "libmali.so.1"):
        shared_library(app / name, "void clGetPlatformIDs(void) {} void eglGetDisplay(void) {}")
    zlib_user(app / "main", *app.glob("lib*"), "-Wl,-rpath,$ORIGIN")
    note_once.cache_clear()
    said = ckflow("run -t board --repetitions 1 --command app/main")
    assert "keeps its own driver libgomp.so.1" in said.err and "your libz.so.1 in place of its own" in said.err
    assert "other library" not in said.out
    assert sent(sshd, "libmali*") and not sent(sshd, "libgomp*")
    said = ckflow("run -t board --repetitions 1 --command app/main --input app/libgomp.so.1")
    assert "your libgomp.so.1, libz.so.1 in place" in said.err


def test_a_library_that_the_command_means_is_sent_or_the_run_is_refused(sshd, ckflow, points, tmp_path, monkeypatch):
    own_zlib(tmp_path / "mine")
    zlib_user(tmp_path / "main", tmp_path / "mine/libz.so.1")
    for setting in ("LD_LIBRARY_PATH=mine", "LD_PRELOAD=./mine/libz.so.1"):
        write(tmp_path / "go.sh", f"{setting} ./main")
        assert "which was not sent" in ckflow("run -t board --input main --command", "sh go.sh", code=2).err
    (point,) = points("-t board --warmup 1 --input mine --command", "LD_LIBRARY_PATH=mine ./main | grep mine")
    assert "library" not in str(point.get("warnings"))
    (point,) = points("-t board --warmup 1 --input mine/libz.so.1 --command", "LD_PRELOAD=libnone.so ./main")
    assert {"other library", "missing library"} <= {warning.partition(":")[0] for warning in point["warnings"]}
    # ssh itself loads libz.so.1, so this one takes another name that the board has.
    shared_library(tmp_path / "path/libgomp.so.1", 'char *zlibVersion(void) { return "mine"; }')
    zlib_user(tmp_path / "main", tmp_path / "path/libgomp.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "path"))
    (point,) = points("-t board --input path/libgomp.so.1 --command", "./main | grep mine")
    assert "library" not in str(point.get("warnings"))
    assert "from your LD_LIBRARY_PATH" in points("-t board --command", "./main; true")[0]["warnings"][0]


def test_a_program_in_an_input_folder_takes_its_libraries_and_their_builds_for_cpus(tmp_path):
    own_zlib(tmp_path / "lib")
    for_cpu = write(tmp_path / "lib/glibc-hwcaps/x86-64-v2/libz.so.1", "a faster build")
    zlib_user(tmp_path / "bin/main", tmp_path / "lib/libz.so.1", f"-Wl,-rpath,{tmp_path}/lib")
    found = library_inputs([Input("bin", tmp_path / "bin", "declared")])
    assert [given.path for given in found] == [tmp_path / "lib/libz.so.1", for_cpu]


@pytest.mark.parametrize(
    ("functions", "is_driver"),
    [
        ("vkGetInstanceProcAddr vkCreateInstance helper", True),
        ("eglGetDisplay glGetString clGetPlatformIDs", True),
        ("vk_icdGetInstanceProcAddr one two", True),
        ("__android_log_write __android_log_print", True),
        ("clGetPlatformIDs gemm convolve", False),
        ("cuAdd cuMultiply", False),
    ],
)
def test_a_driver_is_told_by_what_it_defines(tmp_path, functions, is_driver):
    shared_library(tmp_path / "liblog.so", "".join(f"void {name}(void) {{}}" for name in functions.split()))
    assert read_dynamic(tmp_path / "liblog.so").is_driver == is_driver


def test_a_library_set_follows_an_inherited_rpath_and_names_what_it_leaves(workspace, tmp_path):
    shared_library(tmp_path / "far/libinner.so", "")
    shared_library(tmp_path / "far/libvulkan.so.1", "void vkGetInstanceProcAddr(void) {}")
    shared_library(tmp_path / "gone/libgone.so", "")
    needs = ["-Wl,--no-as-needed", f"-L{tmp_path}/far", f"-L{tmp_path}/gone"]
    shared_library(tmp_path / "far/libmiddle.so", "", *needs, "-linner", "-lgone", "-l:libvulkan.so.1")
    top = tmp_path / "lib/libtop.so"
    shared_library(top, "", *needs, "-lmiddle", "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../far")
    with open_resolver(workspace, Target()) as resolver:
        libraries = LibrarySet(Search(resolver.link, resolver.host, [], False, {}, resolver.resolve), [])
        libraries.add([str(top)])
    data = libraries.found("top", "", ["top.h"]).data
    assert list(data["names"]) == ["libtop.so", "libmiddle.so", "libinner.so", "libvulkan.so.1"]
    assert (data["left_to_target"], data["drivers"]) == (["libgone.so"], ["libvulkan.so.1"])


@pytest.mark.parametrize("flags", ["", "--input other/libmine.so.1"])
def test_a_namesake_on_the_hosts_library_path_comes_before_a_runpaths(sshd, points, tmp_path, monkeypatch, flags):
    for folder in ("app", "other"):
        shared_library(tmp_path / folder / "libmine.so.1", f'char *zlibVersion(void) {{ return "{folder}"; }}')
    zlib_user(tmp_path / "app/main", tmp_path / "app/libmine.so.1", "-Wl,-rpath,$ORIGIN")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "other"))
    (point,) = points(f"-t board {flags} --command", "app/main | grep other")
    assert point["status"] == "ok"


def test_an_exported_preload_is_said_to_stay_behind(sshd, points, tmp_path, monkeypatch):
    shared_library(tmp_path / "other/libmine.so.1", "void unused(void) {}")
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "other/libmine.so.1"))
    assert "does not get your LD_PRELOAD" in points("-t board --command true")[0]["warnings"][0]


def test_another_copy_than_the_hosts_rpath_finds_is_refused(machine, tmp_path):
    for folder in ("app", "other"):
        shared_library(tmp_path / folder / "libmine.so.1", f'char *zlibVersion(void) {{ return "{folder}"; }}')
    meant = tmp_path / "app/libmine.so.1"
    link = copy.copy(machine.link)
    object.__setattr__(link, "transport", SimpleNamespace(is_local=False))
    folder = f"{link.file_cache.root}/scratch/work"

    def check(loaded):
        seen = SimpleNamespace(missed={str(meant)}, used={f"{folder}/{loaded}/libmine.so.1"})
        return LoadedLibraries(seen, link, [Input(str(meant), meant, "library")]).check_missed(folder, tmp_path, [])

    assert check("app") == []
    with pytest.raises(InputError, match="loaded another instead"):
        check("other")
