"""`compare --profile`, on profiles with known times."""

import csv
import io

import numpy as np
import pytest

import ckflow as api
from ckflow.analysis.compare.comparison import Selection, compare
from ckflow.analysis.compare.explanation import explain
from ckflow.analysis.rows import Rows
from ckflow.schema.profile import Frame, make_profile
from ckflow.store.experiments import Store
from tests.helpers.made import STEADY, made_point, store, timing
from tests.helpers.made_profiles import drawn_profile, store_profiled
from tests.integration.results.test_comment import NAMES, first_cells

USUAL = {"main;parse": 40, "main;sort": 30, "main;print": 20, "main;load": 10}
IN_TURN = {"profile": True, "interleave": True, "turn": "t"}


@pytest.fixture
def side(workspace):
    """Stores a point whose timed runs took what its profile adds up to, unless told otherwise."""
    random = np.random.default_rng(1)

    def make(name, times, *, speed=1, waits=0, cpu=None, profile=None, method=IN_TURN, **fields):
        cpu = cpu or sum(times.values())
        figures = {
            key: timing([ms * share for share in STEADY]) for key, ms in (("wall_s", cpu + waits), ("cpu_s", cpu))
        }
        profile = profile or drawn_profile(times, random, speed=speed, sample_ms=0.02, jitter=0.01, is_cpu_time=True)
        return store_profiled(workspace, name, [profile], characteristics=figures, method=method, **fields)

    return make


def words(text):
    return " ".join(text.split())


def test_every_format_names_the_function_and_its_share_of_the_change(ckflow, side):
    old, new = side("a", USUAL), side("b", USUAL | {"main;sort": 50}, cpu=140)
    (found,) = ckflow("compare a b --profile --format json").json["profiles"]
    (row,) = found["frames"]
    assert (row["name"], row["verdict"], row["called_from"]) == ("sort", "gained", ["main"])
    assert row["low_ms"] < 20 < row["high_ms"] and row["change_ms"] == pytest.approx(20, abs=1)
    assert found["explained_share"] == pytest.approx(row["change_ms"] / 40) and found["share_of"] == "cpu_s"
    assert api.compare("a", "b", profile=True).attrs["profiles"] == [found]
    (line,) = csv.DictReader(io.StringIO(ckflow("compare a b --profile --format csv").out))
    assert (line["name"], float(line["change_ms"])) == ("sort", row["change_ms"])
    for sides in ("a b", f"{old.uid} {new.uid}"):
        text = ckflow(f"compare {sides} --profile").out
        assert text.startswith("Verdict: worse") and text.splitlines()[-1].startswith("sort ")
        assert f"about {found['explained_share']:.0%} of the change of +40.00 ms in cpu_s" in words(text)
    assert "sort" not in ckflow("compare a b").out and "profiles" not in ckflow("compare a b --format json").json


@pytest.mark.parametrize(
    ("times", "others", "said"),
    [
        (USUAL, {}, "No function changed beyond the noise."),
        (USUAL, {"cpu": 110}, "No function changed beyond the noise, though cpu_s changed by +10.00 ms."),
        (USUAL, {"speed": 1.2}, "No function surely changed."),
        (USUAL, {"speed": 1.2}, "the code or the machine's speed. Nor do the timed runs."),
        (USUAL, {"waits": 50}, "wall_s changed by +50.00 ms, but the CPU time by 0 s. The rest is in waiting"),
        (USUAL | {"main;sort": 40}, {"waits": 50}, "wall_s changed by +60.00 ms, but the CPU time by +10.00 ms."),
        (USUAL | {"main;sort": 40, "main;parse": 30}, {}, "No function surely changed."),
        (USUAL | {"main;sort": 40, "main;parse": 30}, {}, "maybe-moved is cancelled by others"),
        (USUAL | {"main;sort": 50, "main;parse": 30}, {"cpu": 100}, "together, though cpu_s did not change beyond"),
        (USUAL | {"main;load": 5}, {"cpu": 110}, "explains none of the change of +10.00 ms in cpu_s"),
    ],
)
def test_what_the_profiles_do_not_explain_is_said(ckflow, side, times, others, said):
    side("a", USUAL)
    side("b", times, **others)
    assert said in words(ckflow("compare a b --profile").out)


@pytest.mark.parametrize(("method", "verdict"), [(IN_TURN, "gained"), ({"profile": True}, "unsure")])
def test_a_programs_only_function_is_blamed_only_if_the_sides_took_turns(ckflow, side, method, verdict):
    side("a", {"main": 100}, method=method)
    side("b", {"main": 150}, method=method)
    (found,) = ckflow("compare a b --profile --format json").json["profiles"]
    assert [row["verdict"] for row in found["frames"]] == [verdict]


def test_a_lacking_profile_is_explained_and_leaves_the_gate_alone(ckflow, workspace, side):
    point = side("a", USUAL)
    figures = {"characteristics": point.characteristics}
    store(workspace, "plain", [made_point(1, **figures)])
    store(workspace, "refused", [made_point(1, warnings=["no profile: it is not allowed. Allow it."], **figures)])
    side("kernels", USUAL, profile=drawn_profile(USUAL, np.random.default_rng(1), kind="kernels"))
    side("lost", USUAL)
    Store(workspace).open("lost").contents.clear()
    for sides, said in {
        "plain plain": "A and B have no profile. Measure with --profile.",
        "a refused": "B has no profile. It is not allowed. Allow it.",
        "a kernels": "A has a profile of functions, and B of kernels.",
        "a a --kind python": "A and B have no profile of python. The kinds are: functions.",
        "a lost": "is missing, or does not match its hash.",
    }.items():
        assert said in words(ckflow(f"compare {sides} --profile --fail-if-worse 5").out)
    as_csv = ckflow("compare a plain --profile --format csv")
    assert as_csv.out.startswith("name,") and len(as_csv.out.splitlines()) == 1 and "B has no profile" in as_csv.err


def test_a_comment_ends_with_the_functions_and_their_names_stay_text(ckflow, side):
    names = [name.replace(";", "") for name in NAMES[:4]] + ["@team #12 " + "x" * 100_000]
    for number in range(6):
        side("a", USUAL | dict.fromkeys(names, 5), choices={"benchmark": f"@r{number}"})
        slower = {name: 30 + 2 * number - 3 * place if number > 1 else 5 for place, name in enumerate(names)}
        side("b", USUAL | slower, choices={"benchmark": f"@r{number}"})
    text = ckflow("compare a b --format markdown --fail-if-worse 5", code=1).out
    assert first_cells(text.rpartition("</details>\n")[2]) == [[*names[:4], f"{names[4][:200]}…"]] * 3
    assert text.index("`benchmark=@r5`") < text.index("`benchmark=@r3`") and text.endswith("|\n")
    assert "1 more pair" in text and "2 other pairs, no function surely changed" in text and len(text) < 10_000


def test_a_librarys_function_is_traced_to_the_programs_own(ckflow, side):
    main, old, new = (Frame(name, "bench") for name in ("main", "load", "parse"))
    malloc, inner = (Frame(name, "libc.so.6") for name in ("malloc", "_int_malloc"))
    for name, ms in (("a", 5), ("b", 25)):
        times = {(main,): 40, (main, old): 30, (main, old, malloc, inner): 50, (main, new, malloc, inner): ms}
        side(name, times, profile=make_profile("functions", [times] * 5, is_cpu_time=True))
    (found,) = ckflow("compare a b --profile --format json").json["profiles"]
    assert [(row["name"], row["called_from"]) for row in found["frames"]] == [("_int_malloc", ["malloc", "parse"])]


def test_inlining_does_not_shift_a_change_to_another_caller(ckflow, side):
    side("a", USUAL | {"main;big;g": 5, "main;big;g;f": 50, "main;small;g": 1})
    side("b", USUAL | {"main;big;g": 55, "main;small;g": 31})
    (found,) = ckflow("compare a b --profile --format json").json["profiles"]
    (row,) = found["frames"]
    assert (row["name"], row["counted_with"], row["called_from"]) == ("[together] g + f", ["g", "f"], ["small"])


def test_many_pairs_share_the_chance_of_a_false_finding(monkeypatch):
    """With a chance of its own for each of 30 pairs, a third of these comparisons would find something."""
    random, alarms = np.random.default_rng(1), 0

    def noise(*_):
        return drawn_profile({"a": 50, "b": 50}, random, jitter=0.2, sample_ms=0)

    monkeypatch.setattr("ckflow.analysis.compare.explanation.profile_of", noise)
    points = [made_point(1, {"n": n}, source={"profiles": {"functions": "0" * 64}}) for n in range(30)]
    selection = Selection("", Rows(points), contents="unread")
    comparison = compare(selection, selection)
    for _ in range(20):
        alarms += any(one.changes.findings for one in explain(comparison).others)
    assert alarms <= 2
