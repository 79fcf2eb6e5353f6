"""The C runner under AddressSanitizer and UBSan."""

import os
import random
import subprocess

import pytest

from ckflow.hooks import KEEP_GOING_HEADER
from ckflow.opencl import execution
from ckflow.opencl.outcome import read_outcome
from ckflow.opencl.plan import Plan
from tests.integration.opencl.test_runner import add_scaling
from tests.support import tool

ODD_WORDS = [b"0", b"1", b"7", b"65536", b"2147483648", b"18446744073709551616", b"-1", b"x", b""]


@pytest.fixture
def runner(device, tmp_path):
    flags = ["-std=gnu11", "-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(
        [tool("gcc"), *flags, f"-I{KEEP_GOING_HEADER.parent}", *execution.SOURCES.glob("*.c"), "-ldl", "-o", "runner"],
        check=True,
    )
    variables = {**device.offer.env.variables, "CKFLOW_RESULT": "result", "ASAN_OPTIONS": "detect_leaks=0:exitcode=99"}

    def run(*words):
        done = subprocess.run(["./runner", *map(str, words)], env={**os.environ, **variables}, capture_output=True)
        assert done.returncode in range(3) and b"runtime error" not in done.stderr, done.stderr.decode()
        return done

    return run


def test_whole_truncated_and_inconsistent_plans(runner, device, tmp_path):
    plan, library = Plan(device.device), device.offer.env.path
    plan.case("one", 20)
    plan.save("out", add_scaling(plan), 400)
    plan.mark("done")
    path, data = plan.write(tmp_path)
    whole, command = path.read_bytes(), ["plan", library, *device.device.index, path, data]
    assert runner("devices", library).returncode == runner(*command).returncode == 0
    assert read_outcome(plan, (tmp_path / "result").read_bytes()).cases["one"].errors == {"the output": 0}

    chance = random.Random(0)
    for length in chance.sample(range(len(whole)), 12):
        path.write_bytes(whole[:length])
        assert b"plan" in runner(*command).stderr
    # A kernel's own sizes are left alone: the runner cannot know what a kernel will touch.
    lines = whole.split(b"\n")
    steps = [n for n, line in enumerate(lines) if line.startswith((b"load", b"poison", b"compare", b"save", b"source"))]
    for number in steps * 5:
        words = lines[number].split()
        words[chance.randrange(1, len(words))] = chance.choice(ODD_WORDS)
        path.write_bytes(b"\n".join([*lines[:number], b" ".join(words), *lines[number + 1 :]]))
        runner(*command)
    for number in [n for n, line in enumerate(lines) if line.startswith((b"buffer", b"program", b"kernel 1"))]:
        path.write_bytes(b"\n".join(lines[:number] + lines[number + 1 :]))
        assert runner(*command).returncode
    path.write_bytes(whole)
    os.truncate(data, 100)
    assert runner(*command).returncode
