"""Names and callers in real binaries, against nm and against a program whose calls are known."""

import platform
import random
import shutil

import pytest

from ckflow.profiling.elf.binary import DEBUG_FOLDER
from ckflow.schema.profile import UNKNOWN_CALLER, UNRESOLVED, Frame
from tests.helpers.symbols import (
    CALLS,
    INTERRUPTED,
    fetch_here,
    listed_functions,
    output,
    own_calls,
    read_binary,
    read_samples,
    take_samples,
)
from tests.support import tool, write

MACHINE = platform.machine()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    program = tmp_path_factory.mktemp("symbols") / "program"
    output(tool("gcc"), "-O2", "-Wl,--build-id", INTERRUPTED, "-o", program)
    return program, *take_samples(MACHINE, program)


def instead_of(program, other):
    return lambda path: other if path == str(program) else fetch_here(path)


def test_every_sample_leads_to_the_start_of_the_program(built):
    stacks, warnings = read_samples(MACHINE, *built[1:])
    assert all(stack[0].name == "_start" and own_calls(stack) in (CALLS, CALLS[:-1]) for stack in stacks)
    assert Frame("leaf", "program", file="interrupted.c") in {stack[-1] for stack in stacks}
    assert warnings == []


def test_a_short_copy_of_the_stack_gives_the_inner_callers_and_says_so(built):
    _, mappings, samples = built
    stacks, warnings = read_samples(MACHINE, mappings, [(registers, stack[:16]) for registers, stack in samples])
    assert all(stack[0] == UNKNOWN_CALLER and "main" not in own_calls(stack) for stack in stacks)
    assert len(warnings) == 1
    assert "100.0%" in warnings[0]
    assert "deeper than" in warnings[0]


def test_a_stripped_program_is_named_only_by_its_own_debug_file(built, tmp_path):
    program, mappings, samples = built
    debug, stripped, other = tmp_path / "program.debug", tmp_path / "stripped", tmp_path / "other"
    output(tool("objcopy"), "--only-keep-debug", program, debug)
    output("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program, stripped)
    build_id = output("readelf", "-n", program).split("Build ID: ")[1].split()[0]
    other.write_bytes(debug.read_bytes().replace(bytes.fromhex(build_id), bytes(len(build_id) // 2)))
    named = read_samples(MACHINE, mappings, samples)

    def read_with(place, file):
        files = {str(program): stripped, place: file}
        return read_samples(MACHINE, mappings, samples, lambda path: files.get(path) or fetch_here(path))

    assert read_with(f"{program}.debug", debug) == named
    assert read_with(f"{DEBUG_FOLDER}/.build-id/{build_id[:2]}/{build_id[2:]}.debug", debug) == named
    stacks, warnings = read_with(f"{program}.debug", other)
    assert {stack[-1] for stack in stacks} == {Frame(UNRESOLVED, "program", is_unresolved=True)}
    assert [len(stack) for stack in stacks] == [len(stack) for stack in named[0]]
    assert len(warnings) == 1
    assert "100.0% of the time has no function's name, in program" in warnings[0]
    assert "stripped" in warnings[0]


def test_damaged_files_and_stacks_raise_nothing(built, tmp_path):
    program, mappings, samples = built
    own = [mapping for mapping in mappings if mapping.path == str(program)]
    generator = random.Random(30)
    for _ in range(15):
        data = bytearray(program.read_bytes())
        for _ in range(generator.choice([20, 300])):
            data[generator.randrange(len(data))] = generator.randrange(256)
        (tmp_path / "damaged").write_bytes(data)
        noisy = [samples[0], (samples[0][0], generator.randbytes(4096))]
        stacks, _ = read_samples(MACHINE, own, noisy, instead_of(program, tmp_path / "damaged"))
        assert [stack[-1].module for stack in stacks] == ["program"] * 2


def test_a_librarys_functions_keep_their_names_and_sizes(tmp_path):
    helper = "__attribute__((noinline)) static int helper(int x) { return x * x + %d; }\n"
    first = """
        #include <stdlib.h>
        __attribute__((cold, noinline)) void rare(void) { srand(1); }
        int first(int x) { if (x == 77) { rare(); abort(); } return helper(x) + 1; }
        extern int __first_alias(int) __attribute__((alias("first")));
        __attribute__((visibility("hidden"))) int shared(int x) { return x - 1; }
    """
    write(tmp_path / "a.c", helper % 1 + first)
    write(tmp_path / "b.c", helper % 2 + "int second(int x) { return helper(x) + 2; }")
    library = tmp_path / "lib.so"
    flags = ["-O2", "-freorder-blocks-and-partition", "-shared", "-fPIC"]
    output(tool("gcc"), *flags, "a.c", "b.c", "-o", library, cwd=tmp_path)
    functions = listed_functions(library, nm=tool("nm"))
    binary = read_binary(library)
    found = {(symbol, binary.function_at(start + size - 1)) for start, size, symbol in functions}
    assert {name for symbol, name in found if "first" in symbol} == {("first", "")}
    assert {name for symbol, name in found if "helper" in symbol} == {("helper", "a.c"), ("helper", "b.c")}
    assert ("shared", ("shared", "")) in found
    plt = int(output("objdump", "-h", "-j", ".plt", library).split(" .plt ")[1].split()[1], 16)
    assert binary.function_at(plt) == ("[plt]", "")

    output("strip", shutil.copy(library, tmp_path / "stripped.so"))
    stripped = read_binary(tmp_path / "stripped.so")
    named = {symbol for start, _, symbol in functions if stripped.function_at(start)}
    assert named == {"first", "__first_alias", "second", "rare"}
