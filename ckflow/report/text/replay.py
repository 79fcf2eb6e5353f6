"""The verdict on the replay of a point from elsewhere: whether its results agree, and what its speed can tell."""

import math
from dataclasses import dataclass
from typing import Any

from ckflow.analysis.compare.comparison import CHANGES, Comparison
from ckflow.analysis.compare.pairing import differs
from ckflow.analysis.rows import figure
from ckflow.compat.points import has_same_source, hashes_named_files
from ckflow.report.text.comparison import change_text, comparison_record, comparison_tables
from ckflow.report.text.table import Table
from ckflow.schema.method import SIMULATED
from ckflow.schema.point import Characteristic, Point
from ckflow.schema.reads import name_some
from ckflow.store.outputs import output_files, output_globs

#: Points that differ in one of these ran on different hardware.
_HARDWARE = ("platform", "cpu", "device", "compute_units")
#: Exact figures that follow from the compiler, and are no results of the program.
_OF_THE_BUILD = ("binary_bytes", "build_s", SIMULATED)
NOT_COMPARABLE = "not comparable"


@dataclass(frozen=True)
class ReplayVerdict:
    """What a replay says of a stored point."""

    comparison: Comparison
    #: The exact metrics and output files that are the same, and those that are not.
    agreeing: list[str]
    differing: list[str]
    #: Whether an exact metric, or the way that the run ended, differs. An output file may hold a time or a path.
    has_failed: bool
    #: The keys of `_HARDWARE` that differ.
    other_hardware: list[str]
    cautions: list[str]

    def tables(self) -> list[Table]:
        """The comparison, and then the verdict. On other hardware, no speed is called better or worse."""
        tables = comparison_tables(self.comparison)
        if self.other_hardware or self.has_failed:
            del tables[0]  # the verdicts on each metric
            for table in tables:
                table.columns = [column for column in table.columns if column.key != "verdict"]
        return [*tables, Table([], notes=[*self.cautions, *self._speed_notes(), self.text()])]

    def record(self) -> dict[str, Any]:
        """The same as one JSON value."""
        record = comparison_record(self.comparison)
        if self.other_hardware:
            for part in [*record["pairs"], *record["geometric_means"]]:
                part["verdict"] = NOT_COMPARABLE
        replay = {"agreeing": self.agreeing, "differing": self.differing, "other_hardware": self.other_hardware}
        return {**record, "replay": {**replay, "cautions": self.cautions, "verdict": self.text()}}

    def text(self) -> str:
        """The verdict in one line."""
        judged = self.comparison.judgements[0]
        if judged.after.status != "ok":
            return f"Verdict: not reproduced. The replay ended as {judged.after.status}: {judged.after.message}"
        if self.differing:
            results = f"the results differ ({name_some(self.differing)})"
        elif self.agreeing:
            results = f"the results agree ({name_some(self.agreeing)})"
        else:
            results = "it ran, with no exact result to check"
        if not self._speed_notes():
            return f"Verdict: {results}."
        if self.other_hardware:
            speed = NOT_COMPARABLE
        else:
            speed = f"{judged.verdict} here" if judged.verdict in CHANGES else "no evidence of a change"
        return f"Verdict: {results}; {judged.objective.metric}: {speed}."

    def _speed_notes(self) -> list[str]:
        """What the first measured figure can tell. Empty if it is exact, or if either point lacks it."""
        judged = self.comparison.judgements[0]
        before = figure(judged.before, judged.objective.metric)
        if not judged.shift or not before or before.exact:
            return []
        speed = f"{judged.objective.metric} is {change_text(judged)}"
        if self.other_hardware:
            return [f"{speed}, on other hardware: neither a regression nor a gain."]
        return [f"{speed}, on the same kind of hardware, though perhaps not on the same machine."]


def replay_verdict(old: Point, new: Point, comparison: Comparison, source_note: str = "") -> ReplayVerdict:
    """The verdict on `new`, which is the replay of `old`. `source_note` explains why their hashes may differ."""
    agreeing, differing = [], []
    has_failed = old.status != new.status
    if has_failed:
        differing.append(f"{old.status} then, {new.status} now")
    for name, before in old.characteristics.items():
        after = new.characteristics.get(name)
        # A count of errors is 0 until it matters.
        has_left_zero = after is not None and not any(before.samples) and _looks_like_result(name, after)
        if name in _OF_THE_BUILD or not (before.exact or _looks_like_result(name, before) or has_left_zero):
            continue
        if after and _agree(before, after):
            agreeing.append(name)
        else:
            differing.append(f"{name} {before.value_text()} then, {after.value_text() if after else 'none'} now")
            has_failed |= before.exact
    made = output_files(new)
    # Files that no glob asked for are the logs of a single test, which hold its times.
    results = output_files(old) if output_globs(old) else {}
    for name, file in results.items():
        (agreeing if made.get(name) == file else differing).append(f"the output {name}")
    other_hardware = [key for key in _HARDWARE if differs(comparison.differences, comparison.pairing.pairs, key)]
    return ReplayVerdict(comparison, agreeing, differing, has_failed, other_hardware, _cautions(old, new, source_note))


def _agree(before: Characteristic, after: Characteristic) -> bool:
    """Another machine may round the last digits of a fraction otherwise, but not those of an integer."""
    if float(before.median).is_integer() and float(after.median).is_integer():
        return before.has_value_of(after)
    return math.isclose(before.median, after.median, rel_tol=1e-9)


def _looks_like_result(name: str, measured: Characteristic) -> bool:
    """Whether an undeclared figure is one such as a checksum. A coarse or unused timer is the same in each run too."""
    if measured.unit or measured.better or not measured.median or "time" in name.lower():
        return False
    return len(measured.samples) > 1 and len(set(measured.samples)) == 1


def _cautions(old: Point, new: Point, source_note: str) -> list[str]:
    """Ways in which the replay did not measure the same thing."""
    cautions = []
    is_same = hashes_named_files(old) or has_same_source(old, new)
    if is_same is None:
        cautions.append(source_note or "The source may not be the measured one: its release hashed it in another way.")
    elif not is_same:
        before, after = old.source.files, new.source.files
        names = [name for name in before | after if before.get(name) != after.get(name)]
        detail = f": it differs in {name_some(names)}" if before and after and names else ""
        cautions.append(source_note or f"The source that ran here is not the same as the measured one{detail}.")
    first, second = old.source.reads, new.source.reads
    if first and second and new.status == "ok":
        seen = {*second.inputs.values(), *second.hooks.values()}
        read = first.inputs | first.hooks
        names = [name for name, digest in read.items() if digest not in seen and not name.startswith("$")]
        if names and second.inputs | second.hooks:
            cautions.append(f"The replay did not read the same content as {name_some(names)} had.")
    return cautions
