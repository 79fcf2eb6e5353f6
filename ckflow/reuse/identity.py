"""A point's identity: a hash of all that is known to decide its result before it runs."""

from collections.abc import Mapping
from typing import Any

from ckflow.analysis.compare.pairing import differences
from ckflow.deps.env import Env
from ckflow.schema.method import Method
from ckflow.schema.point import Point
from ckflow.schema.point_parts import Source
from ckflow.schema.program import Program
from ckflow.schema.reads import changed_keys
from ckflow.schema.values import Config
from ckflow.store.outputs import output_globs
from ckflow.store.storable import as_stored
from ckflow.util.hashing import hash_of


def identity_of(
    program: Program,
    source: Source,
    *,
    choices: Config,
    details: Mapping[str, Any],
    deps: Mapping[str, Env],
    device: object,
    platform: object,
    method: Method,
) -> str:
    """The identity of a configuration. `device` and `platform` are the keys of what it runs on.

    Stored points are found by it, so a change to how it is made has every user measure again.
    """
    identity = hash_of(
        program.name,
        source.hash,
        source.command or None,
        source.build,
        as_stored(choices),
        as_stored(details),
        {role: env.fingerprint for role, env in deps.items()},
        device,
        platform,
        method.deciding(),
    )
    if program.results or program.chosen_commit:
        identity = hash_of(identity, program.results, program.chosen_commit)
    if source.outputs:
        identity = hash_of(identity, "outputs", program.outputs)
    if source.plugins:
        identity = hash_of(identity, "plugins", source.plugins)
    return identity


def identity_changes(old: Point, new: Point) -> list[str]:
    """Why two points with the same choices have different identities."""
    if output_globs(old) != output_globs(new):
        return ["--output"]
    changed = [
        f"the {key}" for key in differences([(old, new)]) if key not in ("source", "commit", "clock", "throttled")
    ]
    if old.source.hash != new.source.hash:
        before, after = old.source.files, new.source.files
        edited = changed_keys(before, after) if before and after else []
        changed += edited or ["the program's source"]
    settings = ("repetitions", "warmup", "precision", "max_time", "cool_to", "interleave", "counters")
    changed += [
        f"--{name.replace('_', '-')}" for name in settings if getattr(old.method, name) != getattr(new.method, name)
    ]
    return changed or ["the platform, or what the hooks chose"]
