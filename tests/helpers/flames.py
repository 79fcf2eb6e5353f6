"""Stored points with made-up profiles, for the report."""

import random

from msgspec.structs import replace

from ckflow.schema.profile import Frame, make_profile
from ckflow.store.experiments import Store
from ckflow.store.profiles import add_profile
from tests.helpers.made import made_point


def stack(names, **fields):
    return tuple(Frame(name, **fields or {"module": "app"}) for name in names.split())


BEFORE = {
    stack("main"): 5,
    stack("main parse"): 10,
    stack("main parse lex"): 20,
    stack("main solve"): 30,
    stack("main solve solve"): 20,
    stack("main write"): 15,
}


def profiled(times, seed, kind="functions", per="run", **fields):
    """A point, and a profile of five rounds whose times are within 1% of `times`."""
    noise = random.Random(seed)
    rounds = [{calls: ms * noise.uniform(0.99, 1.01) for calls, ms in times.items() if ms} for _ in range(5)]
    return made_point(sum(times.values()), **{"choices": {"n": seed}} | fields), make_profile(kind, rounds, per=per)


def store_profiled(workspace, pairs):
    experiment = Store(workspace).create("profiled")
    points = []
    for point, profile in pairs:
        source = replace(point.source, profiles={profile.kind: add_profile(experiment.contents, profile)})
        points.append(replace(point, source=source))
        experiment.add(points[-1])
    return points
