"""`show targets --status`, with targets that give scripted answers."""

import threading
from datetime import datetime, timezone

import pytest

from ckflow.board.occupancy import Claim, Occupancy
from ckflow.measure import status
from ckflow.schema.target import Target, save_target
from ckflow.util.errors import LinkError

ANSWERS = {
    "local": Occupancy(),
    "held": Occupancy(Claim("=ann", "work by hand", 300, 3300), (Claim("bob", "experiment b", 5), Claim("cy"))),
    "old": Occupancy(Claim()),
    "passing": Occupancy(None, (Claim("bob"),)),
    "off": LinkError("cannot reach off: refused.", "Check that it is on."),
}


@pytest.fixture
def lab(workspace, monkeypatch):
    for name in ANSWERS.keys() - {"local"}:
        save_target(workspace, Target(name, lock=name, tags=("odd",) if name[0] == "o" else ()))

    def answer(_workspace, target):
        if isinstance(ANSWERS[target.name], Exception):
            raise ANSWERS[target.name]
        return ANSWERS[target.name]

    monkeypatch.setattr(status, "read_occupancy", answer)


def test_programs_get_the_same_keys_for_each_state(lab, ckflow):
    before = datetime.now(timezone.utc).replace(microsecond=0)
    rows = {row["name"]: row for row in ckflow("show targets --status --format json").json}
    assert {name: (row["status"], row["holder"], row["waiting"], row["reason"]) for name, row in rows.items()} == {
        "local": ("free", None, 0, None),
        "held": ("held", "=ann", 2, None),
        "old": ("held", "another run", 0, None),
        "passing": ("held", None, 1, None),
        "off": ("unreachable", None, None, "cannot reach off: refused."),
    }
    since, until = (datetime.fromisoformat(rows["held"][key]) for key in ("since", "until"))
    assert (until - since).total_seconds() == 3600 and rows["old"]["since"] is None
    assert before.timestamp() <= since.timestamp() + 300 <= datetime.now(timezone.utc).timestamp()
    lines = ckflow("show targets held --status --format csv").out.splitlines()
    assert lines[0] == "name,status,holder,purpose,since,until,waiting,reason" and lines[1].startswith("held,held,'=")


def test_people_get_the_holder_the_queue_and_the_reason(lab, ckflow, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    text = " ".join(ckflow("show targets --status").out.split())
    assert "held held =ann work by hand 5 min 0 s ago in 55 min 2" in text
    assert "Waiting for held, in order: bob (experiment b" in text
    assert "off: cannot reach off: refused. Check that it is on." in text
    assert ckflow("show targets local --status --format markdown").out.splitlines()[-1] == "| local | free |"
    assert [row["name"] for row in ckflow("show targets odd --format json").json] == ["off", "old"]
    assert "Did you mean 'held'" in ckflow("show targets helt --status", code=2).err


def test_all_are_asked_at_once_and_one_that_hangs_is_not_waited_for(workspace, monkeypatch):
    targets, together, ended = [Target(f"b{n}") for n in range(40)], threading.Barrier(40), threading.Event()
    monkeypatch.setattr(status, "read_occupancy", lambda *_: (together.wait(), Occupancy())[1])
    assert {one.state for one in status.read_statuses(workspace, targets)} == {"free"}
    monkeypatch.setattr(status, "read_occupancy", lambda *_: (ended.wait(), Occupancy())[1])
    monkeypatch.setattr(status, "ANSWER_WITHIN_S", 0.01)
    (hung,) = status.read_statuses(workspace, targets[:1])
    ended.set()
    assert (hung.state, hung.error.message) == ("unreachable", "no answer within 0.01 s")
