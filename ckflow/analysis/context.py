"""The circumstances of a point besides its choices. Points that differ in them are never pooled silently."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ckflow.model.point import Point


def _dep_label(dep: dict[str, Any]) -> str:
    name, version = str(dep.get("name", "")), str(dep.get("version", ""))
    return name if version in name else f"{name} {version}"


def context_of(point: Point) -> dict[str, str]:
    gpgpu, system = point.features.get("gpgpu", {}), point.features.get("os", {})
    clusters = point.features.get("cpu", {}).get("clusters", [])
    facts = {
        "program": point.program,
        "target": point.target,
        "platform": point.features.get("platform", {}).get("model"),
        "device": gpgpu.get("name"),
        "compute_units": gpgpu.get("compute_units"),
        "driver": gpgpu.get("driver"),
        "kernel": system.get("kernel"),
        "governor": ",".join(dict.fromkeys(cluster.get("governor", "") for cluster in clusters)),
        "command": point.source.get("command"),
        "source": point.source.get("hash", "")[:6],
        "tuned": point.details.get("tuned", {}).get("id"),
        **{role: _dep_label(dep) for role, dep in point.deps.items()},
    }
    return {key: str(value) for key, value in facts.items() if value and key not in point.choices}


def clock_of(point: Point) -> str | None:
    """Of the device that did the work: as read during the runs, else as the board or its driver states it."""
    gpgpu = point.features.get("gpgpu", {})
    kind = "gpu" if gpgpu.get("type") == "gpu" else "cpu"
    read = [clock for name, clock in point.conditions.get("clocks_mhz", {}).items() if name.startswith(kind)]
    if rates := dict.fromkeys(f"{rate:g}" for clock in read if (rate := clock.get("set") or clock.get("after"))):
        return f"{'/'.join(rates)} MHz"
    # Some Mali drivers say 5.
    return f"{gpgpu['reported_mhz']} MHz stated" if gpgpu.get("reported_mhz", 0) > 50 else None


def contexts(points: Sequence[Point]) -> tuple[list[dict[str, str]], list[str]]:
    """Each point's context, and the keys in which points differ for a reason other than their choices."""
    every, shared = [], {}
    # What each key was asked to be, such as the weights for a multiplier, and what it then was.
    seen: dict[tuple[str, object], set[tuple[str | None, object]]] = defaultdict(set)
    for point in points:
        parts = (*point.features.values(), *point.deps.values())
        # A bare command's source is the files that it names, and they may follow from its choices.
        source_asked = frozenset(point.choices.items()) if "command" in point.source else None
        asked = {"source": source_asked, "tuned": "tuned" in point.details and frozenset(point.choices.items())}
        key = (point.program, point.target, point.source.get("hash"), point.source.get("command"), source_asked,
               point.details.get("tuned", {}).get("id"), *point.deps, *map(id, parts))  # fmt: skip
        if key not in shared:
            shared[key] = context = context_of(point)
            for name, value in context.items():
                dep = point.deps.get(name, {})
                seen[name, asked.get(name, dep.get("asked"))].add((value, dep.get("fingerprint")))
        every.append(shared[key])
    differing = {name for (name, _), values in seen.items() if len(values) > 1}
    alike_in_name = {name for (name, _), values in seen.items() if len({label for label, _ in values}) < len(values)}
    differing |= {name for name, _ in seen if any(name not in context for context in shared.values())}
    if alike_in_name:
        every = [
            context
            | {
                role: f"{context[role]} #{point.deps[role].get('fingerprint', '')[:4]}"
                for role in alike_in_name & context.keys()
            }
            for point, context in zip(points, every, strict=True)
        ]
    return every, [name for name in dict.fromkeys(name for name, _ in seen) if name in differing]


def telling_keys(every: Sequence[dict[str, str]], differing: Sequence[str]) -> list[str]:
    """The differing keys, less those that an earlier one already tells apart: two targets have two kernels."""
    distinct = list({id(context): context for context in every}.values())
    kept: list[str] = []
    groups = 1
    for key in differing:
        if (finer := len({tuple(context.get(name) for name in [*kept, key]) for context in distinct})) > groups:
            kept, groups = [*kept, key], finer
    return kept
