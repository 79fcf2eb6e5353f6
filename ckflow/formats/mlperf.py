"""Points from LoadGen's summaries, alone or in the trees of results that MLCommons publishes.

A summary does not say what was measured, or on what. Only its folders do:
[DIVISION/SUBMITTER/]results/SYSTEM/MODEL/SCENARIO/performance/run_1
"""

import codecs
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from ckflow.formats.foreign import Series, foreign_point
from ckflow.formats.loadgen import FULL_DURATION_S, METRICS, TITLE, LoadGenSummary, read_loadgen_summary
from ckflow.schema.point import Point
from ckflow.schema.point_parts import Details, Source
from ckflow.schema.values import Scalar
from ckflow.util.errors import InputError
from ckflow.util.hashing import hash_of

#: Starts the name of each file that LoadGen writes.
LOG_PREFIX = "mlperf_log_"
MAX_SUMMARY_BYTES = 1 << 20
#: The `test` of a run whose figure is the result.
_RESULT = "result"
_LAYOUT = re.compile(
    r"(?:^|/)(?:(?P<division>closed|open|network)/(?P<submitter>[^/]+)/)?(?P<section>results|compliance|audit)"
    r"/(?P<system>[^/]+)/(?P<model>[^/]+)/(?P<scenario>single_?stream|multi_?stream|server|interactive|offline)"
    r"(?P<rest>/.*)?$",
    re.IGNORECASE,
)
_RELEASE = re.compile(r"inference_results_v(\d+\.\d+)")
#: All that the summary of a test of accuracy holds.
_ONLY_COUNTS = re.compile(r"\s*(\w+ warnings? encountered[^\n]*)\s+(\w+ (errors|ERRORS?) encountered[^\n]*)\s*")


@dataclass(frozen=True)
class _Place:
    """What a summary's folders say."""

    choices: dict[str, Scalar]
    target: str = "unknown"
    #: The scenario under which it is filed, in lower case and as one word.
    filed_under: str = ""
    deps: dict[str, dict[str, str]] = field(default_factory=dict)


def read_log(path: Path) -> str:
    """The text of a summary. Some that are published have stray bytes for their system's name, which is not used."""
    if path.stat().st_size > MAX_SUMMARY_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_SUMMARY_BYTES >> 20} MB for a summary of LoadGen.")
    content = path.read_bytes()
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")


def is_summary(text: str) -> bool:
    """Whether a text is LoadGen's summary of a test of performance."""
    return TITLE in text[:200] and text.lstrip().startswith("=")


def is_of_accuracy(text: str) -> bool:
    """Whether a text is LoadGen's summary of a test of accuracy, which has no figure."""
    return bool(_ONLY_COUNTS.fullmatch(text))


def is_result(point: Point) -> bool:
    """False for a run for compliance or to set a power meter's range, and for a copy of another scenario's."""
    return point.choices.get("test", _RESULT) == _RESULT


def mlperf_point(text: str, folder: PurePath) -> Point:
    """The point of a summary in this folder. Raises ValueError if it cannot be read."""
    place = _place(folder)
    summary = read_loadgen_summary(text, place.deps.get("round", {}).get("version", ""))
    choices = _choices(summary, place)
    series: dict[str, Series] = {}
    if summary.is_valid:
        series = {name: (METRICS[name], [[value]]) for name, value in summary.figures.items()}
    point = foreign_point(
        "MLPerf LoadGen",
        series,
        list(series),
        uid=hash_of(text.split(), choices, place.target, place.deps),
        program="mlperf",
        target=place.target,
        status="ok" if summary.is_valid else "invalid",
        message="" if summary.is_valid else summary.refusal(),
        choices=choices,
        deps=place.deps,
        source=Source(problem=[name for name in choices if name != "run"]),
        details=Details(other={"mlperf": summary.verdict(), "shown": ["mlperf"]}),
    )
    point.warnings.extend(summary.warnings())
    return point


def _choices(summary: LoadGenSummary, place: _Place) -> dict[str, Scalar]:
    scenario = summary.scenario
    if (scenario, place.filed_under) == ("server", "interactive"):
        scenario = "interactive"  # the same test, with tighter limits on latency
    choices = {**place.choices, "scenario": scenario, "length": _length(summary)}
    if summary.percentile is not None:
        choices["percentile"] = f"p{summary.percentile:g}"
    # The rules let one scenario's result be worked out from another's log.
    if place.filed_under not in ("", scenario.replace("_", "")):
        choices["test"] = f"{choices['test']} filed under {place.filed_under}"
    return choices


def _length(summary: LoadGenSummary) -> str:
    # Submitters choose any time from the least upwards, so only a shorter one makes another problem.
    if summary.is_short:
        return f"{summary.min_duration_s:g} s"
    # Heat may slow ten minutes more than one, so an early release's full test is not ranked with today's.
    if summary.min_duration_s < FULL_DURATION_S:
        return f"full ({summary.full_duration_s:g} s)"
    return "full"


def _place(folder: PurePath) -> _Place:
    path = folder.as_posix()
    deps = {}
    if releases := _RELEASE.findall(path):
        deps["round"] = {"name": "MLPerf Inference", "version": releases[-1]}
    found = _LAYOUT.search(path)
    if not found:
        # Only the folder tells its model and system from another's.
        return _Place({"folder": path}, deps=deps)
    choices: dict[str, Scalar] = {"model": found["model"]}
    if found["division"]:
        choices["division"] = found["division"].lower()
    tests = [] if found["section"].lower() == "results" else [found["section"]]
    for name in PurePath(found["rest"] or "/").parts[1:]:
        if run := re.fullmatch(r"run_(\d{1,6})", name):
            if int(run[1]) != 1:
                choices["run"] = int(run[1])
        elif name.lower() != "performance":
            tests.append(name)
    choices["test"] = "/".join(tests) or _RESULT
    target = "/".join(filter(None, [found["submitter"], found["system"]]))
    return _Place(choices, target, found["scenario"].lower().replace("_", ""), deps)
