"""Profiles with known times."""

from ckflow.schema.profile import Frame, make_profile
from ckflow.store.experiments import Store
from ckflow.store.profiles import add_profile
from tests.helpers.made import made_point


def stack(text):
    return tuple(map(Frame, text.split(";")))


def drawn_profile(times, random, *, speed=1, jitter=0.02, sample_ms=0.2, rounds=5, kind="functions", **fields):
    """`times` has the true ms by folded stack. `jitter` is by how much whole rounds differ, and frames by half that."""
    drawn = []
    for _ in range(rounds):
        whole = speed * random.lognormal(0, jitter)
        own = {stack(text): ms * whole * random.lognormal(0, jitter / 2) for text, ms in times.items()}
        if sample_ms:
            own = {key: sample_ms * int(random.poisson(ms / sample_ms)) for key, ms in own.items()}
        drawn.append({key: ms for key, ms in own.items() if ms})
    return make_profile(kind, drawn, sample_ms=sample_ms, **fields)


def store_profiled(workspace, name, profiles, ms=100, **fields):
    experiment = Store(workspace).create(name)
    hashes = {profile.kind: add_profile(experiment.contents, profile) for profile in profiles}
    point = made_point(ms, source={"profiles": hashes}, **fields)
    experiment.add(point)
    return point
