"""Every command, flag, key and Python name of the release 6e145ca is still offered. Never edit its listing."""

import json
import subprocess
import sys

import ckflow
from tests.helpers import public_names
from tests.helpers.release import RELEASE


def test_todays_public_names_include_the_releases():
    # In a new process, so that an import which works only after another one is noticed.
    command = [sys.executable, public_names.__file__, RELEASE / "names.txt"]
    today = set(subprocess.check_output(command, text=True).splitlines())
    released = (RELEASE / "listing.txt").read_text().splitlines()
    assert len(released) > 2500
    assert [fact for fact in released if fact not in today] == []


def test_the_schemas_are_printed_by_their_module():
    printed = subprocess.check_output([sys.executable, "-m", "ckflow.model.schemas", "program"])
    assert "choices" in json.loads(printed)["properties"]


def test_run_and_tune_take_the_keywords_that_their_signatures_did_not_list(workspace):
    method = {"repetitions": 2, "warmup": 0, "precision": 5, "max_time": 1, "timeout": 30, "tuned": False}
    method |= {"interleave": True, "counters": (), "cool_to": None}
    frame = ckflow.run(command="test {n}", choices={"n": [1, 2]}, experiment="e", **method)
    assert frame[["n", "status"]].to_numpy().tolist() == [[1, "ok"], [2, "ok"]]
    assert len(ckflow.load("e", samples=True)) == 4
    assert {"ratio", "low", "high", "verdict"} <= set(ckflow.compare("n=1", "n=2"))

    result = ckflow.tune(command="test {n}", choices={"n": [1, 2]}, budget=2, strategy="grid", **method)
    assert result.best["n"] == result.winners["n"].item() and sorted(result.points["n"]) == [1, 2]
