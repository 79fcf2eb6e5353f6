"""Which metrics a plan's timeline holds, and that `check` must agree."""

import numpy as np
import pytest

from ckflow.opencl.outcome import Outcome
from ckflow.opencl.sustained import Timed, check_followed, followed_metrics
from ckflow.schema.program import Metric
from ckflow.util.errors import InputError, WrongResult

METRICS = {"gflops": Metric("GFLOP/s", "higher"), "time_s": Metric("s", "lower")}
NAMED = Timed("whole", "time_s", {"gflops": 3})


def test_figures_have_their_metrics_units_and_order():
    figures = [(metric.name, metric.figure(500)) for metric in followed_metrics([NAMED], METRICS)]
    assert figures == [("gflops", 6), ("time_s", 0.5)]


@pytest.mark.parametrize(
    ("steps", "metrics", "message"),
    [
        ([NAMED, Timed("part", "", {})], METRICS, "has 2: whole, part"),
        ([Timed("whole", "", {})], METRICS, "how gflops follows from the timing whole"),
        ([Timed("whole", "", {})], {"a_ms": Metric("ms"), "b_ms": Metric("ms")}, "how a_ms follows"),
        ([Timed("whole", "", {})], {}, "how any metric follows"),
        ([Timed("whole", "gflops", {})], METRICS, "its unit is GFLOP/s"),
        ([Timed("whole", "", {"gflops": float("nan")})], METRICS, "for gflops it is nan"),
        ([Timed("whole", "", {"gflops": 1, "a b": 1})], METRICS, "cannot hold 'a b'"),
        ([Timed("whole", "time_s", {"gflops": 1, "time_s": 1})], METRICS, "only once"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(steps, metrics, message):
    with pytest.raises(InputError, match=message):
        followed_metrics(steps, metrics)


@pytest.mark.parametrize("seed", range(20))
def test_any_usual_summary_agrees_and_another_unit_does_not(seed):
    random = np.random.default_rng(seed)
    times = random.lognormal(2, 0.1, random.integers(1, 500))
    times[random.integers(len(times) + 1) :] *= 2.5  # the board slows down
    followed, outcome = followed_metrics([NAMED], METRICS), Outcome({"whole": times.tolist()})
    for summary in (np.array, np.median, np.mean, np.min, np.max, lambda values: values[len(values) // 10 :]):
        ms = np.atleast_1d(summary(times))
        check_followed(followed, outcome, {"time_s": list(ms / 1000), "gflops": list(3000 / ms)})
        with pytest.raises(WrongResult, match="check gives time_s"):
            check_followed(followed, outcome, {"time_s": list(ms)})
    with pytest.raises(WrongResult, match="check gives gflops"):
        check_followed(followed, outcome, {"gflops": list(3300 / times)})
