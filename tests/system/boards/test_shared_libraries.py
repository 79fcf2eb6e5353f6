"""Programs that are built on the host and need shared libraries on a board."""

import subprocess
from pathlib import Path

from ckflow.build.elf import read_dynamic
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


def test_a_bare_command_runs_with_the_library_that_its_build_made(sshd, points, tmp_path, monkeypatch):
    write(tmp_path / "project/main.c", MAIN)
    write(tmp_path / "project/answer.c", "int answer(void) { return 42; }")
    monkeypatch.chdir(tmp_path / "project")
    build = '$CC -shared -fPIC answer.c -o libanswer.so && $CC main.c "$PWD/libanswer.so" -o main'
    (point,) = points("-t board --command ./main --build", build)
    assert point["status"] == "ok"
    (binary,) = sent(sshd, "main")
    assert "libanswer.so" in read_dynamic(Path(binary)).needed
