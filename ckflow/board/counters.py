"""Perf events: which to open on a target for each counter, and how their counts add up."""

import errno
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from shlex import quote

from ckflow.board.perf_access import advice_for, how_to_allow
from ckflow.board.timing import Count, Event
from ckflow.transport.link import Link
from ckflow.util.errors import InputError, Unsupported

_HARDWARE, _SOFTWARE = 0, 1
#: For each counter, the kernel's generic type and number, and the Arm architecture's number.
_EVENTS = {
    "cycles": (_HARDWARE, 0, 0x11),
    "instructions": (_HARDWARE, 1, 0x08),
    "cache_misses": (_HARDWARE, 3, 0x03),
    "branch_misses": (_HARDWARE, 5, 0x10),
    "page_faults": (_SOFTWARE, 2, None),
    "context_switches": (_SOFTWARE, 3, None),
}
#: A counter that ran for this share of a run saw all of it.
_WHOLE = 0.99
PER_CYCLE = "instructions_per_cycle"
_LEAVE_OUT = "Leave it out of --counters; simulated_instructions, page_faults and context_switches need no hardware."
_SIMULATE = "Valgrind needs neither hardware nor permission: --counters simulated_instructions"
#: A CPU's unit has a file `cpus`. Those of caches and interconnects have `cpumask`. Before Linux 4.9 Arm's have
#: neither, and are known by names such as armv8_cortex_a53 or "ARMv7 Cortex-A9".
_LIST_UNITS = """
for unit in {root}/sys/bus/event_source/devices/*; do
  case ${{unit##*/}} in [Aa][Rr][Mm]v[6-9]*) ;; *) [ -e "$unit/cpus" ] || continue ;; esac
  echo "${{unit##*/}}:" $(cat "$unit/type" "$unit"/events/* 2>/dev/null)
done; true"""


@dataclass(frozen=True)
class Unit:
    """The counting hardware of one kind of core. A big.LITTLE board has one for each."""

    name: str
    type: int
    #: The numbers of the events that it lists.
    events: frozenset[int]


def read_units(link: Link) -> list[Unit]:
    """The units of a target whose kernel tells them apart."""
    units = []
    for line in link.transport.run(_LIST_UNITS.format(root=quote(link.target.sysroot))).stdout.splitlines():
        if match := re.match(r"([^:]+): (\d{1,9})\b", line):
            events = frozenset(int(number, 16) for number in re.findall(r"event=0x([0-9a-fA-F]+)", line))
            units.append(Unit(match[1], int(match[2]), events))
    return units


class Counters:
    """The counters that were asked for, on one target."""

    def __init__(
        self, names: Sequence[str], units: Sequence[Unit], target: str, *, is_android: bool = False, core_kinds: int = 1
    ) -> None:
        self._target, self._is_android = target, is_android
        self._may_miss_cores = core_kinds > max(len(units), 1)
        self._events = {name: self._events_for(name, units) for name in names}
        self.events = [event for events in self._events.values() for event in events]

    def _events_for(self, name: str, units: Sequence[Unit]) -> list[Event]:
        kind, number, arm_number = _EVENTS[name]
        if arm_number is None or len(units) < 2:
            return [Event(kind, number)]
        # A generic event counts on one kind of core alone, and misses whatever runs on the others.
        events = []
        for unit in units:
            if not unit.name.lower().startswith("arm"):
                events.append(Event(kind, unit.type << 32 | number))
            elif arm_number in unit.events or not unit.events:
                events.append(Event(unit.type, arm_number))
            else:
                raise InputError(f"the {unit.name} cores of {self._target} cannot count {name}.", _LEAVE_OUT)
        return events

    def check(self, counts: Sequence[Count]) -> None:
        """Raise InputError if a trial run shows that the target lacks or forbids a counter."""
        for name, own in self._by_name(counts).items():
            code = next((count.error for count in own if count.error), 0)
            # Switches happen in the kernel, so without it there would seem to be none.
            if not code and name == "context_switches" and own[0].is_user_only:
                code = errno.EACCES
            if advice := advice_for(code, is_android=self._is_android):
                if name == "instructions":
                    advice += f"\n{_SIMULATE}"
                raise InputError(f"{self._target} does not let this user count {name}.", advice)
            if code:
                raise InputError(
                    f"{self._target} has no {name} counter ({os.strerror(code)}).",
                    f"Virtual machines often have none, and some boards' kernels leave the PMU out. {_LEAVE_OUT}",
                )

    def values(self, counts: Sequence[Count]) -> dict[str, list[float]]:
        """The metrics of one run."""
        totals = {}
        for name, own in self._by_name(counts).items():
            value, running_ns = sum(count.value for count in own), sum(count.running_ns for count in own)
            if (
                any(count.error for count in own)
                or not running_ns
                or (not value and name in ("cycles", "instructions"))
            ):
                raise Unsupported(f"{name} was not counted. Stop any other profiler, or ask for fewer counters")
            share = _counted_share(own)
            if share < _WHOLE and self._may_miss_cores:
                raise Unsupported(
                    f"{name} was counted for only {share:.0%} of a run, and this kernel cannot count on every kind of "
                    "core. Keep to one that it can, with --cluster"
                )
            totals[name] = value / share
        if "cycles" in totals and "instructions" in totals:
            totals[PER_CYCLE] = totals["instructions"] / totals["cycles"]
        return {name: [total] for name, total in totals.items()}

    def warnings(self, counts: Sequence[Count]) -> list[str]:
        found = []
        if any(count.is_user_only for count in counts):
            advice = how_to_allow(is_android=self._is_android)
            found.append(f"user only: the counters leave out the kernel's work. {advice}")
        if scaled := [name for name, own in self._by_name(counts).items() if _counted_share(own) < _WHOLE]:
            found.append(
                f"scaled: {', '.join(scaled)} had to share the hardware, and so was estimated. Ask for fewer counters."
            )
        return found

    def _by_name(self, counts: Sequence[Count]) -> dict[str, list[Count]]:
        rest = iter(counts)
        return {name: [next(rest) for _ in events] for name, events in self._events.items()}


def _counted_share(counts: Sequence[Count]) -> float:
    """The share of a run in which one of a counter's events was counting. Each stops while it waits for hardware."""
    enabled_ns = max(count.enabled_ns for count in counts)
    return min(sum(count.running_ns for count in counts) / enabled_ns, 1) if enabled_ns else 1
