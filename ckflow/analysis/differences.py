"""What differs between the circumstances of paired points."""

from collections import defaultdict
from collections.abc import Sequence

from ckflow.analysis.commits import COMMIT, SHORT_COMMIT
from ckflow.analysis.context import clock_of, dep_label, facts_of
from ckflow.analysis.pairing import Pair
from ckflow.model.point import Point
from ckflow.model.reads import BUILD, conflicts, reads_of
from ckflow.model.values import as_text

_MOST_READS = 5


def differences(pairs: Sequence[Pair]) -> dict[str, tuple[list[str], list[str]]]:
    """The things that differ within some pair, each with its values in the two selections."""
    found: dict[str, tuple[dict[str, None], dict[str, None]]] = defaultdict(lambda: ({}, {}))
    for pair in pairs:
        before, after = map(_everything, pair)
        for role in pair[0].deps.keys() & pair[1].deps.keys():
            contents = [str(point.deps[role].get("fingerprint", "")) for point in pair]
            if before[role] == after[role] and all(contents) and contents[0] != contents[1]:
                before[role], after[role] = (f"{before[role]} #{content[:6]}" for content in contents)
        for label, values in _differing_reads(*pair).items():
            before[label], after[label] = values
        for key in before | after:
            if before.get(key) != after.get(key):
                found[key][0][before.get(key, "none")] = found[key][1][after.get(key, "none")] = None
    return {key: (list(one), list(other)) for key, (one, other) in found.items()}


def _differing_reads(one: Point, other: Point) -> dict[str, tuple[str, str]]:
    """The first few files and variables that two points on one target saw differently."""
    first, second = reads_of(one), reads_of(other)
    if not first or not second or one.target != other.target:
        return {}
    before, after = first.labelled(), second.labelled()
    labels = [label for label in conflicts(first, second) if label != BUILD or one.identity == other.identity]
    return {label: (before.get(label, "unset"), after.get(label, "unset")) for label in labels[:_MOST_READS]}


def _everything(point: Point) -> dict[str, str]:
    clusters = point.features.get("cpu", {}).get("clusters", [])
    flags = point.source.get("flags")
    more = {
        COMMIT: point.source.get(COMMIT, "")[:SHORT_COMMIT] + (" with edits" if point.source.get("dirty") else ""),
        "cpu": ", ".join(f"{len(cluster['cpus'])} x {cluster['core']}" for cluster in clusters),
        "os": point.features.get("os", {}).get("name"),
        "clock": clock_of(point),
        "throttled": point.conditions.get("throttled"),
        "build flags": " ".join(map(str, flags)) if isinstance(flags, list) else flags,
        "kernel settings": point.details.get("settings"),
    }
    return (
        facts_of(point)
        | {role: dep_label(dep) for role, dep in point.deps.items()}
        | {key: as_text(value) for key, value in more.items() if value}
        | {name: as_text(value) for name, value in point.choices.items()}
    )
