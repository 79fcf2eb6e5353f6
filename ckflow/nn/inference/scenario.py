"""MLPerf's scenarios: one test of a model under MLCommons' LoadGen, in the harness of any native runtime."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

from ckflow.formats.loadgen import DETAIL_FILE, FULL_DURATION_S, SUMMARY_FILE, read_loadgen_summary
from ckflow.hooks import Config, Invalid, Output, Setting, SingleTest, Trial, Unsupported, WrongResult
from ckflow.nn.formats.model import Arrays
from ckflow.nn.runtimes.native import NativeSession

from .choices import MAX_BATCH_SIZE, without
from .model_trial import ModelTrial

#: The samples in a query of multi stream, as mlperf.conf has it.
_MULTI_STREAM_SAMPLES = 8
#: Before a test, LoadGen makes the queries for this many times its duration.
_STREAM_SLACK, _OFFLINE_SLACK = 2, 1.1
#: The most memory that LoadGen was seen to take for each query and each sample that it makes.
_QUERY_BYTES, _SAMPLE_BYTES = 400, 150
#: A test may take this many times as long as expected, beyond --timeout. A hot board is slower than a cold one.
_TIME_MARGIN = 4


@dataclass(frozen=True)
class _Scenario:
    #: As mlperf.conf spells it.
    name: str
    metric: str
    #: The fewest queries that give early stopping an estimate. For offline, the samples that MLPerf's rules ask for.
    min_queries: int


_SCENARIOS = {
    "single_stream": _Scenario("SingleStream", "single_stream_ms", 64),
    "multi_stream": _Scenario("MultiStream", "multi_stream_ms", 662),
    "offline": _Scenario("Offline", "samples_per_s", 24_576),
}


@dataclass(frozen=True)
class SizeOfTest:
    """How much work a test is."""

    min_queries: int
    seconds: float
    #: Of LoadGen's own queries and records.
    memory_bytes: int


def with_scenario(choices: Config, note: Callable[[str], None]) -> Config:
    """The choices, less those of a scenario if there is none."""
    if choices.get("scenario", "none") != "none":
        return {"min_duration_s": FULL_DURATION_S, **choices}
    if choices.get("min_duration_s", FULL_DURATION_S) != FULL_DURATION_S:
        note("min_duration_s is ignored where there is no scenario. To keep an ordinary run going: --duration")
    return without(choices, "scenario", "min_duration_s")


def complete_scenario(setting: Setting) -> None:
    """Make one test of LoadGen the point's run, if it has a scenario."""
    if name := setting.choices.get("scenario"):
        setting.single_test = SingleTest(
            name=f"scenario={name}",
            metric=_SCENARIOS[name].metric,
            problem=("scenario", "min_duration_s"),
            outputs=(SUMMARY_FILE, DETAIL_FILE),
            length_advice="Give LoadGen's least time: -s min_duration_s=SECONDS",
        )


def size_of_test(scenario: str, min_duration_s: float, batch: int, fastest_ms: float, typical_ms: float) -> SizeOfTest:
    """What LoadGen will make of a scenario, if it is told to expect inferences of `fastest_ms`."""
    min_queries = _SCENARIOS[scenario].min_queries
    most_inferences = 1000 * min_duration_s / fastest_ms
    if scenario == "offline":
        if min_duration_s < FULL_DURATION_S:
            min_queries = batch
        samples = max(min_queries, _OFFLINE_SLACK * most_inferences * batch)
        return SizeOfTest(min_queries, samples / batch * typical_ms / 1000, round(samples * _SAMPLE_BYTES))
    samples_in_query = _MULTI_STREAM_SAMPLES if scenario == "multi_stream" else 1
    inferences_in_query = math.ceil(samples_in_query / batch)
    queries = max(min_queries, _STREAM_SLACK * most_inferences / inferences_in_query)
    seconds = max(min_duration_s, min_queries * inferences_in_query * typical_ms / 1000)
    return SizeOfTest(min_queries, seconds, round(queries * (_QUERY_BYTES + samples_in_query * _SAMPLE_BYTES)))


class ScenarioTrial:
    """A `ModelTrial` whose timed run is a test of LoadGen. Raises `Unsupported` for one that cannot be."""

    def __init__(self, trial: Trial, measured: ModelTrial) -> None:
        self._trial, self._measured = trial, measured
        self._scenario: str = trial.choices["scenario"]
        if not isinstance(measured.session, NativeSession):
            raise Unsupported(
                f"{trial.choices['runtime']} cannot run scenario={self._scenario}: "
                "LoadGen drives only the runtimes that have a native harness, such as litert and onnxruntime"
            )
        if "batch_size" not in trial.choices:
            raise Unsupported(
                f"a scenario counts samples, and this model's batch is unknown or over {MAX_BATCH_SIZE}. "
                "If the batch is its first axis, give the size: -s batch_size=N"
            )
        self._batch: int = trial.choices["batch_size"]
        if self._scenario == "single_stream" and self._batch > 1:
            raise Unsupported(f"a query of single_stream is one sample, and this model's batch is {self._batch}")

    def prepare(self, inputs: Arrays) -> None:
        """Take one ordinary run, which sizes the test and finds wrong outputs before it, and then set up the test."""
        trial = self._trial
        self._measured.prepare(inputs)
        # The test itself is not observed, so this run shows which files it reads.
        trial.call(trial.command)
        latencies_ms = self._measured.metrics(trial.call(trial.command, observe=False))["latency_ms"]
        # LoadGen ends too early if it is told of a slower model than it meets, so it is told of the fastest inference.
        fastest_ms = min(ms for ms in latencies_ms if ms)
        min_duration_s = trial.choices["min_duration_s"]
        typical_ms = statistics.mean(latencies_ms)
        size = size_of_test(self._scenario, min_duration_s, self._batch, fastest_ms, typical_ms)
        try:
            trial.require_room(memory_bytes=size.memory_bytes)
        except Unsupported as error:
            advice = "LoadGen makes all its queries before it starts, so lower min_duration_s"
            raise Unsupported(f"{error.message.rstrip('.')}. {advice}") from None
        trial.note(f"LoadGen's test of {self._scenario} should take about {size.seconds:.0f} s.")
        trial.timeout_s += _TIME_MARGIN * size.seconds
        library = PurePosixPath(trial.deps["loadgen"].data["library"]).name
        words = [f"{trial.library_folder('loadgen')}/{library}", _SCENARIOS[self._scenario].name, min_duration_s]
        words += [size.min_queries, fastest_ms, self._batch]
        trial.command = [*trial.command, *map(str, words)]

    def metrics(self, output: Output) -> dict[str, float]:
        """LoadGen's figures, if the outputs are right. Raises `Invalid` if LoadGen says that the test is."""
        trial = self._trial
        self._measured.metrics(output)  # checks the outputs from before and after the test
        try:
            summary = read_loadgen_summary(trial.fetch(SUMMARY_FILE).decode(errors="replace"))
        except ValueError as error:
            raise WrongResult(f"cannot read LoadGen's {SUMMARY_FILE}: {error}", output.log) from None
        trial.details["mlperf"] = summary.verdict()
        trial.details["shown"].append("mlperf")
        trial.warnings += summary.warnings()
        if not summary.is_valid:
            message = summary.refusal()
            if "Min duration" in summary.unmet:
                message += ". The model ran faster than just before the test. Steady the machine, and measure again"
            raise Invalid(message)
        return summary.figures
