"""The mlperf_log_summary.txt that MLCommons' LoadGen writes, as each release since 0.5 words it."""

import math
import re
from dataclasses import dataclass

from ckflow.schema.program import Metric

SUMMARY_FILE = "mlperf_log_summary.txt"
DETAIL_FILE = "mlperf_log_detail.txt"
TITLE = "MLPerf Results Summary"
#: What MLPerf's rules have asked of a test since its release 1.0.
FULL_DURATION_S = 600
_FULL_DURATION_BEFORE_1_0_S = 60

_LATENCY, _RATE = Metric("ms", "lower"), Metric("1/s", "higher")
#: Every figure that a summary can give.
METRICS = {
    "single_stream_ms": _LATENCY,
    "multi_stream_ms": _LATENCY,
    "streams": Metric("", "higher"),
    "tokens_per_s": _RATE,
    "samples_per_s": _RATE,
    "plain_percentile_ms": _LATENCY,
    "mean_query_ms": _LATENCY,
    "mean_ttft_ms": _LATENCY,
    "mean_token_ms": _LATENCY,
}
_SCENARIOS = {"singlestream": "single_stream", "multistream": "multi_stream", "server": "server", "offline": "offline"}
_NUMBER = r"(\d+(?:\.\d+)?(?:e[+-]?\d+)?)"
_NS_IN_MS = 1e6


@dataclass(frozen=True)
class LoadGenSummary:
    """What LoadGen found in one test of performance."""

    #: single_stream, multi_stream, server or offline.
    scenario: str
    #: By metric. The first is the one by which MLPerf ranks the scenario.
    figures: dict[str, float]
    is_valid: bool
    #: The conditions that the test did not meet, in LoadGen's words, such as "Min duration".
    unmet: list[str]
    min_duration_s: float
    #: How many LoadGen logged. They do not count in its verdict.
    errors: int
    #: The least time that the rules of its release ask.
    full_duration_s: float
    #: That of a stream's latency. MLPerf's suites differ in it.
    percentile: float | None
    #: Whether the name of its system says so, as in ckflow's own logs.
    is_unofficial: bool

    @property
    def is_short(self) -> bool:
        """Whether it was asked to last less than MLPerf's rules ask."""
        return self.min_duration_s < self.full_duration_s

    def verdict(self) -> str:
        """LoadGen's verdict in a few words, for a table."""
        words = ["VALID" if self.is_valid else "INVALID"]
        if self.is_short:
            words.append("short")
        if self.is_unofficial:
            words.append("unofficial")
        return ", ".join(words)

    def refusal(self) -> str:
        """The message of a test that is not valid. It has the figure, which is not stored as one."""
        name, value = next(iter(self.figures.items()))
        unmet = ", ".join(self.unmet).lower() or "its conditions"
        return f"LoadGen calls the test INVALID, so its {name} of {value:.4g} does not count. Not satisfied: {unmet}"

    def warnings(self) -> list[str]:
        """What must be said wherever its figures are shown."""
        found = []
        if self.is_short:
            # One note stands for tests of several lengths, so it leaves each one's length to its point.
            found.append(
                f"short test: LoadGen was asked for less than the {self.full_duration_s:g} s of MLPerf's rules. "
                "Heat may slow a longer one."
            )
        if self.errors:
            found.append(f"LoadGen's errors: it logged {self.errors}, which {DETAIL_FILE} has.")
        return found


def read_loadgen_summary(text: str, release: str = "") -> LoadGenSummary:
    """The test that the text of a summary describes. Raises ValueError unless that is one whole test of performance.

    `release` is MLPerf's, such as 0.7, which a summary does not state. Without it, today's rules apply.
    """
    text = "\n".join(" ".join(line.split()) for line in text.splitlines())
    if (tests := text.count(TITLE)) != 1:
        raise ValueError(f"it holds {tests} of LoadGen's summaries, and not one")
    head, _, rest = text.partition("Additional Stats")
    stats, _, parameters = rest.partition("Test Parameters Used")
    # This line follows the last one that is needed, which could otherwise lack some digits.
    if "max_duration" not in parameters:
        raise ValueError("it is cut off")
    named = _word(head, "Scenario")
    scenario = _SCENARIOS.get(named.replace(" ", "").lower())
    if not scenario:
        raise ValueError(f"its scenario, {named[:40]!r}, is unknown")
    verdict = _word(head, "Result is")
    if verdict not in ("VALID", "INVALID"):
        raise ValueError(f"its verdict, {verdict[:40]!r}, is unknown")
    errors = re.search(r"^(\d{1,9}) ERRORS? encountered", parameters, re.MULTILINE)
    percentile = re.search(r"^(\d{1,3}(?:\.\d+)?)th percentile latency", head, re.MULTILINE)
    return LoadGenSummary(
        scenario=scenario,
        figures=_latencies(scenario, head, stats) if scenario.endswith("stream") else _rates(head, stats),
        is_valid=verdict == "VALID",
        unmet=re.findall(r"^([\w ]+) satisfied ?: NO$", head, re.MULTILINE),
        min_duration_s=_needed(parameters, r"min_duration \(ms\)", "min_duration") / 1000,
        errors=int(errors[1]) if errors else 0,
        full_duration_s=_FULL_DURATION_BEFORE_1_0_S if release.startswith("0.") else FULL_DURATION_S,
        percentile=float(percentile[1]) if percentile else None,
        is_unofficial=bool(re.search(r"^SUT name ?:.*\(unofficial\)$", head, re.MULTILINE)),
    )


def _latencies(scenario: str, head: str, stats: str) -> dict[str, float]:
    # Before release 2.0, multi stream asked how many samples fit in a fixed interval.
    if (streams := _number(head, "Samples per query")) is not None:
        return {"streams": streams}
    plain_ns = _needed(head, r"[\d.]+th percentile latency \(ns\)", "percentile of latency")
    # Before release 2.0 there was no early stopping, and MLPerf's figure was the plain percentile.
    # With tokens, the estimates are of the first token and the later ones, and MLPerf takes the plain percentile too.
    _, _, early_stopping = head.partition("\nEarly Stopping Result:")
    # Single stream gives its own percentile first, and then the 99th.
    estimate_ns = _number(early_stopping, r"\* Early stopping [\d.]+th percentile estimate")
    figures = {
        f"{scenario}_ms": (plain_ns if estimate_ns is None else estimate_ns) / _NS_IN_MS,
        "plain_percentile_ms": plain_ns / _NS_IN_MS,
        "mean_query_ms": _needed(stats, r"Mean latency \(ns\)", "mean latency") / _NS_IN_MS,
    }
    return figures | _token_latencies(stats)


def _rates(head: str, stats: str) -> dict[str, float]:
    figures = {}
    tokens_per_s = _number(head, r"(?:Completed t|T)okens per second(?: \(inferred\))?")
    if tokens_per_s is not None:
        figures["tokens_per_s"] = tokens_per_s
    # Server's figure was the scheduled rate, and is now the completed one. Each release has its own in the head.
    figures["samples_per_s"] = _needed(head, r"(?:Scheduled s|Completed s|S)amples per second", "samples per second")
    return figures | _token_latencies(stats)


def _token_latencies(stats: str) -> dict[str, float]:
    labels = {"mean_ttft_ms": "First Token latency", "mean_token_ms": "Time (?:to|per) Output Token"}
    figures = {}
    for name, label in labels.items():
        if (ns := _number(stats, rf"Mean {label} \(ns\)")) is not None:
            figures[name] = ns / _NS_IN_MS
    return figures


def _word(section: str, label: str) -> str:
    match = re.search(rf"^{label} ?: (.+)$", section, re.MULTILINE)
    if not match:
        raise ValueError(f"it has no line '{label}'")
    return match[1]


def _number(section: str, label: str) -> float | None:
    """From the first line with this label, which is a regular expression. None if there is no such line."""
    line = re.search(rf"^{label} ?:(.*)$", section, re.MULTILINE)
    if not line:
        return None
    if not re.fullmatch(_NUMBER, line[1].strip()) or not math.isfinite(float(line[1])):
        raise ValueError(f"its line {line[0][:80]!r} does not end in a number")
    return float(line[1])


def _needed(section: str, label: str, what: str) -> float:
    number = _number(section, label)
    if number is None:
        raise ValueError(f"it gives no {what}")
    return number
