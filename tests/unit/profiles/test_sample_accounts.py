"""How the samples of the `functions` profiler are read, and held against the runs' CPU time."""

import pytest

from ckflow.profiling.accounts import Account, warnings_of
from ckflow.profiling.sample_file import Totals, read_runs
from ckflow.util.errors import CkflowError


def account_of(sampled_ms, processes=1, is_throttled=False, sees_kernel=True, threads=0):
    """Of a run with 80 ms of its own and 20 ms in the kernel."""
    account = Account()
    totals = Totals(500_000, 80_000, 20_000, 0, is_throttled, sees_kernel, has_stacks=True, threads=threads)
    account.add(totals, sampled_ms, processes)
    return account


@pytest.mark.parametrize(
    ("account", "slowing", "said"),
    [
        (account_of(91), 1, ""),
        (account_of(109), 1, ""),
        (account_of(111), 1, "wait for all"),
        (account_of(80, processes=20), 1, "give each process"),
        (account_of(80, threads=100), 1, "give each thread"),
        (account_of(80, threads=2), 1.25, "timer was late"),
        (account_of(80), 1.25, "timer was late"),
        (account_of(50, is_throttled=True), 2, "max_sample_rate"),
        (account_of(80, sees_kernel=False), 1, "its 20% of whole runs is an estimate"),
        (account_of(40, sees_kernel=False), 2, "as little as 60%"),
        (account_of(0), 1, "as little as 0%"),
    ],
)
def test_the_samples_must_add_up_to_the_cpu_time(account, slowing, said):
    warnings = warnings_of([account], is_android=False)
    assert account.slowing == pytest.approx(slowing)
    assert bool(warnings) == bool(said) and said in "".join(warnings[:1])


def test_one_incomplete_round_among_many_is_still_told():
    (warning,) = warnings_of([*[account_of(100)] * 9, account_of(85)], is_android=False)
    assert "in 1 of 10 rounds" in warning


@pytest.mark.parametrize("size", [3, 8, 20])
def test_a_file_that_is_cut_short_is_refused(size):
    with pytest.raises(CkflowError, match="cut short"):
        list(read_runs((b"\6\0\0\0\x38\0\0\0" + bytes(56))[:size]))
