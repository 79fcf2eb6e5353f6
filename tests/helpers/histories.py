"""Points over made-up commits."""

import hashlib

from tests.helpers.made import made_point


def commit(number):
    return hashlib.sha1(str(number).encode()).hexdigest()


def point_at(number, ms, benchmark="a", choices=None, dirty=False, chosen=True, **fields):
    revision = {"subject": f"change <b>{number}</b>", "time": number, "number": number, "chosen": chosen}
    source = {"hash": commit(-number), "commit": commit(number), "dirty": dirty, "revision": revision}
    return made_point(ms, {"benchmark": benchmark, **(choices or {})}, source=source, **fields)


def points_over(figures, benchmark="a", **more):
    """A point for each figure, at commits 1, 2 and so on."""
    return [point_at(number, ms, benchmark, **more) for number, ms in enumerate(figures, 1)]
