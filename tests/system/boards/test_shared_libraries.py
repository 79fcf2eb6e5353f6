"""Programs that are built on the host, by ckflow or beforehand, and need shared libraries on a board."""

import subprocess
from pathlib import Path

import pytest

from ckflow.build.elf import read_dynamic
from ckflow.build.prebuilt import library_inputs, send_libraries
from ckflow.measure.locked_target import open_resolver
from ckflow.reuse.inputs import Input
from ckflow.util.errors import InputError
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
