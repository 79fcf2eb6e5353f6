"""How the samples of the `functions` profiler are read, and held against the runs' CPU time."""

import pytest

from ckflow.profiling.functions import Account
from ckflow.profiling.sample_file import Totals, read_runs
from ckflow.util.errors import CkflowError


@pytest.mark.parametrize(
    ("sampled_ms", "is_throttled", "said"),
    [(91, 0, ""), (109, 0, ""), (89, 0, "89% of"), (111, 0, "wait for all"), (50, 1, "max_sample_rate")],
)
def test_the_samples_must_add_up_to_the_cpu_time(sampled_ms, is_throttled, said):
    account = Account()
    account.add(Totals(500_000, 80_000, 20_000, 0, is_throttled, sees_kernel=True, has_stacks=True), sampled_ms)
    warnings = account.warnings(is_android=False)
    assert len(warnings) == bool(said) and said in "".join(warnings)


@pytest.mark.parametrize("size", [3, 8, 20])
def test_a_file_that_is_cut_short_is_refused(size):
    with pytest.raises(CkflowError, match="cut short"):
        list(read_runs((b"\6\0\0\0\x38\0\0\0" + bytes(56))[:size]))
