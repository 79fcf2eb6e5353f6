"""The results of benchmark suites, in the formats that `--results` names. Each format is a plug-in."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from ckflow.formats.suites.base import SuiteFile, SuiteFormat, SuiteProfiling, SuiteResult
from ckflow.loading.files import call_problem
from ckflow.loading.plugins import PluginGroup, one_line
from ckflow.schema.program import Metric

_Answer = TypeVar("_Answer")


def _check_format(offered: object) -> SuiteFormat:
    if not isinstance(offered, SuiteFormat):
        raise TypeError(f"it must name a SuiteFormat, and is of type {type(offered).__name__}")
    for name, arguments in (("parse", 2), ("from_json", 1), ("from_text", 1)):
        if problem := call_problem(getattr(offered, name), arguments):
            raise TypeError(f"its {name} cannot be called: {problem}")
    for name in ("advice", "setup", "afterwards", "collects"):
        if not isinstance(getattr(offered, name), str):
            raise TypeError(f"its {name} is not text")
    if not isinstance(offered.profiling, SuiteProfiling | None):
        raise TypeError("its profiling is not a SuiteProfiling")
    return offered


SUITES = PluginGroup("ckflow.suites", "format of results", _check_format)


class SuiteReader:
    """Calls one format. Any fault of an outside one, in its code or its answer, is a ValueError that names it."""

    def __init__(self, name: str) -> None:
        self.plugin = SUITES.plugin(name)
        self.format = SUITES.load(self.plugin)
        self.title = SUITES.title(self.plugin)

    def parse(self, result: bytes, log: str) -> list[SuiteResult]:
        """The results of a run."""
        return self._ask(lambda: self.format.parse(result, log), check_results)

    def from_json(self, document: Any) -> SuiteFile | None:
        """What an imported JSON file holds, if it is in this format."""
        return self._ask(lambda: self.format.from_json(document), _check_file)

    def from_text(self, text: str) -> SuiteFile | None:
        """What any other imported file holds, if it is in this format."""
        return self._ask(lambda: self.format.from_text(text), _check_file)

    def _ask(self, question: Callable[[], _Answer], check: Callable[[_Answer], None]) -> _Answer:
        if self.plugin.is_bundled:
            return question()
        try:
            answer = question()
            check(answer)
        except (Exception, SystemExit) as error:
            raise ValueError(f"{self.title} failed: {one_line(error)}") from error
        return answer


def check_results(results: object, *, may_repeat: bool = False) -> None:
    """Refuse anything but a list of well-formed results. One with a NaN is marked as failed."""
    if not isinstance(results, list) or not all(isinstance(result, SuiteResult) for result in results):
        raise TypeError(f"it gave {repr(results)[:60]}, not a list of SuiteResult")
    names = set()
    for result in results:
        if not isinstance(result.name, str) or not result.name.strip():
            raise TypeError(f"a result's name is {result.name!r}")
        if result.name in names and not may_repeat:
            raise TypeError(f"two results are named '{result.name}'. Join their values, or call numbered(results)")
        names.add(result.name)
        if not isinstance(result.failure, str) or not isinstance(result.skipped, str):
            raise TypeError(f"the failure and skipped of '{result.name}' must be text")
        msgspec.convert((result.program, result.context, result.date), tuple[str, dict[str, str], str | None])
        _check_figures(result)


def _check_figures(result: SuiteResult) -> None:
    for name, values in result.values.items():
        is_list = isinstance(name, str) and isinstance(values, list) and len(values) > 0
        if not is_list or any(isinstance(value, bool) or not isinstance(value, int | float) for value in values):
            raise TypeError(f"the {name!r} of '{result.name}' is {repr(values)[:60]}, not a list of numbers")
        if not all(map(math.isfinite, values)):
            result.failure = result.failure or f"its {name} is not a finite number"
    for name, metric in result.metrics.items():
        if not isinstance(metric, Metric):
            raise TypeError(f"the metric {name!r} of '{result.name}' is not a Metric")
        msgspec.convert(msgspec.to_builtins(metric), Metric)  # its constructor takes better="less" too


def _check_file(file: object) -> None:
    if file is None:
        return
    if not isinstance(file, SuiteFile):
        raise TypeError(f"it gave {repr(file)[:60]}, not a SuiteFile or None")
    check_results(file.results, may_repeat=True)
    msgspec.convert({**vars(file), "results": []}, SuiteFile)  # checks the types of its other fields
