"""Profiles of functions from `ckflow run --profile`, beside perf and over ssh."""

import pytest

from ckflow.schema.profile import rounds_of
from tests.helpers.sampling import (
    FIXTURES,
    SHARES,
    assert_known_shares,
    compile_c,
    own_shares,
    perf_shares,
    profile_shares,
)
from tests.support import tool


def test_shares_are_within_three_points_of_perf_report(ckflow, program, tmp_path):
    theirs = perf_shares(tool("perf"), tmp_path, compile_c(tmp_path / "shares", FIXTURES / "shares.c"), "400")
    _, profile = profile_shares(ckflow, program, 100)
    ours = own_shares(rounds_of(profile))
    assert all(theirs[name] > 0.1 for name in SHARES)
    for name in {*ours, *theirs}:
        assert ours[name] == pytest.approx(theirs[name], abs=0.03), name


def test_a_board_without_perf_gives_a_profile_and_keeps_no_samples(sshd, ckflow, program):
    _, profile = profile_shares(ckflow, program, 100, "-t board")
    rounds = rounds_of(profile)
    assert_known_shares(rounds)
    assert sum(sum(times.values()) for times in rounds) / len(rounds) == pytest.approx(100, rel=0.1)
    assert not [path for name in ("samples-*", "vdso") for path in sshd.folder.rglob(name)]
