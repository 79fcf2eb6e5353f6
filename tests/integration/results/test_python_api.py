import logging
import sys

import numpy as np
import pytest

import ckflow as api

ECHO = 'echo "{\\"v\\": $(({n} + $(echo >> runs{n}; wc -l < runs{n}) % 2))}" > $CKFLOW_RESULT'


def test_load_compare_and_tune_agree_with_the_commands(ckflow):
    api.run(command=ECHO, choices={"n": [10, 20]}, repetitions=np.int64(3), warmup=0, experiment="a", targets=None)
    api.run(command="false", repetitions=1, experiment="b")
    assert list(api.load(["a", "b"]).experiment) == ["a", "a", "b"] and len(api.load(name="a")) == 2
    runs = api.load(["a", "b"], samples=True)
    assert list(runs.v[:6]) == [11, 10, 11, 21, 20, 21] and list(runs.run[:3]) == [1, 2, 3]
    assert runs.status[6] == "crashed" and "v_low" not in runs
    pairs = api.compare("n=10", "n=20", experiment="a", minimize="v")
    assert list(pairs.ratio) == [ckflow("compare n=10 n=20 -e a --minimize v --format json").json["pairs"][0]["ratio"]]
    with pytest.raises(api.CkflowError, match="worse"):
        api.compare("a:n=10", "a:n=20", minimize="v", fail_if_worse=5)
    tuned = api.tune(command=ECHO, choices={"n": [30, 10, 20]}, minimize="v", strategy="grid")
    assert tuned.best == {"n": 10} and len(tuned.points) == 3 and list(tuned.winners.n) == [10]


@pytest.mark.parametrize(
    "call",
    [
        lambda: api.run(3),
        lambda: api.run("sum", ["opt"]),
        lambda: api.run("sum", targets=[1]),
        lambda: api.run("sum", repetitions="many"),
        lambda: api.run("sum", counters=3),
        lambda: api.run(command="echo {n}", choices={"n": None}),
        lambda: api.run(command="echo {n}", choices={"n": [1, None]}),
        lambda: api.load(3),
        lambda: api.load(sample=True),
        lambda: api.load(what="timeline"),
        lambda: api.compare("a"),
        lambda: api.tune("sum", budget="soon"),
        lambda: api.tune("sum", strategy="best"),
    ],
)
def test_bad_arguments_raise_ckflows_own_error(workspace, call):
    with pytest.raises(api.CkflowError):
        call()


def test_progress_shows_in_a_notebook(workspace, monkeypatch, capfd):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    for logger in (logging.getLogger(), logging.getLogger("ckflow")):
        monkeypatch.setattr(logger, "handlers", [])
    api.run(command="true {n}", choices={"n": [1, 2]}, repetitions=1)
    assert "n=2: wall_s" in capfd.readouterr().err
