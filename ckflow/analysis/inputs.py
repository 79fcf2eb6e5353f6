"""Telling apart points that read different files, or that ran under different variables."""

from collections import defaultdict
from collections.abc import Sequence

from ckflow.model.point import Point
from ckflow.model.reads import BUILD, Reads, reads_of

#: The column that numbers the states of the files that points read, oldest first.
INPUTS = "inputs"


def facts_of_reads(points: Sequence[Point]) -> dict[int, dict[str, str]]:
    """The `inputs` and variables in which comparable points differ, by each point's id()."""
    groups: dict[object, list[tuple[Point, Reads]]] = defaultdict(list)
    # Points that were read together share one copy of an equal source.
    known: dict[int, Reads | None] = {}
    for point in points:
        if id(point.source) not in known:
            known[id(point.source)] = reads_of(point) if "reads" in point.source else None
        if reads := known[id(point.source)]:
            groups[point.program, point.target, point.source.get("command")].append((point, reads))
    states: dict[int, int] = {}
    variables: set[str] = set()
    for group in groups.values():
        states |= _number_states(group)
        variables |= _differing_variables(group)
    has_several_states = any(number > 1 for number in states.values())
    facts: dict[int, dict[str, str]] = {}
    if not variables and not has_several_states:
        return facts
    for group in groups.values():
        for point, reads in group:
            facts[id(point)] = {name: reads.variables.get(name) or "unset" for name in sorted(variables)}
            if has_several_states:
                facts[id(point)][INPUTS] = str(states[id(point)])
    return facts


def _number_states(group: Sequence[tuple[Point, Reads]]) -> dict[int, int]:
    """Each point joins the latest state of the files that it agrees with, or starts a new one."""
    states: list[dict[str, str]] = []
    number_of_reads: dict[int, int] = {}
    for point, reads in sorted(group, key=lambda pair: pair[0].created):
        if id(reads) in number_of_reads:
            continue
        digests = {label: digest for label, digest in reads.labelled().items() if not label.startswith("$")}
        if BUILD in digests:  # other flags read other files, and that is no change
            digests[f"{BUILD} {point.source.get('build')} {point.source.get('hash')}"] = digests.pop(BUILD)
        agreeing = []
        for number, state in enumerate(states, 1):
            if all(state.get(label, digest) == digest for label, digest in digests.items()):
                agreeing.append(number)
        if not agreeing:
            states.append({})
        number_of_reads[id(reads)] = agreeing[-1] if agreeing else len(states)
        states[number_of_reads[id(reads)] - 1].update(digests)
    return {id(point): number_of_reads[id(reads)] for point, reads in group}


def _differing_variables(group: Sequence[tuple[Point, Reads]]) -> set[str]:
    """A point lacks a variable if that was unset, but also if nothing that the point read names it."""
    values: dict[str, set[str]] = defaultdict(set)
    first_of_identity: dict[str, Reads] = {}
    differing: set[str] = set()
    for point, reads in group:
        for name, value in reads.variables.items():
            values[name].add(value)
        differing |= first_of_identity.setdefault(point.identity, reads).variables.keys() ^ reads.variables.keys()
    for name, seen in values.items():
        is_always_recorded = not min(seen).startswith("#")
        if len(seen) > 1 or (is_always_recorded and any(name not in reads.variables for _, reads in group)):
            differing.add(name)
    return differing
