"""Tuning a compiler's flags on a board that a Dask worker holds."""

from tests.helpers.lab import Lab
from tests.integration.tuning.test_flags import COST, SOURCE
from tests.support import median


def test_flags_are_tuned_through_a_worker_and_used_there_later(ckflow, points, program, make_sshd, tmp_path):
    program(f"build: {{sources: [p.c], flags: [-O2]}}\nmetrics:\n{COST}", p_c=SOURCE)
    lab = Lab(tmp_path)
    try:
        lab.offer(make_sshd().target("a"))
        ckflow(f"tune p --budget 4 --repetitions 1 --warmup 0 --scheduler {lab.address}")
        (point,) = points(f"p --scheduler {lab.address}")
    finally:
        lab.stop()
    assert (point["choices"], median(point, "cost")) == ({"flags": "-Os"}, 70)
