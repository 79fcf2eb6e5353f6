"""A candidate that passes its trial and fails in the final rounds is not listed as sound."""

from ckflow.tuning.search import with_later_failures
from tests.helpers.made import made_point


def test_a_failure_in_the_final_rounds_stands_for_its_trial():
    trials = [made_point(1, {"n": n}) for n in range(4)]
    later = [made_point(1, {"n": n}, status=status) for n, status in enumerate(["ok", "wrong_result", "target_lost"])]
    assert with_later_failures(trials, later) == [trials[0], later[1], trials[2], trials[3]]
