import subprocess

import pytest

from tests.support import median, tool, write

MAIN = '#include <stdio.h>\n#include "../value.h"\nint main(void) { printf("n: %d\\n", VALUE + EXTRA); }'
METRIC = "metrics: {n: {pattern: 'n: (\\d+)'}}\n"
pytestmark = pytest.mark.usefixtures("own_cache")


def test_only_what_reaches_the_compiler_rebuilds(ckflow, points, program):
    folder = program(
        METRIC + "choices: {extra: 0, size: 1}\nbuild: {sources: [m.c], flags: ['-DEXTRA={extra}']}\n"
        "run: {command: ['{binary}', '{size}']}",
        m_c=MAIN,
    )
    header = write(folder.parent / "value.h", "#define VALUE 10")

    def compile_statuses(settings):
        return [row["status"] for row in ckflow(f"compile p --format json {settings}").json]

    assert compile_statuses("-s size=1..5") == ["built"]
    assert compile_statuses("-s size=6 -s extra=0,1") == ["cached", "built"]
    assert median(points("p -e x -s extra=1")[0], "n") == 11
    header.write_text("#define VALUE 20")
    assert median(points("p -e x -s extra=1")[0], "n") == 21


def test_make_gets_the_flags_and_never_reuses_the_users_objects(points, program):
    folder = program(
        METRIC + "choices: {extra: 1}\nbuild: {command: [make], binary: m, flags: ['-DEXTRA={extra}']}",
        m_c=MAIN.replace('#include "../value.h"', "#define VALUE 0"),
        Makefile="m: m.o\n",
    )
    subprocess.run([tool("make"), "-s", "CFLAGS=-DEXTRA=99"], cwd=folder, check=True)
    assert [median(point, "n") for point in points("p -s extra=1,2")] == [1, 2]


def test_a_failed_build_is_a_point_and_the_sweep_goes_on(ckflow, points):
    failed, good = points("sum -s opt=--nonsense,-O1", code=1)
    assert (failed["status"], good["status"]) == ("build_failed", "ok")
    assert "nonsense" in failed["log"]
    assert "nonsense" in ckflow("compile sum -s opt=--nonsense", code=1).err
