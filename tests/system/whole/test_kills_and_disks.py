"""Kills, rival processes and full disks."""

import contextlib
import json
import random
import shutil
import subprocess
import tarfile
import time

from tests.integration.whole.test_faults import QUICK, stored
from tests.support import median, missing, start, wait_until, write

BUILT = """
choices: {k: 1, n: 1}
build: {sources: [m.c], flags: ["-DK={k}"]}
run: {command: ["{binary}", "{n}"]}
metrics: {value: {pattern: '(\\d+)'}}
"""


SOURCE = '#include <stdio.h>\n#include <stdlib.h>\nint main(int c, char **v) { printf("%d", 100 * K + atoi(v[1])); }'


def check_whole_and_right(workspace, ks, ns):
    points = [*map(json.loads, stored(workspace).values())]
    found = sorted((point["choices"]["k"], point["choices"]["n"], median(point, "value")) for point in points)
    assert found == [(k, n, 100 * k + n) for k in range(1, ks + 1) for n in range(1, ns + 1)]


def test_kills_at_random_moments_lose_nothing(ckflow, program, workspace, empty_cache):
    program(BUILT, m_c=SOURCE)
    line, chance, kept = ["run", "p", "-s", "k=1..12", "-s", "n=1..8", "-e", "e", *QUICK], random.Random(0), {}
    for attempt in range(6):
        process = start(*line)
        # The first kill lands in the build of ckflow's own tools, and the others among builds, runs and stores.
        wait_until(lambda kept=kept, attempt=attempt: stored(workspace) != kept if attempt else empty_cache.exists())
        time.sleep(chance.uniform(0, 0.15))
        process.kill()
        process.communicate()
        assert kept.items() <= stored(workspace).items()
        kept = stored(workspace)
    assert "skipped" not in ckflow("", *line).err
    check_whole_and_right(workspace, 12, 8)


def test_kills_at_random_moments_of_an_install(ckflow, workspace, empty_cache, tmp_path):
    with tarfile.open(tmp_path / "t.tar", "w") as tar:
        for name in ["a.tbl", *range(1500)]:
            tar.addfile(tarfile.TarInfo(str(name)))
    text = f"tags: [table]\nfile: '*.tbl'\ninstall: {{url: '{(tmp_path / 't.tar').as_uri()}'}}"
    write(workspace.root / "packages/table/package.yaml", text)
    for seed in range(3):
        shutil.rmtree(empty_cache, ignore_errors=True)
        process = start("install", "table")
        wait_until(lambda: list(empty_cache.glob("installed/table/*")))
        time.sleep(random.Random(seed).uniform(0, 0.3))
        process.kill()
        process.communicate()
        ckflow("install table")
        assert len(list(empty_cache.glob("installed/table/[!.]*/*"))) == 1501


def test_four_processes_share_one_experiment_and_one_cache(program, workspace, empty_cache):
    program(BUILT, m_c=SOURCE)
    processes = [start("run", "p", "-s", "k=1..3", "-s", f"n=1..{top}", "-e", "e", *QUICK) for top in (2, 3, 4, 4)]
    assert [(process.communicate() and process.returncode) for process in processes] == [0] * 4
    check_whole_and_right(workspace, 3, 4)


@contextlib.contextmanager
def mounted(folder, options):
    folder.mkdir(parents=True, exist_ok=True)
    if subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", folder], capture_output=True).returncode:
        missing("the right to mount a small tmpfs")
    try:
        yield
    finally:
        subprocess.run(["umount", "-l", folder], check=True)


def test_a_full_disk_keeps_the_points_so_far(ckflow, program, workspace):
    program(BUILT, m_c=SOURCE)
    line = ["run", "p", "-s", "n=1..30", "-e", "e", *QUICK]
    with mounted(workspace.root / "experiments", "size=32k"):
        assert "No space left" in ckflow("", *line, code=1).err
        assert len(stored(workspace)) >= 3 and not ckflow("show experiment points").err
        subprocess.run(["mount", "-o", "remount,size=1m", workspace.root / "experiments"], check=True)
        ckflow("", *line)
        check_whole_and_right(workspace, 1, 30)


def test_a_read_only_workspace_is_found_before_measuring(ckflow, tmp_path, monkeypatch):
    with mounted(tmp_path / "frozen", "ro"):
        monkeypatch.setenv("CKFLOW_WORKSPACE", str(tmp_path / "frozen"))
        assert "CKFLOW_WORKSPACE" in ckflow("run --command 'touch ran'", code=1).err
        assert "Read-only" in ckflow("check", code=1).out
    assert not (tmp_path / "ran").exists()
