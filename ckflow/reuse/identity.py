"""A point's identity: a hash of all that is known to decide its result before it runs."""

from collections.abc import Mapping, Sequence
from typing import Any

from ckflow.analysis.compare.pairing import RELEASE, differences
from ckflow.analysis.context import DURATION
from ckflow.deps.env import Env
from ckflow.schema.method import Method
from ckflow.schema.point import Point
from ckflow.schema.point_parts import MethodUsed, Source
from ckflow.schema.program import Program
from ckflow.schema.reads import changed_keys
from ckflow.schema.values import Config
from ckflow.store.outputs import output_globs
from ckflow.store.storable import as_stored
from ckflow.util.hashing import hash_of

#: What `differences` may name that is no reason to measure again, or is said more exactly.
_NOT_IN_IDENTITY = ("source", "commit", "clock", "throttled", "swapping", DURATION, RELEASE)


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


def identity_changes(old: Point, new: Point, inputs: Sequence[str] = ()) -> list[str]:
    """Why two points with the same choices have different identities. Hooks may hash the changed `inputs`."""
    if output_globs(old) != output_globs(new):
        return ["--output"]
    own = old.source.result and old.source.result.by  # the new point has not run, and so names no result yet
    changed = [f"the {key}" for key in differences([(old, new)]) if key not in (*_NOT_IN_IDENTITY, own)]
    if old.source.hash != new.source.hash:
        before, after = old.source.files, new.source.files
        edited = changed_keys(before, after) if before and after else []
        changed += edited or ["the program's source"]
    earlier, later = _deciding(old.method), _deciding(new.method)
    for name in earlier | later:
        if name != "purpose" and earlier.get(name) != later.get(name):  # no flag sets the purpose
            changed.append(f"--{name.replace('_', '-')}")
    return [*inputs, *changed] or ["the platform, or what the hooks chose"]


def _deciding(used: MethodUsed) -> dict[str, float | str]:
    """Those of a stored point's settings that went into its identity."""
    settings: dict[str, Any] = {}
    for name in Method.__struct_fields__:
        if (value := getattr(used, name, None)) is not None:
            settings[name] = value
    settings["counters"] = used.counters.split(",")
    settings["exact"] = used.exact.split(",")
    return Method(**settings).deciding()
