"""Output files that come back through a Dask worker."""

from ckflow.schema.target import Target
from tests.helpers.lab import Lab


def test_outputs_come_back_from_a_worker_in_pieces(ckflow, points, program, tmp_path, monkeypatch):
    monkeypatch.setattr("ckflow.execute.dask.remote.PIECE_BYTES", 2000)
    program("choices: {n: 1}\noutputs: [t, empty]\nrun: {command: 'seq {n} > t; touch empty'}")
    lab = Lab(tmp_path)
    try:
        lab.offer(Target("board", workdir=str(tmp_path / "board")))
        measured = points("p -s n=1000,3 --interleave --scheduler", lab.address)
    finally:
        lab.stop()
    for point, n in zip(measured, (1000, 3), strict=True):
        ckflow(f"show outputs {point['uid']} -o", tmp_path / str(n))
        assert (tmp_path / str(n) / "t").read_text().split() == [str(line + 1) for line in range(n)]
        assert (tmp_path / str(n) / "empty").read_text() == ""


def test_a_profile_comes_back_from_a_worker(ckflow, points, program, tmp_path):
    program("run: {command: 'seq 2000000 | cksum'}")
    lab = Lab(tmp_path)
    try:
        lab.offer(Target("board", workdir=str(tmp_path / "board")))
        (point,) = points("p --profile --max-time 0.1 --scheduler", lab.address)
    finally:
        lab.stop()
    assert "seq" in ckflow(f"show profile {point['uid']}").out
