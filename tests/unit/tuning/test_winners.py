"""Which edits a stored winner outlives."""

import shutil

import msgspec
import pytest

from ckflow.loading import library
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.device import Device
from ckflow.schema.program_file import find_program
from ckflow.tuning.winners import Winner, Winners
from ckflow.util.notices import warn_once
from ckflow.util.workspace import Workspace
from tests.helpers.release import kernel_folder, released_hash
from tests.support import ROOT, write

DEVICE = Device("Mali-G71", "ARM", "gpu", "ARM", "OpenCL 2.0", "r9p0", "2.0", 8, *[1] * 8, (1,), 4, True, (0, 0))
CHANGED = "has changed since it was tuned"
WINNER = Winner("p", {}, {"m0": 3}, "uid")


@pytest.fixture
def winners_of(tmp_path):
    def find(name="p", device=DEVICE):
        warn_once.cache_clear()
        workspace = Workspace(tmp_path, tmp_path / "cache")
        program = find_program(workspace, name)
        return Winners.of_kernels(workspace, device, program, ProgramSources(program, workspace))

    write(tmp_path / "programs/p/program.yaml", "run: {command: ['true']}")
    return find


def place_released(root, key, winner):
    folder = kernel_folder(msgspec.to_builtins(DEVICE), key)
    name = f"{winner.program}-{released_hash(winner.problem)}.json"
    write(root / "tuned" / folder / name, msgspec.json.encode(winner).decode())


@pytest.mark.parametrize(
    ("name", "before", "after", "is_used_later"),
    [
        ("k.cl", "x=-y*2;", "/* it's\n a */ x = -y\n  * 2; // b", True),
        ("k.cl", "#define F(x) x+1\n", "  #  define  F(x) \\\n x + 1 // one\r\n\r\n", True),
        ("k.cl", "x = 1;", "x = 2;", False),
        ("k.cl", "a - -b", "a--b", False),
        ("k.cl", "a/**/b", "ab", False),
        ("k.cl", 'asm("a // b");', 'asm("a // c");', False),
        ("k.h", "#define F(x) y", "#define F (x) y", False),
        ("k.h", "#define A\nb", "#define A b", False),
        ("h.py", "def f():\n  return {'a':1}", 'def f():\n    "Doc."\n    return {"a": 1}  # one', True),
        ("h.py", "x = 0", "x = None", False),
        ("h.py", "x = 1", "x = 1.0", False),
        ("h.py", "if a:\n  b\nc", "if a:\n  b\n  c", False),
        ("h.py", "print 1", "print 2", False),
        ("notes.md", "a", "b", True),
    ],
)
def test_only_an_edit_that_may_matter_drops_a_winner_and_it_says_so(
    tmp_path, winners_of, caplog, name, before, after, is_used_later
):
    write(tmp_path / "programs/p" / name, before)
    winners_of().set("p", {}, WINNER)
    write(tmp_path / "programs/p" / name, after)
    assert winners_of().find("p", {}) == (WINNER if is_used_later else None)
    assert (CHANGED in caplog.text) != is_used_later


def test_a_new_driver_is_warned_of_until_it_is_tuned_even_if_the_default_wins(winners_of, caplog):
    newer = msgspec.structs.replace(DEVICE, driver="r10p0")
    winners_of().set("p", {}, WINNER)
    assert winners_of(device=newer).find("p", {}) is None
    assert "another driver" in caplog.text
    caplog.clear()
    winners_of(device=newer).set("p", {}, None)
    assert winners_of(device=newer).find("p", {}) is None
    assert not caplog.text
    assert winners_of().find("p", {}) == WINNER


@pytest.mark.parametrize(("python", "is_used_later"), [("x = 1", True), ("x = 'kernel void f() {}'", False)])
def test_a_winner_that_names_no_python_cannot_vouch_for_a_kernel_in_it(tmp_path, winners_of, python, is_used_later):
    write(tmp_path / "programs/p/h.py", python)
    place_released(tmp_path, released_hash([]), WINNER)
    assert bool(winners_of().find("p", {})) == is_used_later


def test_a_winner_of_the_release_serves_only_the_problem_that_it_was_tuned_for(tmp_path, winners_of):
    then = {"kind": "conv", "input": "7x7x32", "channels": 32, "window": 1, "stride": 1, "images": 1}
    place_released(tmp_path, "bacd1c328050d5e9", Winner("convolution", then, {"m0": 3}, "uid"))

    winners = winners_of("convolution")
    now = then | {"precision": "fp32", "depthwise_stride": 0}
    assert winners.find("convolution", now).settings == {"m0": 3}
    assert winners.find("convolution", now | {"precision": "fp16"}) is None
    assert winners.find("convolution", now | {"depthwise_stride": 1}) is None
    winners.set("convolution", now, None)
    assert not list(tmp_path.glob("tuned/*/*"))


@pytest.mark.parametrize("is_released", [False, True])
def test_an_edited_copy_neither_uses_nor_replaces_the_originals_winners(tmp_path, winners_of, caplog, is_released):
    original, own = Winner("gemm", {}, {"m0": 3}, "original"), Winner("gemm", {}, {"m0": 4}, "own")
    if is_released:
        place_released(tmp_path, "67c96307ea658b97", original)
    else:
        winners_of("gemm").set("gemm", {}, original)
    copy = shutil.copytree(ROOT / "programs/gemm", tmp_path / "programs/gemm")
    assert winners_of("gemm").find("gemm", {}) == original

    write(copy / "hooks.py", (copy / "hooks.py").read_text() + "EDITED = 1\n")
    assert winners_of("gemm").find("gemm", {}) is None and CHANGED in caplog.text
    winners_of("gemm").set("gemm", {}, None)
    winners_of("gemm").set("gemm", {}, own)
    assert winners_of("gemm").find("gemm", {}) == own
    shutil.rmtree(copy)
    assert winners_of("gemm").find("gemm", {}) == original


@pytest.mark.parametrize("version", ["", "settings_version: 1"])
@pytest.mark.parametrize(("hooks", "is_kept"), [("import ckflow.hooks", True), ("import ckflow.nn.kernels", False)])
def test_the_librarys_settings_version_counts_for_those_that_import_it(
    tmp_path, winners_of, monkeypatch, caplog, version, hooks, is_kept
):
    write(tmp_path / "programs/p/program.yaml", f"run: {{command: ['true']}}\nhooks: h.py\n{version}")
    write(tmp_path / "programs/p/h.py", hooks)
    winners_of().set("p", {}, WINNER)
    place_released(tmp_path, "67c96307ea658b97", Winner("gemm", {}, {"m0": 3}, "uid"))
    monkeypatch.setattr(library, "SETTINGS_VERSION", library.SETTINGS_VERSION + 1)
    assert winners_of().find("p", {}) == (WINNER if is_kept else None)
    assert (CHANGED in caplog.text) != is_kept
    assert winners_of("gemm").find("gemm", {}) is None
