"""The laws of resuming, in generated worlds. CKFLOW_TEST_WORLDS=5000 tries that many.

With nothing changed, a point is kept. After any one change, its figure is the true one, or it says "not checked".
"""

import csv
import io
import json
import os
import shlex

import pytest

from tests.helpers.worlds import PROGRAM, World
from tests.support import tool, write

MOST = int(os.environ.get("CKFLOW_TEST_WORLDS", "60"))
QUICK, AT_ONCE = 10, 10


def groups(start, stop, *marks):
    return [
        pytest.param(range(first, first + AT_ONCE), id=str(first), marks=marks) for first in range(start, stop, AT_ONCE)
    ]


@pytest.fixture
def try_world(ckflow, tmp_path, monkeypatch):
    def measure(world, seed, target):
        for name, value in world.environment().items() if world.is_local else ():
            monkeypatch.delenv(name, raising=False) if value is None else monkeypatch.setenv(name, value)
        monkeypatch.chdir(world.folder)
        script = write(world.root / "p/run.sh", world.script('"$1"' if world.is_built else "true"))
        what = ["--command", world.script()]
        if world.kind != "command":
            write(script.with_name("m.c"), PROGRAM)
            document = {"run": {"command": ["sh", "run.sh", *["{binary}"] * world.is_built]}}
            if world.kind == "sources":
                document["build"] = {"sources": ["m.c"], "flags": world.build_flags()}
            elif world.is_built:
                document["build"] = {
                    "command": ["sh", "-c", f"$CC {shlex.join(world.build_flags())} m.c -o m"],
                    "binary": "m",
                }
                document["deps"] = {"compiler": {"tags": ["compiler", "lang-c"]}}
            what = [write(script.with_name("program.yaml"), json.dumps(document)).parent]
        said = ckflow(f"run -e world-{seed} -t {target} --repetitions 1 --format csv", *what, code=(0, 1))
        (row,) = csv.DictReader(io.StringIO(said.out))
        return {**row, "said": said.err}

    def check(seed, target="local"):
        world = World(seed, tmp_path / str(seed), is_local=target == "local")
        first = measure(world, seed, target)
        again = measure(world, seed, target)
        about = f"seed {seed}: {world.kind}, {world.in_copy}, {world.terms}"
        assert again["uid"] == first["uid"] and again["warnings"].startswith("kept from"), about + again["said"]
        assert "not checked" not in again["warnings"], about + again["said"]

        about += f", after it {world.change()}"
        resumed = measure(world, seed, target)
        is_right = (int(float(resumed["v"])) if resumed.get("v") else None) == world.truth()
        # Where every run prints the same, the fresh run shows any change, so there is no excuse.
        assert is_right or (world.is_noisy and "not checked" in resumed["warnings"]), about
        return resumed["uid"] != first["uid"], is_right

    tool("make"), tool("cc")
    return check


@pytest.mark.parametrize("seeds", [*groups(0, QUICK), *groups(QUICK, MOST, pytest.mark.system)])
def test_a_resumed_figure_is_true_or_says_that_it_was_not_checked(try_world, seeds, record_property):
    outcomes = [try_world(seed) for seed in seeds]
    record_property("measured again, and right", outcomes)


@pytest.mark.parametrize("seeds", groups(MOST, MOST + max(MOST // 6, AT_ONCE)))
def test_the_same_holds_on_a_board(try_world, sshd, seeds):
    for seed in seeds:
        try_world(seed, "board")
