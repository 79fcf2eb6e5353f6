"""Reading what a board prints of its lock file."""

import pytest

from ckflow.board.lock_file import read_look
from ckflow.board.occupancy import Claim, Occupancy


@pytest.mark.parametrize(
    ("lines", "look"),
    [
        (["locked 0", "name dead\t", "text 0 1 1 0\tdead\tx"], (Occupancy(Claim()), True)),
        (["mount 1 1 0:5", "kernel POSIX  ADVISORY  WRITE 7 00:06:9 0 ", "name "], (Occupancy(), True)),
        (["mount 1 1 0:16", "kernel POSIX  ADVISORY  WRITE 7 00:10:9 0 ", "name a"], (Occupancy(Claim("a")), True)),
        (["mount 1 1 0:5", "namespace pid:[4026532000]", "name hidden\t"], (Occupancy(), False)),
        (["locked 0", "locked 1028", "text 0 1 4000 70000\ta\tb"], (Occupancy(Claim("a", "b", 6, 60)), True)),
        (["locked 0", "locked 1028", "text 0 1 99000 0\ta\tb"], (Occupancy(Claim("a", "b")), True)),
    ],
    ids=["stale name", "other device", "hex device", "container", "hold", "other clock"],
)
def test_a_look_shows_only_what_is_locked(lines, look):
    read = read_look(["uptime 10.00 3.00", *lines])
    assert (read.occupancy, read.is_sure) == look
