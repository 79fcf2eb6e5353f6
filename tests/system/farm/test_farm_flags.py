"""Tuning a compiler's flags on a board that a Dask worker holds."""

from tests.helpers.lab import Lab
from tests.integration.tuning.test_flags import CHECKSUM, COST, SOURCE
from tests.support import median


def test_flags_are_tuned_through_a_worker_and_used_there_later(ckflow, points, program, make_sshd, tmp_path):
    program(f"build: {{sources: [p.c], flags: [-O2, -DDAMAGE=1]}}\nmetrics:\n{COST}\n{CHECKSUM}", p_c=SOURCE)
    lab = Lab(tmp_path)
    try:
        lab.offer(make_sshd().target("a"))
        tried = ckflow(f"tune p --budget 6 --repetitions 1 --warmup 0 --format json --scheduler {lab.address}").json
        (point,) = points(f"p --scheduler {lab.address}")
    finally:
        lab.stop()
    assert (point["choices"], median(point, "cost")) == ({"flags": "-Os"}, 70)
    assert any(trial["status"] == "wrong_result" for trial in tried)
