"""CK's program format, on a small repository that uses what the published samples do not."""

import json

import pytest

from tests.support import median, write

MAIN = r"""
    #include <stdio.h>
    #include <stdlib.h>
    #include <time.h>
    #include <unistd.h>
    #include "twice.h"
    int main(int argc, char **argv) {
        int optimised = 0, extra = 0, repeats = atoi(getenv("CT_REPEAT_MAIN"));
    #ifdef __OPTIMIZE_SIZE__
        optimised = 1;
    #endif
    #ifdef EXTRA
        extra = 1;
    #endif
        printf("%d\n", optimised);
        if (getenv("CLOCK")[0] == 'y') fprintf(stderr, "%d\n", (int)getpid());
        if (argc > 2) fputs("spoilt", fopen(argv[1], "a"));
        if (getenv("TIMER")[0] == 'n') return 0;
        double seconds = getenv("TIMER")[0] == 'f' ? 0.001 : 0.001 * repeats;
        FILE *timer = fopen("t.json", "w");
        fprintf(timer, "{\"execution_time\": %f, \"state\": {\"n\": %d, \"extra\": %d, \"first\": %d, \"word\": %d}}",
                seconds, twice(N), extra, getchar(), argc > 1 ? atoi(argv[1]) : 0);
        return atoi(getenv("CODE"));
    }
"""
LIBRARY = """
    cd ${INSTALL_DIR}
    touch ${PACKAGE_DIR}/written "MARKER"
    mkdir lib include
    echo 'int twice(int);' > include/twice.h
    echo 'int twice(int n) { return 2 * n; }' > t.c
    ${CK_CC} ${CK_OPT_SPEED} ${CK_FLAGS_CREATE_OBJ} t.c && ${CK_LB} ${CK_LB_OUTPUT}lib/libtwice${CK_LIB_EXT} t.o
"""


def entry(folder, **meta):
    write(folder / ".cm" / "meta.json", json.dumps(meta))
    return folder


def command(line, tags=(), **keys):
    run = {
        "run_cmd_main": line,
        "run_cmd_out1": "out",
        "run_cmd_out2": "err",
        "run_correctness_output_files": ["out", "err"],
        "fine_grain_timer_file": "t.json",
    }
    return {"run_time": run, "dataset_tags": list(tags), **keys}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Repositories:
    def __init__(self, root):
        self.root, self.marker = root / "CK repos", root / "script ran"
        self.program = self.root / "programs" / "program" / "demo"
        write(self.program / "main.c", MAIN)
        self.describe()
        package = self.root / "libraries" / "package" / "lib-twice"
        entry(package, process_script="process", tags=["lib", "twice"], end_full_path={"linux": "lib/libtwice.a"})
        write(package / "process.sh", LIBRARY.replace("MARKER", str(self.marker)))
        data = self.root / "data" / "dataset"
        write(entry(data / "text-1", tags=["dataset", "text"], dataset_files=["a b", "c"]) / "a b", "A")
        write(data / "text-1" / "c", "C")
        words = {"run_time": {"run_cmd_main": {"dataset_number": "42"}}}
        entry(data / "number-1", tags=["dataset", "number"], cm_properties=words)

    def describe(self, **changes):
        meta = {
            "source_files": ["main.c"],
            "compile_deps": {"compiler": {"tags": "compiler,lang-c"}, "the-lib": {"tags": "lib,twice"}},
            "build_compiler_vars": {"N": 4, "EXTRA": ""},
            "run_vars": {"CT_REPEAT_MAIN": "1", "CLOCK": "no", "TIMER": "yes", "CODE": "0"},
            "run_cmds": {
                "read": command("$#BIN_FILE#$ < $#dataset_path#$$#dataset_filename#$", ["", "text"]),
                "count": command("$#BIN_FILE#$ $#dataset_number#$", ["number"]),
                "spoil": command("$#BIN_FILE#$ $#dataset_path#$$#dataset_filename#$ x", ["text"]),
                "status": command("$#BIN_FILE#$", ignore_return_code="yes", run_vars={"CODE": "3"}),
            },
        }
        entry(self.program, **{**meta, **changes})


@pytest.fixture
def ck(ckflow, tmp_path):
    repositories = Repositories(tmp_path)
    ckflow("detect ck --path", repositories.root)
    return repositories


def test_a_library_is_built_only_once_the_user_agrees(ck, ckflow, points):
    assert "ckflow install lib-twice" in ckflow("run demo", code=1).err
    assert not ck.marker.exists()
    ckflow("install package:lib-twice")
    assert ck.marker.exists()
    (point,) = points("program:demo -s N=21")
    assert median(point, "state.n") == 42 and point["deps"]["the_lib"]["name"] == "lib-twice"
    assert "-I{the_lib}/include" in point["source"]["flags"]
    write(ck.root / "libraries/package/lib-twice/process.sh", "exit 1")
    assert "ckflow install lib-twice" in ckflow("run demo", code=1).err


def test_each_command_runs_on_the_data_sets_that_suit_it_and_the_repositories_stay_as_they_are(ck, points):
    before = contents(ck.root)
    found = points("--yes -s cmd=all -s dataset=all -s dataset_file=all -s CT_REPEAT_MAIN=1", ck.program)
    by_choices = {tuple(point["choices"][key] for key in ("cmd", "dataset", "dataset_file")): point for point in found}
    assert set(by_choices) == {
        ("count", "number-1", "none"),
        ("read", "text-1", "a b"),
        ("read", "text-1", "c"),
        ("spoil", "text-1", "a b"),
        ("spoil", "text-1", "c"),
        ("status", "none", "none"),
    }
    assert median(by_choices["count", "number-1", "none"], "state.word") == 42
    assert [chr(int(median(by_choices["read", "text-1", name], "state.first"))) for name in ("a b", "c")] == ["A", "C"]
    assert by_choices["status", "none", "none"]["choices"]["CODE"] == 3
    assert contents(ck.root) == before


def test_a_flag_that_changes_the_output_is_a_wrong_result_and_a_macro_is_another_problem(ck, points):
    found = points("demo --yes -s flags=-O2,-Os -s EXTRA=true,false -s CT_REPEAT_MAIN=1", code=1)
    statuses = {(point["choices"]["flags"], point["choices"]["EXTRA"]): point["status"] for point in found}
    assert statuses == {
        ("-O2", True): "ok",
        ("-O2", False): "ok",
        ("-Os", True): "wrong_result",
        ("-Os", False): "wrong_result",
    }
    assert [median(point, "state.extra") for point in found if point["status"] == "ok"] == [1, 0]


def test_output_that_differs_in_every_run_is_left_unchecked_and_the_rest_is_still_checked(ck, points):
    good, bad = points("demo --yes -s flags=-O2,-Os -s CLOCK=yes -s CT_REPEAT_MAIN=1", code=1)
    assert good["status"] == "ok" and "err differs between runs of the default build" in str(good["warnings"])
    assert bad["message"] == "out differs from the default build's"


@pytest.mark.parametrize(("settings", "repeats"), [("", 100), ("-s CT_REPEAT_MAIN=7", None), ("-s TIMER=fixed", 1)])
def test_execution_time_is_that_of_one_repeat_also_where_the_program_ignores_the_count(ck, points, settings, repeats):
    (point,) = points(f"demo --yes {settings}")
    assert median(point, "execution_time") == pytest.approx(0.001)
    assert point["method"]["main"][0] == "execution_time"
    assert point.get("details", {}).get("repeats") == (repeats and str(repeats))


def test_a_missing_timer_file_and_an_exit_code_fail_the_point(ck, points):
    assert "did not write its timer file" in points("demo --yes -s TIMER=no", code=1)[0]["message"]
    assert points("demo -s CODE=3", code=1)[0]["message"] == "exited with code 3"


def test_sources_may_come_from_another_entry(ck, points):
    other = entry(ck.program.parent / "common")
    (ck.program / "main.c").rename(other / "main.c")
    ck.describe(source_files=["$#ck_take_from_{program:common}#$/main.c"])
    assert median(points("demo --yes -s CT_REPEAT_MAIN=1")[0], "state.n") == 8


def test_an_added_program_needs_no_ck_program(ck, ckflow, points):
    ckflow("add program mine --from", ck.program)
    ck.program.rename(ck.root / "gone")
    assert median(points("mine --yes -s N=5 -s CT_REPEAT_MAIN=1")[0], "state.n") == 10
    assert "no CK entry" in ckflow("add program other --from", ck.root, code=2).err


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"compiler_env": "CK_NVCC"}, "CUDA"),
        ({"compiler_env": "CK_F90"}, "Fortran"),
        ({"use_compile_script": "yes"}, "use_compile_script"),
        ({"run_cmds": {"a": {"run_time": {"run_cmd_main": "x", "post_process_via_ck": "yes"}}}}, "Python hooks"),
        ({"run_deps": {"python": {"tags": "compiler,python"}}}, "run_deps: python"),
        ({"source_files": "main.c"}, "source_files"),
        ({"source_files": ["../../x.c"]}, "outside its folder"),
        ({"run_vars": {"flags": "1"}}, "cannot name a choice"),
    ],
)
def test_what_has_no_translation_is_refused_by_name(ckflow, tmp_path, changes, named):
    repositories = Repositories(tmp_path)
    repositories.describe(**changes)
    assert named in ckflow("run --yes", repositories.program, code=2).err


def test_a_command_without_a_data_set_says_how_to_get_one(ckflow, tmp_path):
    said = ckflow("run -s cmd=count", Repositories(tmp_path).program, code=2).err
    assert "tags number" in said and "ckflow detect ck --path" in said and "-s dataset_number=VALUE" in said
