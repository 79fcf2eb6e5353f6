"""What the runner reported about a plan."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ckflow.util.errors import BuildFailed, Crashed, PointError, Unsupported, WrongResult

if TYPE_CHECKING:
    from ckflow.opencl.plan import Plan  # brings NumPy, which is slow to import

INPUTS_CHANGED = "inputs changed"
_FAILURES = {error.status: error for error in (BuildFailed, Crashed, Unsupported, WrongResult)}
_LINE_DIRECTIVE = re.compile(r'#line (\d+) "(.*)"')
_PLACE_IN_WHOLE_TEXT = re.compile(r"^<kernel>:(\d+)(?=:)", re.MULTILINE)


@dataclass(frozen=True)
class Build:
    """How the runner came by one program."""

    #: "loaded" from an earlier run, "kept" for later ones, "lost" if it could not be kept, or "unused".
    binary: str
    #: The time of its build from source, in this run or in the one that kept the binary.
    ms: float


@dataclass
class Outcome:
    """The results of one case, or of the steps that the cases share."""

    #: Milliseconds per pass, by the label given to `time` or `mark`.
    timings: dict[str, list[float]] = field(default_factory=dict)
    #: How many passes each `time` ran, the untimed ones included.
    passes: dict[str, int] = field(default_factory=dict)
    #: For each profiled pass, the milliseconds of each launch.
    profile: list[list[float]] = field(default_factory=list)
    #: The largest error of each check, by what was checked.
    errors: dict[str, float] = field(default_factory=dict)
    #: The work-group really launched, by launch id.
    work_groups: dict[int, tuple[int, ...]] = field(default_factory=dict)
    #: The programs that were built, in order.
    builds: list[Build] = field(default_factory=list)
    saved: dict[str, bytes] = field(default_factory=dict)
    failure: PointError | None = None
    #: The cases that began. Those after a crash or a hang are missing.
    cases: dict[str, "Outcome"] = field(default_factory=dict)
    #: In a round of --profile, what `profile` would hold for each `time` step, by its label.
    launch_ms: dict[str, list[list[float]]] = field(default_factory=dict)
    #: By launch id, for each argument that is a number: which of its `encodings` suited the parameter.
    number_forms: dict[int, list[int]] = field(default_factory=dict)
    #: The ids of the buffers that a `time` step found changed, and so restored for each pass.
    restored: set[int] = field(default_factory=set)
    #: The labels of the `time` steps whose passes ran on inputs that earlier passes had changed.
    changed_inputs: list[str] = field(default_factory=list)

    def warnings(self) -> list[str]:
        """Why the timings may not be those of the given data, here or in any case."""
        labels = [label for outcome in (self, *self.cases.values()) for label in outcome.changed_inputs]
        return [
            f"{INPUTS_CHANGED}: the launches of {label} change a buffer that they read, so each pass ran on earlier "
            "passes' output. Give plan.time restore={buffer: data}, or restore={} if that is meant."
            for label in dict.fromkeys(labels)
        ]


def read_outcome(plan: "Plan", results: bytes, stopped: PointError | None = None) -> Outcome:
    """Read the runner's records. `stopped` is why its process ended early, if it did."""
    whole = current = Outcome()
    ended, rejected = False, ""
    # A record that a crash cut short has no line end.
    for line in results.split(b"\n")[:-1]:
        record = json.loads(line)
        match record["kind"]:
            case "case":
                current = whole.cases[record["label"]] = Outcome()
            case "timing":
                current.timings[record["label"]] = [float(f"{ms:.6g}") for ms in record["ms"]]
                if "passes" in record:
                    current.passes[record["label"]] = record["passes"]
            case "profile":
                current.profile.append(record["ms"])
            case "launches":
                current.launch_ms.setdefault(record["label"], []).append(record["ms"])
            case "kernel":
                current.work_groups[record["id"]] = tuple(record["local"])
                current.number_forms[record["id"]] = record.get("forms", [])
            case "changed":
                current.changed_inputs.append(record["label"])
            case "restored":
                current.restored.add(record["id"])
            case "build":
                current.builds.append(Build(record["binary"], record["ms"]))
            case "error":
                _judge(current, *plan.checks[int(record["label"])], record["largest"])
            case "rejected":
                rejected = list(plan.sources)[record["source"]]
            case "failure":
                failure = _FAILURES[record["status"]](record["message"], _with_own_lines(record["log"], rejected))
                current.failure = current.failure or failure
            case "end":
                ended = True
    if not ended:
        current.failure = current.failure or stopped or Crashed("the runner ended before its plan did")
    return whole


def _with_own_lines(log: str, source: str) -> str:
    """A compiler's log with the files and lines that the source's `#line`s give, which NVIDIA's compiler ignores."""

    def own_place(place: re.Match[str]) -> str:
        before = source.split("\n")[: max(int(place[1]) - 1, 0)]
        for distance, line in enumerate(reversed(before)):
            if directive := _LINE_DIRECTIVE.match(line):
                return f"{directive[2]}:{int(directive[1]) + distance}"
        return place[0]

    return _PLACE_IN_WHOLE_TEXT.sub(own_place, log)


def _judge(outcome: Outcome, what: str, tolerance: float, largest: float | None) -> None:
    outcome.errors[what] = math.inf if largest is None else largest
    if outcome.failure:
        return
    if largest is None:
        outcome.failure = WrongResult(f"{what}: some elements are not finite or were never written")
    elif not largest <= tolerance:
        outcome.failure = WrongResult(
            f"{what}: off the host's reference by {largest:.3g}, where {tolerance:.3g} is allowed"
        )
