"""The metrics of each timed run."""

import functools
import math
import statistics
from typing import Any

from ckflow.hooks import Output, Trial

from .logits import LogitCheck
from .runs import Arrays, TargetHarness
from .work import Work

#: Their median is taken off every run's energy, so its error would not show in the interval.
_BASELINES = 3
#: The share of the new tokens' energy by which the baselines may differ.
_MAX_BASELINE_SPREAD = 0.1
#: Over a duration, the energy of a prompt is found from as many as take this long.
_PROMPTS_MS = 2000


class Timing:
    """Reads the timed runs of one point."""

    def __init__(self, trial: Trial, harness: TargetHarness, work: Work, check: LogitCheck) -> None:
        self._trial, self._harness, self._work, self._check = trial, harness, work, check
        #: Whether each run has shown any energy.
        self._had_energy: set[bool] = set()

    def metrics(self, output: Output) -> dict[str, Any]:
        """Raises `WrongResult` if the run's logits differ from the host's."""
        arrays = self._harness.read(output).arrays
        self._check.check(arrays)
        self._check_threads(arrays)
        metrics: dict[str, Any] = {"load_ms": arrays["load_ms"]}
        if "prompt_ms" in arrays:
            metrics["ttft_ms"] = arrays["ttft_ms"]
            metrics["prefill_tokens_per_s"] = 1000 * self._work.prompt_tokens / arrays["prompt_ms"]
        if "token_ms" in arrays:
            metrics["token_ms"] = arrays["token_ms"]
            # token_ms may be only a sample of them.
            tokens = arrays["passes"].item() * self._work.new_tokens
            metrics["decode_tokens_per_s"] = 1000 * tokens / arrays["all_tokens_ms"].item()
            if output.energy_lacks_gpu:
                self._warn("GPU energy: the board's sensors leave out the NVIDIA GPU, so there is no token_mj.")
            elif (spent_j := self._energy_of_new_tokens(output.energy_j, arrays)) is not None:
                metrics["token_mj"] = 1000 * spent_j / tokens
        return metrics

    def _check_threads(self, arrays: Arrays) -> None:
        """Some builds do not pass the number of threads on to their BLAS."""
        busy_cpus = arrays["pass_cpu_ms"].sum() / arrays["pass_ms"].sum()
        # A brief pass is within the error of the kernel's accounts.
        if busy_cpus > int(self._trial.details["threads_used"]) + 0.25 and arrays["pass_ms"].sum() > 100:
            self._warn("more threads: more CPUs were busy than `threads` says. A BLAS or a driver may have its own.")

    def _energy_of_new_tokens(self, run_j: float | None, arrays: Arrays) -> float | None:
        """It may be zero or less. Leaving such runs out would raise the median."""
        self._had_energy.add(run_j is not None)
        if len(self._had_energy) > 1:
            self._warn("coarse sensor: it showed nothing for some runs, so token_mj may be too high. Raise new_tokens.")
        if run_j is None:
            return None
        baselines = self._baselines_j(int(arrays["passes"].item()), arrays["other_ms"].item())
        if len(baselines) < _BASELINES:
            self._warn("coarse sensor: it showed no energy for a run without new tokens, so there is no token_mj.")
            return None
        spent_j = run_j - statistics.median(baselines)
        if spent_j <= 0:
            self._warn("coarse sensor: token_mj is zero or less in some runs, so it is mostly noise. Raise new_tokens.")
        elif max(baselines) - min(baselines) > _MAX_BASELINE_SPREAD * spent_j:
            self._warn("rough energy: loading and the prompt vary by over a tenth of token_mj. Raise new_tokens.")
        return spent_j

    def _baselines_j(self, passes: int, other_ms: float) -> list[float]:
        """The energies of processes that do all but the new tokens, in which a run's passes spent `other_ms`.

        A baseline is not stretched to a duration. What a few more passes add to it is scaled up to all of them.
        """
        has_other_work = self._work.prompt_tokens or self._work.filled_tokens
        if passes == 1 or not has_other_work:
            return self._single_baselines_j
        further = min(passes - 1, math.ceil(_PROMPTS_MS * passes / other_ms))
        baselines = []
        for _ in range(_BASELINES):
            # Side by side, so that the board is as hot for both.
            single_j, longer_j = self._baseline_j(1), self._baseline_j(1 + further)
            if single_j is not None and longer_j is not None:
                baselines.append(single_j + (longer_j - single_j) * (passes - 1) / further)
        return baselines

    @functools.cached_property
    def _single_baselines_j(self) -> list[float]:
        """They run only once a run has shown sensors."""
        energies = [self._baseline_j(1) for _ in range(_BASELINES)]
        return [energy for energy in energies if energy is not None]

    def _baseline_j(self, passes: int) -> float | None:
        return self._harness.call("baseline", passes=passes).output.energy_j

    def _warn(self, warning: str) -> None:
        if warning not in self._trial.warnings:
            self._trial.warnings.append(warning)
