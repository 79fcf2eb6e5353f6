"""The benchmark of the kernels: its rule for a fallen ratio, its records, and what a failing case costs."""

import math
import os
import time
from concurrent.futures.process import BrokenProcessPool
from types import SimpleNamespace

import click
import numpy as np
import pytest
from scipy import stats

from benchmarks import kernels
from benchmarks.ratios.cases import USUAL_PARTS, Product, Selection
from benchmarks.ratios.contest import Result
from benchmarks.ratios.peer_process import PeerProcess
from benchmarks.ratios.records import RECORDS, Record, judge, judge_twice, read_records, write_record
from benchmarks.ratios.scoreboard import Scoreboard

STEADY = [0.99, 1.0, 1.01]
SMALL, OTHER = Product("1x2x3", "fp32"), Product("4x5x6", "fp32")


def scaled(factor):
    return [factor * ratio for ratio in STEADY]


def test_the_noise_is_welchs_interval_and_the_wander():
    recorded, measured = [1.1, 1.25, 1.2], [0.9, 1.0, 0.97, 1.04, 0.8]
    low, high = stats.ttest_ind(np.log(measured), np.log(recorded), equal_var=False).confidence_interval(0.95)
    verdict = judge(recorded, measured)
    assert verdict.noise == pytest.approx(1 - math.exp((low - high) / 2 - 0.02))
    assert verdict.loss == pytest.approx(1 - 0.97 / 1.2)


@pytest.mark.parametrize(
    ("measured", "word"),
    [(scaled(2), "held"), (scaled(0.97), "held"), (scaled(0.94), "fell"), ([0.3, 0.7, 1.4], "unsure")],
)
def test_verdicts(measured, word):
    assert judge(STEADY, measured).word == word


def test_only_a_ratio_that_did_not_hold_gets_a_second_look_which_decides():
    assert judge_twice(STEADY, STEADY, lambda: pytest.fail("measured again")).word == "held"
    assert judge_twice(STEADY, scaled(0.5), lambda: STEADY).word == "held"
    assert judge_twice(STEADY, scaled(0.5), lambda: scaled(0.8)).word == "fell"


@pytest.mark.parametrize(("spread", "real_loss"), [(0.01, 0.1), (0.05, 0.3)])
def test_noise_rarely_fails_and_a_real_loss_rarely_passes(spread, real_loss):
    random = np.random.default_rng(0)

    def word(ratio):
        recorded, first, second = (
            level * random.lognormal(0, spread, rounds) for level, rounds in ((1, 3), (ratio, 3), (ratio, 6))
        )
        return judge_twice(recorded, first, lambda: second).word

    assert [word(1) for _ in range(500)].count("fell") <= 2
    assert [word(1 - real_loss) for _ in range(500)].count("held") <= 5


def test_a_record_replaces_only_its_own(tmp_path):
    path, old, new = tmp_path / "records.json", Record("a", "1", STEADY), Record("b", "2", [2.0, 3.0, 4.0])
    for device, case, record in [("gpu", "x", old), ("gpu", "y", old), ("cpu", "x", old), ("gpu", "x", new)]:
        write_record(path, device, case, record)
    assert read_records(path) == {"gpu": {"x": new, "y": old}, "cpu": {"x": old}}


def test_a_check_refuses_an_unknown_device_and_a_damaged_file(tmp_path):
    path = tmp_path / "records.json"
    write_record(path, "gpu", str(SMALL), Record("a", "1", STEADY))
    with pytest.raises(click.UsageError, match=r"no record of these cases on cpu\. Its devices: gpu\."):
        kernels._records_of(path, "cpu", [SMALL], is_checked=True)
    path.write_text(path.read_text().replace("0.99", "0"))
    with pytest.raises(click.UsageError, match="not a file of records"):
        kernels._records_of(path, "gpu", [SMALL], is_checked=False)


def test_the_committed_records_can_be_read():
    assert RECORDS.exists()
    assert all(device.endswith("compute units") for device in read_records(RECORDS))


def test_a_gpus_usual_groups():
    groups = Selection(USUAL_PARTS, gemm_shapes=[]).groups(SimpleNamespace(type="gpu"))
    assert [(title, len(cases)) for title, cases in groups.items()] == [
        ("gemm fp32, 1 to 8 rows", 5),
        ("gemm fp32, 7 shapes not tuned for", 7),
        ("gemm fp32, those and 1x4096x4096", 8),
        ("gemm mixed, 7 shapes not tuned for", 7),
        ("gemm mixed, those and 1x4096x4096", 8),
        ("gemm mixed, one large shape", 1),
        ("mobilenets fp16, batch 1", 3),
    ]


def test_the_ratio_is_of_the_defaults_to_the_fastest_native_peer():
    result = Result({"ckflow": [2, 4, 2], "tuned": [1] * 3, "CLBlast": [1] * 3, "slow": [9] * 3, "fast": [3, 6, 8]})
    assert (result.peer, result.ratios, result.ratio) == ("fast", [1.5, 1.5, 4], 1.5)


def test_a_failed_case_costs_only_its_own_groups_mean(capsys):
    def run(case, rounds):
        if case == SMALL:
            raise AssertionError("wrong output")
        return Result({"ckflow": [1.0] * rounds, "peer": [2.0] * rounds})

    one = Scoreboard(SimpleNamespace(run=run), rounds=3)
    assert one.measure_group("both", [SMALL, OTHER])["ratio"] == "failed"
    assert one.measure_group("other", [OTHER])["ratio"] == pytest.approx(2)
    assert one.failed == ["gemm fp32 1x2x3"]
    assert "wrong output" in capsys.readouterr().out
    assert [verdict.word for verdict in one.check({str(OTHER): Record("peer", "1", scaled(3))})] == ["fell"]


class FaultyPeers:
    def native(self):
        """Has no library to load."""

    def of(self, case):
        return {"crashes": lambda: os._exit(1), "hangs": lambda: time.sleep(600), "works": lambda: 1.5}


@pytest.mark.system
def test_the_peers_go_on_after_a_crash_and_a_hang():
    process = PeerProcess(FaultyPeers(), limit_s=120)
    with pytest.raises(BrokenProcessPool):
        process.contenders(SMALL)["crashes"]()
    hangs = process.contenders(SMALL)["hangs"]
    process._limit_s = 0.1
    with pytest.raises(TimeoutError, match="--limit"):
        hangs()
    process._limit_s = 120
    assert process.contenders(SMALL)["works"]() == 1.5
    process.close()
