"""A gate's policy: the limit of each result, and the regressions that were accepted."""

import functools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from ckflow.schema.point import BENCHMARK, Point
from ckflow.schema.settings import Accepted, Limit, find_settings
from ckflow.util.errors import InputError
from ckflow.util.notices import warn_once

#: A build is timed once, or comes from the cache, so only its full name brings it into a gate.
_ONLY_BY_NAME = "build_s"
#: Why an accepted regression does not count, if its hash is too short.
AMBIGUOUS = "several commits begin with these digits. Give more of the hash."


@dataclass(frozen=True)
class Policy:
    """What a gate allows. Limits are percentages."""

    #: For all that no rule names.
    limit: float
    limits: tuple[Limit, ...] = ()
    accepted: tuple[Accepted, ...] = ()
    #: The ckflow.yaml that any of this came from.
    path: Path | None = None
    #: Whether a gate fails if it could have missed a loss over its limit.
    fail_if_inconclusive: bool = False

    def limit_of(self, point: Point, metric: str) -> float:
        """The limit of the first rule that matches, or else the general one."""
        return next((rule.limit for rule in self.limits if _applies(rule, point, metric)), self.limit)

    def accepted_for(self, point: Point, metric: str) -> list[Accepted]:
        """The accepted regressions that match, at whatever commit. Of several for one commit, the first counts."""
        found: list[Accepted] = []
        for entry in self.accepted:
            if _applies(entry, point, metric) and not any(_same_commit(entry, other) for other in found):
                found.append(entry)
        return found

    def names_metric(self, point: Point, metric: str) -> bool:
        """Whether a limit asks for this metric of a point, so that it is judged even if it is not the first."""
        rules = [rule for rule in self.limits if rule.metric != "*" and _applies(rule, point, metric)]
        return any(metric != _ONLY_BY_NAME or rule.metric == metric for rule in rules)

    def unused(self, judged: Iterable[tuple[Point, str]]) -> list[str]:
        """A sentence for each entry that has no say in any of these points and metrics."""
        cases = {(benchmark_of(point), metric): (point, metric) for point, metric in judged}.values()
        first_rules = {next((id(rule) for rule in self.limits if _applies(rule, *case)), None) for case in cases}
        notes = []
        lists: dict[str, Sequence[Limit | Accepted]] = {"limits": self.limits, "accepted": self.accepted}
        for key, entries in lists.items():
            for place, entry in enumerate(entries):
                name = f"gate.{key}.{place} ({_scope(entry)})"
                if not any(_applies(entry, *case) for case in cases):
                    notes.append(f"{name} matches nothing that was judged.")
                elif isinstance(entry, Limit) and id(entry) not in first_rules:
                    notes.append(f"{name} has no effect here, since an earlier rule matches first.")
        return notes


#: It limits nothing and accepts nothing.
NO_POLICY = Policy(math.inf)


def gate_policy(percent: float | None, use_file: bool = False, fail_if_inconclusive: bool = False) -> Policy | None:
    """The policy that --fail-if-worse, --gate and --fail-if-inconclusive ask for. None if none of them is given."""
    if percent is None and not use_file and not fail_if_inconclusive:
        return None
    if percent is not None and not percent >= 0:
        raise InputError("the gate's limit is a percentage of 0 or more.")
    settings = find_settings()
    gate = settings.gate
    limit = gate.limit if percent is None else percent
    if limit is None:
        cause = f"{settings.path} has no gate.limit" if settings.path else "there is no ckflow.yaml here or above"
        raise InputError(
            f"the gate has no limit: {cause}.",
            "Write `gate: {limit: 5}` in ckflow.yaml, or give --fail-if-worse PERCENT.",
        )
    is_used = percent is None or gate.limits or gate.accepted
    return Policy(limit, gate.limits, gate.accepted, settings.path if is_used else None, fail_if_inconclusive)


def accepting_policy() -> Policy:
    """The accepted regressions of ckflow.yaml with no limits, for a table or a report that only marks them.

    These judge nothing, so a file that cannot be read does not stop them.
    """
    try:
        settings = find_settings()
    except InputError as error:
        warn_once(f"no step is marked as accepted, because of this: {error.message} {error.fix}".rstrip())
        return NO_POLICY
    return replace(NO_POLICY, accepted=settings.gate.accepted, path=settings.path)


def benchmark_of(point: Point) -> str:
    """What a rule's `benchmark` is matched with: the name of a suite's result, or else that of the program."""
    return str(point.choices.get(BENCHMARK, point.program))


def glob_for(name: str) -> str:
    """The glob that matches only this name."""
    return re.sub(r"[*?\\]", r"\\\g<0>", name)


def _applies(entry: Limit | Accepted, point: Point, metric: str) -> bool:
    return fnmatchcase(benchmark_of(point), _pattern(entry.benchmark)) and fnmatchcase(metric, _pattern(entry.metric))


@functools.cache
def _pattern(glob: str) -> str:
    """A glob as fnmatch takes it. Brackets are plain, as in test_sort[100], and so is a wildcard after a backslash."""
    return re.sub(r"\\([*?\\])|(\[)", lambda match: f"[{match[1] or match[2]}]", glob)


def _same_commit(one: Accepted, other: Accepted) -> bool:
    return one.is_at(other.commit.lower()) or other.is_at(one.commit.lower())


def _scope(entry: Limit | Accepted) -> str:
    return f"benchmark {entry.benchmark!r}" + (f", metric {entry.metric!r}" if entry.metric != "*" else "")
