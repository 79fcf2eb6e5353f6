"""Helpers that tests share."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from ckflow.util.workspace import cache_folder

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
#: Found at import, before any test moves the cache.
USUAL_CACHE = cache_folder()
COMMAND = [sys.executable, "-m", "ckflow"]
#: What conftest.py knows of the test that is running. Benchmarks use these helpers outside any test.
running = SimpleNamespace(is_system=True, next_fixtures=())


def missing(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is missing")


def shared(name=""):
    """A path in ../shared/data, for the system tier alone."""
    if not running.is_system:
        pytest.fail("`make test` runs without ../shared. Move this test to tests/system, or make its data in the test.")
    return SHARED / name if (SHARED / name).exists() else missing(f"../shared/data/{name}")


def tool(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or missing(name)


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
    path.chmod(mode)
    return path


def copy_built_tools(cache):
    """Spares a new cache the seconds that it takes to compile the stopwatch and the OpenCL runner again."""
    (cache / "tools").mkdir(parents=True, exist_ok=True)
    for path in USUAL_CACHE.glob("tools/*"):
        if re.fullmatch(r"(stopwatch|runner)-\w+", path.name):
            shutil.copy(path, cache / "tools")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def start(*words, **options):
    """ckflow in a process of its own, for tests that signal it."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell starts background jobs with SIGINT ignored, and their children inherit that.
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen([*COMMAND, *map(str, words)], **{**pipes, **options})


def median(point, metric):
    return point["characteristics"][metric]["median"]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)
