"""Whatever a program or hook gives, its point can be read back, and a damaged point can be mended."""

import json
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckflow.analysis.stats.summary import summarise
from ckflow.schema.point_parts import CommitFacts, Source
from ckflow.schema.program import Metric
from ckflow.store import points as point_files
from ckflow.store.experiments import Store
from ckflow.store.points import decode_point, encode_point
from ckflow.store.storable import as_stored, storable
from tests.helpers.made import made_point, store, timing

ODD = [np.float32(1.5), np.int64(3), np.eye(2), np.bool_(1), np.longdouble(1), Path("a"), b"\xff", {1}, 1j, "\udcff",
       10**400, print]  # fmt: skip
KEYS = st.sampled_from(
    ["profile", "tuned", "id", "layer", "ms", "cpu", "asked", "main", 1, "1", None, (1, 2), "\udcff"]
)
VALUES = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3) | st.integers(0, len(ODD) - 1).map(ODD.__getitem__),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


def read_back(point, details=None):
    point = storable(point, details)
    content = encode_point(point)
    assert len(content) <= point_files.MAX_POINT_BYTES
    assert decode_point(content, "point") == point == storable(point)
    return point


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(point_files, "MAX_POINT_BYTES", 1 << 20)


@given(st.dictionaries(KEYS, VALUES))
def test_any_details_can_be_read_back_and_cost_no_figure(values):
    point = made_point(2)
    stored = read_back(point, values)
    assert stored.characteristics == point.characteristics
    assert len(stored.details.as_json()) == len(values)


#: Keys at their defaults, keys from a later release, and both within a key that ckflow reads.
STORED_SOURCES = st.fixed_dictionaries({}, optional={
    "hash": st.sampled_from(["", "ab"]), "dirty": st.sampled_from([None, False, True]), "flags": st.just([]),
    "problem": st.lists(st.just("n"), max_size=1), "*": st.integers(), "other": st.none(), "later": st.text(),
    "revision": st.fixed_dictionaries({}, optional={"time": st.integers(0, 1), "later": st.booleans()}),
    "outputs": st.just({"globs": []}), "reads": st.sampled_from([{}, {"build": ""}, {"later": [1]}]),
})  # fmt: skip


@given(STORED_SOURCES)
def test_a_typed_part_gives_back_what_was_stored_but_for_the_field_that_is_changed(stored):
    source = Source.from_json(stored)
    assert source.as_json() == stored
    source.hash, source.revision = "new", CommitFacts(time=5)
    assert source.as_json() == {**stored, "hash": "new", "revision": {"time": 5}}


def test_a_point_names_the_release_that_measured_it(points, ckflow):
    (point,) = points("--command true")
    assert ckflow("--version").out.split() == ["ckflow", point["source"]["ckflow"]] == ["ckflow", version("ckflow")]


@given(st.sampled_from(["choices", "features", "deps"]), st.dictionaries(KEYS, VALUES))
def test_any_values_can_be_read_back_and_cost_no_figure(part, values):
    point = msgspec.structs.replace(made_point(2), **{part: values})
    stored = read_back(point)
    assert stored.characteristics == point.characteristics
    assert len(getattr(stored, part)) == len(values)


def test_details_have_one_form_that_can_be_hashed():
    assert as_stored({1: {"b", "a"}, "x": np.float32(2)}) == {"1": ["a", "b"], "x": 2.0}


def test_a_sound_point_is_unchanged():
    point = made_point(2, {"n": 1}, details={"profile": [{"layer": "a", "ms": 1.5}], "x": [None, True]})
    assert encode_point(storable(point)) == encode_point(point)


def test_odd_details_and_names_keep_their_values():
    loop = []
    loop.append(loop)
    details = {"profile": "fast", "sizes": np.arange(2), 3: np.float32("nan"), "loop": loop}
    figures = {"\ud800": timing([1]), 1: timing([2]), "1": timing([3])}
    stored = read_back(made_point(1, characteristics=figures), details)
    assert stored.details.as_json() == {"own_profile": "fast", "sizes": [0, 1], "3": "nan", "loop": [None]}
    assert {name: one.median for name, one in stored.characteristics.items()} == {"\\ud800": 1, "1": 2, "1_": 3}
    assert "own_profile" in " ".join(stored.warnings)


def test_a_large_point_keeps_its_samples_and_thins_its_launches(small_limit):
    runs = np.random.default_rng(0).random((20, 10_000))
    figures = {"t": summarise(Metric(), runs.tolist()), "few": summarise(Metric(), [[1.0, 2.0, 3.0]])}
    stored = read_back(made_point(1, characteristics=figures, details={"kept": 1}))
    assert stored.characteristics["t"].samples == np.median(runs, axis=1).tolist()
    assert stored.characteristics["t"].launches == runs[:, ::4].tolist()
    assert stored.characteristics["few"] == figures["few"] and stored.details.as_json() == {"kept": 1}
    assert len(stored.warnings) == 1 and "too large" in stored.warnings[0]


def test_large_details_and_messages_go_before_any_figure(small_limit):
    point = made_point(1, details={"dump": "x" * (2 << 20), "kept": 1}, message="y" * (2 << 20))
    stored = read_back(point)
    assert stored.details.as_json() == {"kept": 1} and stored.characteristics == point.characteristics


def test_of_too_many_metrics_the_first_are_kept(small_limit):
    figures = dict.fromkeys((f"m{number}" for number in range(20_000)), timing([1, 2]))
    stored = read_back(made_point(1, characteristics=figures, method={"main": list(figures)[:5000]}))
    assert stored.characteristics["m0"] == figures["m0"] and "left out" in stored.warnings[-1]


def test_a_hooks_odd_details_are_stored(ckflow, points, program):
    hooks = "import numpy\ndef prepare(trial):\n    trial.details.update(tuned=1, mean=numpy.float32(2))"
    program("hooks: hooks.py\nrun: {command: ['true']}", hooks_py=hooks)
    (point,) = points("p -e e")
    assert point["details"] == {"own_tuned": 1, "mean": 2}
    assert ckflow("show experiment points e --format json").json == [point]


def test_an_import_that_is_too_large_is_thinned(ckflow, workspace, small_limit):
    large = made_point(1, characteristics={"t": summarise(Metric(), [[0.123456789] * 100_000] * 2)})
    Path("large.json").write_bytes(encode_point(large))
    ckflow("import large.json")
    (stored,) = Store(workspace).open("large").points()
    assert stored.characteristics["t"].samples == large.characteristics["t"].samples


@pytest.mark.parametrize("superseded", [False, True])
def test_a_backup_mends_damaged_points_and_keeps_their_files(ckflow, workspace, superseded):
    point, _ = store(workspace, "e", [made_point(1), made_point(2)])
    ckflow("export e -o backup.tar.gz")
    experiment = Store(workspace).open("e")
    if superseded:
        experiment.supersede(point.uid)
    (path,) = experiment.folder.rglob(f"{point.uid}.json")
    whole = path.read_bytes()
    damages = [whole[:200], b"", whole.replace(b'"median":1.0', b'"median":9.0')]
    for damaged in damages:
        path.write_bytes(damaged)
        (row,) = ckflow("import backup.tar.gz --format json").json
        assert (row["added"], row["mended"], row["already there"]) == (0, 1, 1)
        assert json.loads(path.read_bytes()) == json.loads(whole)
    assert [file.read_bytes() for file in sorted(experiment.folder.glob("damaged/*"))] == damages
    assert len(experiment.points()) == (1 if superseded else 2)
    assert "mended" not in ckflow("import backup.tar.gz").out
