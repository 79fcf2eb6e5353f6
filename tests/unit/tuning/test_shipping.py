"""Which winners are written, with which gain, and what a file keeps."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from ckflow.analysis.ranking import Objective
from ckflow.share.winners import header
from ckflow.share.winners.collect import Shipment
from ckflow.share.winners.files import write_winners
from ckflow.store.contents import ContentStore
from ckflow.tuning.results import decide, winner_with_decision
from ckflow.util.errors import InputError
from tests.helpers.made import made_point, store

FASTEST = [Objective("ms", 1)]


def point(ms, size=1, tile=1, board="a", purpose="contest", **fields):
    method = {"purpose": purpose, "objectives": {"ms": 1}}
    return made_point(
        ms, {"size": size, "tile": tile}, target=board, method=method, source={"problem": ["size"]}, **fields
    )


def contest(default_ms=10, other_ms=5, size=1, **fields):
    """The result of a contest, and its points as they are stored."""
    points = [point(default_ms, size, 1, **fields), point(other_ms, size, 2, **fields)]
    result = decide(points, FASTEST, has_default=True)
    result.fixed = {"size": size}
    return result, [winner_with_decision(result) if one is result.winner else one for one in points]


def written(name):
    text = Path(name).read_text()
    winners = json.loads(header.stored_json(text) if name.endswith(".h") else text)["winners"]
    return {(one["device"], one["problem"]): one for one in winners}


def test_the_gain_is_the_winners_own():
    gain = contest(10, 5)[0].winners_gain
    assert gain.value == pytest.approx(2) and 1.9 < gain.low < 2 < gain.high < 2.1
    stays, _ = contest(10, 9.95)
    assert stays.gain.value > 1 and vars(stays.winners_gain) == {"value": 1, "low": 1, "high": 1}
    assert decide([point(10), point(5)], FASTEST, has_default=False).winners_gain is None
    failed = point(10, status="crashed", characteristics={})
    assert decide([failed, point(5)], FASTEST, has_default=True).winners_gain is None


@pytest.mark.parametrize("name", ["tuned.h", "tuned.json"])
def test_a_file_keeps_other_devices_and_problems(ckflow, workspace, name):
    store(workspace, "first", contest()[1] + contest(size=2)[1])
    store(workspace, "second", contest(board="b")[1] + contest(10, 9.95)[1])
    ckflow(f"export first --winners -o {name}")
    assert "replaced the earlier winner of p (size=1) on a" in ckflow(f"export second --winners -o {name}").err
    found = {key: (one["parameters"]["tile"], one["gain"]["value"]) for key, one in written(name).items()}
    assert found == {("a", "size=1"): (1, 1), ("a", "size=2"): (2, 2), ("b", "size=1"): (2, 2)}
    before = Path(name).read_bytes()
    assert "two winners" in ckflow(f"export first second --winners -o {name}", code=2).err
    ckflow(f"export first second --winners -o {name} --where", "target == 'b'")
    assert Path(name).read_bytes() == before


def test_a_file_that_would_lose_something_is_left_alone(ckflow, workspace):
    store(workspace, "first", contest()[1])
    ckflow("export first -o tuned.h")
    ckflow("export first -o points.json")
    good = Path("tuned.h").read_text()
    changed = {"own.h": "int x;\n", "a.h": f"int x;\n{good}", "b.h": f"{good}int x;\n", "cut.h": good[:-50]}
    ckflow("export first -o tuned.json --winners")
    file = json.loads(Path("tuned.json").read_text())
    changed["twice.json"] = json.dumps(file | {"winners": 2 * file["winners"]})
    changed["own.json"] = json.dumps(file | {"winners": [file["winners"][0] | {"mine": 1}]})
    for name, text in {**changed, "points.json": Path("points.json").read_text(), "bad.json": "{"}.items():
        Path(name).write_text(text)
        assert "left as it is" in ckflow(f"export first --winners -o {name}", code=2).err
        assert Path(name).read_text() == text
    Path("tuned.h").write_text(good, newline="\r\n")  # as git may check it out
    ckflow("export first -o tuned.h")


def test_what_is_not_confirmed_is_named_and_left_out(ckflow, workspace):
    undecided = [point(10, 2, 1), point(5, 2, 2)]
    since_failed = [*contest(size=3)[1], point(1, 3, 2, purpose="search", status="wrong_result", message="off by 7")]
    store(workspace, "some", [*contest()[1], *undecided, *since_failed, point(1, 4, purpose="search")])
    said = ckflow("export some -o tuned.h", code=1).err
    assert list(written("tuned.h")) == [("a", "size=1")]
    assert "(size=2) on a has trials" in said and "(size=4) on a has trials" in said and "off by 7" in said
    assert "no confirmed winner" in ckflow("export some -o none.h --where size==2", code=1).err
    assert not Path("none.h").exists()


def test_doubts_are_said_and_kept(ckflow, workspace):
    result, points = contest()
    result.notes.append("unchecked: no answer was given.")
    store(workspace, "unchecked", [points[0], winner_with_decision(result)])
    assert "no answer was given" in ckflow("export -o tuned.h").err
    assert written("tuned.h")["a", "size=1"]["notes"] == result.notes


def test_other_arguments_of_one_size_do_not_replace_a_winner_unasked(workspace, tmp_path):
    shipment, path = Shipment(), tmp_path / "tuned.json"
    shipment.add(contest()[0], ContentStore(tmp_path))
    write_winners(shipment.with_fields(inputs="float32[8], 3"), path)
    other = Shipment([replace(shipment.winners[0], inputs="float32[8], 5", point="other")])
    with pytest.raises(InputError, match="other arguments"):
        write_winners(other, path)
    write_winners(other, path, is_named=True)
    assert [one["inputs"] for one in written(str(path)).values()] == ["float32[8], 5"]
