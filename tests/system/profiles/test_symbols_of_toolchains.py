"""Names and callers from other compilers, linkers and CPUs."""

import os
import platform
import random
import re
from collections import defaultdict

import pytest

from ckflow.profiling.elf.rules import CHANGES_STACK, ROOT
from ckflow.schema.profile import UNKNOWN_CALLER
from tests.helpers.symbols import (
    CALLS,
    INTERRUPTED,
    listed_functions,
    output,
    own_calls,
    read_binary,
    read_samples,
    take_samples,
)
from tests.support import tool, write

CROSS = {"aarch64": ("aarch64-linux-gnu", "qemu-aarch64"), "armv7l": ("arm-linux-gnueabihf", "qemu-arm")}
NO_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"


def sampled(folder, machine, flags):
    program = folder / "program"
    triple, emulator = CROSS.get(machine, ("", ""))
    output(tool(f"{triple}-gcc" if triple else "gcc"), "-O2", *flags.split(), INTERRUPTED, "-o", program)
    command = [tool(emulator), "-L", f"/usr/{triple}", program] if triple else [program]
    machine = machine or platform.machine()
    return read_samples(machine, *take_samples(machine, *command))


@pytest.mark.parametrize(
    ("machine", "flags"),
    [
        ("", "-static"),
        ("", "-no-pie -fuse-ld=gold"),
        ("", "-flto"),
        ("", f"{NO_TABLES} -g -gz"),
        ("aarch64", ""),
        ("aarch64", "-mbranch-protection=standard"),
        ("armv7l", "-g"),
        ("armv7l", "-g -marm -static"),
    ],
)
def test_every_sample_has_all_its_callers(tmp_path, machine, flags):
    stacks, warnings = sampled(tmp_path, machine, flags)
    assert all(stack[0].name == "_start" and own_calls(stack) in (CALLS, CALLS[:-1]) for stack in stacks)
    assert warnings == []


@pytest.mark.parametrize(
    ("machine", "flags"),
    [
        ("aarch64", f"{NO_TABLES} -mno-omit-leaf-frame-pointer"),
        ("armv7l", "-funwind-tables"),
        ("armv7l", "-funwind-tables -marm"),
    ],
)
def test_frame_pointers_and_arms_tables_give_callers_with_a_warning(tmp_path, machine, flags):
    stacks, warnings = sampled(tmp_path, machine, flags)
    assert any(stack[0].name == "_start" and own_calls(stack) == CALLS for stack in stacks)
    assert any(warning.startswith("inexact callers:") for warning in warnings)


def test_thumb_code_with_no_tables_has_names_and_no_guessed_callers(tmp_path):
    stacks, warnings = sampled(tmp_path, "armv7l", "-mthumb")
    assert all(stack[:-1] == (UNKNOWN_CALLER,) and stack[-1].name in CALLS[2:] for stack in stacks)
    assert len(warnings) == 1
    assert re.match(r"unknown callers: 100\.0%.* program.* -g", warnings[0])


def test_cpp_names_agree_with_binutils():
    library = output(tool("g++"), "-print-file-name=libstdc++.so.6").strip()
    aliases = defaultdict(set)
    # binutils shortens a few of the standard library's names, and its demangler knows more kinds of clone.
    for start, size, name in listed_functions(library, "-DC", "--without-symbol-versions"):
        aliases[start + size - 1].add(name.replace(" >", ">"))
    plain = [last for last, names in aliases.items() if not re.search("stream|string|transaction|[)]:", str(names))]
    binary = read_binary(library)
    for last in random.Random(30).sample(plain, 300):
        assert binary.function_at(last)[0] in aliases[last]
        assert binary.rule_at(last) is not None


@pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]])
def test_rust_names_have_no_hash(tmp_path, mangling):
    write(tmp_path / "m.rs", "#[inline(never)] fn spin() { println!(); } fn main() { spin(); }")
    output(tool("rustc"), *mangling, "m.rs", cwd=tmp_path)
    starts = [start for start, _, symbol in listed_functions(tmp_path / "m") if "1m4spin" in symbol]
    assert [read_binary(tmp_path / "m").function_at(start) for start in starts] == [("m::spin", "")]


def test_a_stripped_go_program_has_the_names_and_frames_that_its_debug_information_gave(tmp_path):
    write(tmp_path / "m.go", "package main\n//go:noinline\nfunc cold() { println() }\nfunc main() { cold() }\n")
    output(tool("go"), "build", "-ldflags=-compressdwarf=false", "m.go", cwd=tmp_path, env=os.environ | {"GOFLAGS": ""})
    output("strip", "-o", tmp_path / "stripped", tmp_path / "m")
    binary = read_binary(tmp_path / "stripped")
    own = [each for each in listed_functions(tmp_path / "m") if each[2].startswith("main.")]
    assert {binary.function_at(start)[0] for start, _, _ in own} == {"main.cold", "main.main"}
    frames = output("readelf", "--debug-dump=frames-interp", tmp_path / "m")
    rows = re.findall(r"^([0-9a-f]{16}) r?sp\+(\d+) ", frames, re.MULTILINE)
    rules = [(binary.rule_at(int(address, 16)), int(size)) for address, size in rows[1::7]]
    assert len(rules) > 100
    assert all(rule in (ROOT, CHANGES_STACK) or rule.cfa[1] == size for rule, size in rules)
    changing = {name for start, _, name in listed_functions(tmp_path / "m") if binary.rule_at(start) is CHANGES_STACK}
    assert "runtime.nanotime1.abi0" in changing
    assert len(changing) < 30
