"""Program binaries that the runner keeps, on Intel's CPU runtime, which has no cache of its own."""

import os
import struct
import subprocess

import numpy as np
import pytest

from ckflow.hooks import KEEP_GOING_HEADER
from ckflow.opencl import execution
from ckflow.opencl.outcome import read_outcome
from ckflow.opencl.plan import Plan
from ckflow.opencl.selection import OPENCL
from tests.support import tool, write
from tests.system.opencl.test_second_driver import INTEL, INTEL_PLATFORM, intel  # noqa: F401

SOURCE = """
typedef NUMBER number;
kernel void fill(global float *out, number value) { out[0] = value * FACTOR; }"""
SMALL = "kernel void fill(global float *out, NUMBER value) { out[0] = value * FACTOR; }"
FOLDER_BYTES = 200_000
HEADER = struct.Struct("<QQQQd")


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    path = tmp_path_factory.mktemp("runner") / "runner"
    flags = [
        "-std=gnu11",
        "-fsanitize=undefined",
        "-fsanitize-undefined-trap-on-error",
        f"-DMAX_FOLDER_BYTES={FOLDER_BYTES}",
    ]
    subprocess.run(
        [tool("gcc"), *flags, f"-I{KEEP_GOING_HEADER.parent}", *execution.SOURCES.glob("*.c"), "-ldl", "-o", path],
        check=True,
    )
    return path


class Fills:
    """Runs a kernel that stores `value * factor`, and keeps its binaries in `folder`."""

    def __init__(self, runner, available, root):
        self.runner, self.available, self.root, self.folder = runner, available, root, root / "kernels"
        self.started = 0

    def start(self, source=SMALL, value=3, factor=2, expected=6, number="float", options=(), keeps=True, **variables):
        plan = Plan(self.available.device, keeps_binaries=keeps)
        out = plan.buffer(4)
        defines = {"NUMBER": number, "FACTOR": factor}
        plan.run([plan.kernel(source, "fill", [out, value], [1], [1], defines, options=options)])
        plan.mark("setup")
        plan.expect("the output", out, np.float32([expected]), 0)
        self.started += 1
        own = self.root / f"run{self.started}"
        own.mkdir()
        variables |= {"CKFLOW_RESULT": str(own / "result"), "CKFLOW_BINARIES": str(self.folder)}
        words = [self.runner, "plan", self.available.env.path, *map(str, plan.device.index), *plan.write(own)]
        process = subprocess.Popen(words, env=os.environ | self.available.env.variables | variables)

        def finish():
            assert process.wait() == 0
            return read_outcome(plan, (own / "result").read_bytes())

        return finish

    def binaries(self, **options):
        """What became of each program's binary, in a run that gave the right result."""
        return binaries_of(self.start(**options)())


def binaries_of(outcome):
    assert outcome.failure is None
    return [build.binary for build in outcome.builds]


@pytest.fixture
def fills(runner, intel, machine, tmp_path):  # noqa: F811
    return Fills(runner, machine.device(machine.resolver.matches(OPENCL), INTEL_PLATFORM), tmp_path)


def fnv1a(content):
    value = 0xCBF29CE484222325
    for byte in content:
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


def test_a_binary_serves_only_the_same_source_options_driver_and_variables(fills):
    first, second = fills.start()(), fills.start(SSH_CONNECTION="another login")()
    assert (binaries_of(first), binaries_of(second)) == (["kept"], ["loaded"])
    assert first.builds[0].ms == second.builds[0].ms
    assert fills.binaries(factor=5, expected=15) == ["kept"]
    assert fills.binaries(source=SMALL.replace("* FACTOR", "+ FACTOR"), expected=5) == ["kept"]
    assert fills.binaries(CKFLOW_DRIVER="replaced") == ["kept"]
    assert fills.binaries(SOME_DRIVERS_OWN_OPTION="1") == ["kept"]


def test_arguments_are_converted_and_checked_as_they_are_from_source(fills):
    for binary in ("kept", "loaded"):
        assert fills.binaries(source=SOURCE) == [binary, binary]  # the second tells the typedef's kind
        refused = fills.start(number="int", value=2.5)()
        assert refused.builds[0].binary == binary
        assert "does not fit its parameter, int value" in refused.failure.message


def test_a_damaged_or_refused_binary_is_replaced(fills):
    fills.binaries()
    (path,) = fills.folder.iterdir()
    whole = path.read_bytes()
    flipped = whole[:-100] + bytes([whole[-100] ^ 1]) + whole[-99:]
    _, key, _, _, build_ms = HEADER.unpack_from(whole)
    foreign = HEADER.pack(0, key, 0, 64, build_ms) + b"x" * 64
    with_right_checksum = struct.pack("<Q", fnv1a(foreign)) + foreign[8:]
    for content in (b"", whole[:-1], flipped, b"\xff" * 100, with_right_checksum):
        path.write_bytes(content)
        assert fills.binaries() == ["kept"]
    assert fills.binaries() == ["loaded"]


def test_processes_may_keep_the_same_binary_at_once(fills):
    for finish in [fills.start() for _ in range(3)]:
        assert binaries_of(finish()) in (["kept"], ["loaded"])
    assert len(list(fills.folder.iterdir())) == 1
    assert fills.binaries() == ["loaded"]


def test_a_folder_that_cannot_be_written_costs_only_time(fills):
    fills.folder.write_text("not a folder")
    assert fills.binaries() == ["lost"]


def test_the_folder_is_emptied_when_it_is_full(fills):
    old = write(fills.folder / "old", "x" * FOLDER_BYTES)
    assert fills.binaries() == ["kept"]
    assert not old.exists()


def test_an_included_file_is_read_in_every_run(fills, tmp_path):
    source = f'# /* a comment */ inc\\\nlude "{tmp_path}/offset.h"\n' + SMALL.replace("FACTOR", "FACTOR + OFFSET")
    for offset in (1, 2):
        write(tmp_path / "offset.h", f"#define OFFSET {offset}\n")
        assert fills.binaries(source=source, expected=6 + offset) == ["unused"]
    assert not fills.folder.exists()


def test_a_candidate_of_a_search_uses_binaries_but_keeps_none(fills):
    assert [fills.binaries(keeps=keeps) for keeps in (False, True, False)] == [["unused"], ["kept"], ["loaded"]]


@pytest.mark.parametrize("driver", ["portable computing language", "oclgrind"])
def test_pocl_and_oclgrind_build_from_source(runner, machine, oclgrind, tmp_path, driver):
    available = machine.device(machine.resolver.matches(OPENCL), driver) if driver != "oclgrind" else oclgrind.offer
    assert Fills(runner, available, tmp_path).binaries() == ["unused"]


def test_a_point_reports_the_first_build_and_clean_removes_its_binary(intel, ckflow, points, own_cache):  # noqa: F811
    line = f"activation -s shape=64 {INTEL}"
    (first,), (second,) = points(line), points(f"{line} --again")
    assert first["characteristics"]["build_s"]["median"] == second["characteristics"]["build_s"]["median"] > 0
    assert list(own_cache.glob("kernels/*"))
    ckflow("clean")
    assert not list(own_cache.glob("kernels/*"))
