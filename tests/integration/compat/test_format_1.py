"""A workspace in format 1, which every release must open whole. Never rewrite it."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from ckflow.compat.winners import ReleasedKey
from ckflow.schema.device import Device
from ckflow.schema.target import find_target
from ckflow.tuning.winners import Winners

FIXTURE = Path(__file__).parents[2] / "fixtures/format-1"
TOTALS = {"flags": 2, "network": 1, "statuses": 2, "table": 1, "tuning": 5}


@pytest.fixture(autouse=True)
def old_workspace(workspace):
    shutil.copytree(FIXTURE, workspace.root, dirs_exist_ok=True)


@pytest.mark.parametrize(("name", "total"), TOTALS.items())
def test_every_point_is_read_with_nothing_lost(ckflow, name, total):
    written = {path.stem: json.loads(path.read_text()) for path in FIXTURE.glob(f"experiments/{name}/*.json")}
    shown = ckflow("show experiment points --format json", name)
    assert {point["uid"]: point for point in shown.json} == written and len(written) == total and not shown.err
    ckflow("report -o report.html", name)


def test_its_program_target_env_columns_and_winner_are_read(ckflow, points, workspace):
    assert ckflow("show env gcc-12.2.0 --format json").json["version"] == "12.2.0"
    assert points("mine")[0]["status"] == "ok"
    target = find_target(workspace, "hikey")
    assert (target.port, target.as_root, target.tags) == (2222, ("sudo", "-n"), ("rack",))

    assert "lws" in ckflow("show experiment points table").out
    point = ckflow("show experiment points tuning --format json").json[0]
    # This winner was stored under the word "fixture" in place of a kernel hash, so it tests only the file's format.
    device = msgspec.convert(point["features"]["gpgpu"], Device)
    winners = Winners(workspace, device, str, lambda: ReleasedKey("fixture"))
    assert winners.find("activation", {"shape": "65536", "batch": 1, "function": "relu"}).settings["vector_width"] == 16
