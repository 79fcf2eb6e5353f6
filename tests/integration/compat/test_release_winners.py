"""`run` applies the winners that earlier releases stored. A failure here means that users lose their tuning."""

import json

import pytest

from tests.helpers.release import (
    KERNEL_HASHES,
    RELEASE,
    confirmed_winner,
    copy_stored,
    flags_folder,
    kernel_folder,
    place_kernel_winner,
    place_winner,
)
from tests.support import median

#: Each program's problem, and the key of `details` that holds the settings with which its kernel was built.
PROBLEMS = {
    "gemm": ("-s shape=3x5x2000", "tiling"),
    "convolution": ("-s input=2x2x512 -s channels=4", "knobs"),
    "activation": ("-s shape=16384 -s function=tanh", "knobs"),
}


def winners_used(point):
    return list(point["details"].get("tuned", {}).get("winners", {}).values())


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.slow
def test_a_bundled_kernel_runs_with_its_winner(points, workspace, opencl, name):
    choices, key = PROBLEMS[name]
    (untuned,) = points(f"{name} {choices}")
    confirmed = place_kernel_winner(workspace, name, untuned["features"]["gpgpu"])
    settings = json.loads(confirmed_winner(name)[0].read_bytes())["settings"]

    (point,) = points(f"{name} {choices}")
    assert (point["status"], winners_used(point)) == ("ok", [confirmed["uid"]])
    assert settings and settings.items() <= point["details"][key].items()
    assert winners_used(untuned) == [] and untuned["details"][key] != point["details"][key]


def test_a_winner_of_release_6c81801_is_applied_too(points, workspace, opencl):
    released = RELEASE.with_name("released-winner")
    (path,) = released.glob("tuned/*/*.json")
    kernel_hash = KERNEL_HASHES["activation"]
    assert path.parent.name == kernel_folder(json.loads((released / "device.json").read_bytes()), kernel_hash)
    gpgpu = points("activation -s shape=16384 -s function=tanh")[0]["features"]["gpgpu"]
    place_winner(workspace, path, kernel_folder(gpgpu, kernel_hash))

    (point,) = points("activation -s shape=65536 -s function=tanh")
    assert (point["status"], winners_used(point)) == ("ok", ["eb5ff4f8e4c7a06c"])
    assert point["details"]["knobs"] == {"vector_width": 16, "work_group": 1, "vectors": 1024}


@pytest.mark.parametrize("name", ["scale", "scale_nn"])
@pytest.mark.slow
def test_a_users_kernel_runs_with_its_winner_until_it_is_edited(points, workspace, opencl, name):
    """`scale_nn` imports ckflow.nn, and `scale` does not."""
    copy_stored(workspace, "programs")
    (untuned,) = points(name)
    assert (winners_used(untuned), median(untuned, "work_items")) == ([], 64)
    confirmed = place_kernel_winner(workspace, name, untuned["features"]["gpgpu"])

    (point,) = points(name)
    assert (point["status"], winners_used(point), median(point, "work_items")) == ("ok", [confirmed["uid"]], 16)

    kernel = workspace.root / "programs" / name / "scale.cl"
    kernel.write_text(kernel.read_text().replace("*= 2", "+= x[get_global_id(0) * EACH + i]"))
    (point,) = points(name)
    assert (point["status"], winners_used(point), median(point, "work_items")) == ("ok", [], 64)


@pytest.mark.slow
def test_a_program_is_built_with_its_tuned_flags_until_it_is_edited(points, workspace):
    copy_stored(workspace, "programs")
    (untuned,) = points("small")
    assert (untuned["choices"]["flags"], median(untuned, "cost")) == ("-O2", 2)
    path, confirmed = confirmed_winner("flags")
    assert path.parent.name == flags_folder(confirmed)
    place_winner(workspace, path, flags_folder(untuned))

    (point,) = points("small")
    assert (point["status"], point["choices"]["flags"], median(point, "cost")) == ("ok", "-Os", 1)
    assert point["details"]["tuned_flags"] == confirmed["uid"]

    source = workspace.root / "programs/small/small.c"
    source.write_text(source.read_text().replace("55", "56"))
    assert points("small")[0]["choices"]["flags"] == "-O2"
