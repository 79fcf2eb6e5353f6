"""Real binaries, and real samples of one, for the tests of names and callers."""

import subprocess
from pathlib import Path

from ckflow.profiling.elf.binary import Binary
from ckflow.profiling.machines import register_mask
from ckflow.profiling.symbols import AddressSpace, Binaries, Mapping
from tests.support import ROOT

INTERRUPTED = ROOT / "tests/fixtures/symbols/interrupted.c"
CALLS = ["main", "outer", "inner", "leaf"]


def output(*words, **options):
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True, **options).stdout


def fetch_here(path):
    return Path(path) if Path(path).is_file() else None


def read_binary(path):
    return Binary(Path(path), str(path), fetch_here)


def listed_functions(path, *flags, nm="nm"):
    """(address, size, symbol) of each function with a size, by nm."""
    rows = [line.split(None, 3) for line in output(nm, "-S", "--defined-only", *flags, path).splitlines()]
    return [(int(row[0], 16), int(row[1], 16), row[3]) for row in rows if len(row) == 4 and row[2] in ("t", "T", "W")]


def take_samples(machine, *command):
    """The mappings and the samples that interrupted.c prints."""
    mappings, samples = [], []
    for words in map(str.split, output(*command).splitlines()):
        if words[0] == "sample":
            registers = [int(word, 16) for word in words[1:-1]][: register_mask(machine).bit_count()]
            samples.append((registers, bytes.fromhex(words[-1])))
        elif len(words) > 5:
            start, end = (int(word, 16) for word in words[0].split("-"))
            mappings.append(Mapping(start, end, int(words[2], 16), words[5]))
    return mappings, samples


def read_samples(machine, mappings, samples, fetch=fetch_here):
    """The stack of each sample, and the warnings about them."""
    binaries = Binaries(fetch)
    space = AddressSpace(mappings, binaries, machine)
    stacks = [space.stack_of(*sample) for sample in samples]
    return stacks, binaries.warnings([{stack: 1.0} for stack in stacks])


def own_calls(stack, module="program"):
    return [frame.name for frame in stack if frame.module == module and frame.name in CALLS]
