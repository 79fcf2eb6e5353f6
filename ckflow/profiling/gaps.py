"""What a profile of functions lacks in names and callers: how much, where, and how to mend it."""

import enum
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ckflow.schema.profile import OS_KERNEL, UNKNOWN_CALLER, Frame, Round

#: The least shares of the time that are worth a warning. Missing callers leave each function's own time right.
_UNRESOLVED_SHARE, _CALLERS_SHARE = 0.01, 0.05
_MOST_MODULES = 3
#: Milliseconds by cause, then by module.
_Times = dict[str, dict[str, float]]
_BUILD_WITH_TABLES = "Build it with -g, and without -fno-asynchronous-unwind-tables."


class NoName(enum.Enum):
    """Why code has no name, and the way to mend that."""

    STRIPPED = "which is stripped. Build it without -s or strip, or install its debug symbols on the target."
    NO_SYMBOL = "which has code with no symbol. Link it without -x, and give assembly functions a .type and a .size."
    GONE = "which could not be read after the run. Keep the file, unchanged and readable, until the command ends."
    UNREADABLE = "which is damaged, or is not the ELF file that ran. Keep it unchanged until the command ends."
    GENERATED = "which is code made at run time, as by a JIT compiler. Use that runtime's own profiler for it."
    UNMAPPED = "as the record of its file was lost. Profile again when the target is less busy."


class NoCaller(enum.Enum):
    """Why a stack could not be followed further, and the way to mend that."""

    NO_TABLE = f"which has code with no unwinding table. {_BUILD_WITH_TABLES}"
    OTHER_STACK = "where it moves to another stack, as coroutines and Go's runtime do. Own times are still right."
    KERNELS_CODE = "which the kernel supplies, with no unwinding table that could be read. Own times are still right."
    NO_COPY = "where the kernel gave no copy of the stack. Own times are still right."
    DEEP = "where the stack is deeper than a sample's copy of it. Recursion and large local arrays make it so."


@dataclass
class Gaps:
    """The causes that were met while samples were read."""

    #: By module.
    no_name: dict[str, NoName] = field(default_factory=dict)
    #: By the outermost frame that was found.
    no_caller: dict[Frame, NoCaller] = field(default_factory=dict)
    #: Running functions whose caller was found in a way that fails at some instructions.
    rough: set[Frame] = field(default_factory=set)

    def warnings(self, rounds: Iterable[Round]) -> list[str]:
        """One warning for each cause that touches enough of the time."""
        unresolved: _Times = defaultdict(lambda: defaultdict(float))
        cut: _Times = defaultdict(lambda: defaultdict(float))
        rough: _Times = defaultdict(lambda: defaultdict(float))
        total = 0.0
        for times in rounds:
            for stack, ms in times.items():
                total += ms
                frames = [frame for frame in stack if frame != OS_KERNEL]
                if not frames:
                    continue
                running = frames[-1]
                if stack[-1].is_unresolved and running.module in self.no_name:
                    unresolved[self.no_name[running.module].value][running.module] += ms
                if frames[0] == UNKNOWN_CALLER and len(frames) > 1 and frames[1] in self.no_caller:
                    cut[self._why_cut(frames[1])][frames[1].module or frames[1].name] += ms
                if running in self.rough and running.module and not running.is_unresolved:
                    rough[f"which has no exact unwinding table. {_BUILD_WITH_TABLES}"][running.module] += ms
        return [
            *_worded("unresolved: {} of the time has no function's name", unresolved, total, _UNRESOLVED_SHARE),
            *_worded("unknown callers: {} of the time lacks its outer callers", cut, total, _CALLERS_SHARE),
            *_worded("inexact callers: {} of the time may have a wrong caller", rough, total, _CALLERS_SHARE),
        ]

    def _why_cut(self, outermost: Frame) -> str:
        """Code with no file to read has no table either, and no compiler's flag would give it one."""
        if not outermost.module:
            return NoCaller.KERNELS_CODE.value
        no_name = self.no_name.get(outermost.module) if outermost.is_unresolved else None
        if no_name and no_name not in (NoName.STRIPPED, NoName.NO_SYMBOL):
            return str(no_name.value)
        return self.no_caller[outermost].value


def _worded(opening: str, times: _Times, total: float, least_share: float) -> Iterator[str]:
    for cause, by_module in times.items():
        share = sum(by_module.values()) / total if total else 0
        if share < least_share:
            continue
        modules = sorted(by_module, key=by_module.__getitem__, reverse=True)
        listed = ", ".join(f"{module} ({by_module[module] / total:.1%})" for module in modules[:_MOST_MODULES])
        if len(modules) > _MOST_MODULES:
            listed += f" and {len(modules) - _MOST_MODULES} more"
        yield f"{opening.format(f'{share:.1%}')}, in {listed}, {cause}"
