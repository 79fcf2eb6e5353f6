"""The runs, values and profiles that ckflow.load gives."""

import json

import pytest

import ckflow as api
from ckflow.analysis.stats.summary import summarise
from ckflow.schema.program import Metric
from ckflow.store.storable import storable
from tests.helpers.made import made_point, store

#: Run r reports r, 10 r and n.
LISTS = (
    'r=$(echo >> runs{n}; wc -l < runs{n}); echo "{\\"v\\": [$r, $((10 * r)), {n}]}" > $CKFLOW_RESULT; test {n} != 9'
)


def test_values_are_those_that_each_run_reported(ckflow):
    api.run(command=LISTS, choices={"n": [5, 9]}, repetitions=2, warmup=0, experiment="e")
    values = api.load("e", what="values")
    own = values[values.metric == "v"]
    assert own[["run", "position", "value"]].to_numpy().tolist() == [
        [1, 1, 1], [1, 2, 10], [1, 3, 5], [2, 1, 2], [2, 2, 20], [2, 3, 5],
    ]  # fmt: skip
    assert set(own.stored) == {"all"} and set(own.n) == {5} and "v" not in values
    assert list(values[values.n == 9].status) == ["crashed"]
    runs = api.load("e", what="runs")
    assert runs.equals(api.load("e", samples=True)) and list(runs.started.notna()) == [True, True, False]
    assert "elapsed_s" not in ckflow("show point", runs.uid[0]).out
    with pytest.raises(api.CkflowError, match="Leave out samples"):
        api.load("e", samples=True, what="values")


def test_values_that_a_point_lacks_are_not_passed_off_as_all(workspace, monkeypatch, caplog):
    whole = made_point(1, characteristics={"ms": summarise(Metric("ms"), [range(20_000)] * 2)})
    monkeypatch.setattr("ckflow.store.points.MAX_POINT_BYTES", 100_000)
    store(workspace, "e", [storable(whole)])
    values = api.load("e", what="values")
    assert 0 < len(values) < 40_000 and set(values.stored) == {"thinned"} and values.position.isna().all()
    assert "1 point may lack some values" in caplog.text


def test_a_figure_that_another_tool_worked_out_is_a_summary(ckflow, tmp_path):
    files = {
        "pytest": {"machine_info": {}, "benchmarks": [{"fullname": "a", "stats": {"median": 2}}]},
        "hyperfine": {"results": [{"command": "a", "times": [1, 2, 3], "mean": 2, "user": 1, "system": 1}]},
    }
    for name, content in files.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
        ckflow(f"import {name}.json -e {name}")
    values = api.load(list(files), what="values")
    assert dict(zip(values.metric, values.stored, strict=True)) == {
        "time_s": "summary", "wall_s": "all", "mean_cpu_s": "summary",
    }  # fmt: skip
    assert api.load("hyperfine", what="runs").started.isna().all()


def test_a_profile_has_a_row_for_each_layer_and_gives_way_to_a_choice(workspace):
    profile = [{"layer": "conv", "ms": 3, "kernel": "k"}, {"layer": "pool", "ms": 1}]
    store(workspace, "e", [made_point(5, {"layer": 1}, details={"profile": profile}), made_point(5, {"layer": 2})])
    frame = api.load("e", what="profile")
    assert list(frame.layer) == [1, 1, 2] and frame.kernel[0] == "k" and frame.ms.isna()[2]
    assert frame[["layer_ckflow", "ms", "share"]][:2].to_numpy().tolist() == [["conv", 3, 0.75], ["pool", 1, 0.25]]
