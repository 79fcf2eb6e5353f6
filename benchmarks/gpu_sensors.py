"""A timeline of gemm on an NVIDIA GPU, beside nvidia-smi's own log: python -m benchmarks.gpu_sensors [DURATION]"""

import contextlib
import io
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import ckflow
from benchmarks.harness import CKFLOW, print_rows, scratch_workspace

GEMM = [*CKFLOW, "run", "gemm", "-s", "shape=8192x8192x8192", "-s", "precision=mixed", "--format", "json"]
#: The timeline's columns and reasons, each with nvidia-smi's name for it.
SENSORS = {
    "mhz": "clocks.sm",
    "memory_mhz": "clocks.mem",
    "c": "temperature.gpu",
    "w": "power.draw.instant",
    "memory_mb": "memory.used",
}
REASONS = {
    "power limit": ["clocks_event_reasons.sw_power_cap"],
    "too hot": ["clocks_event_reasons.sw_thermal_slowdown", "clocks_event_reasons.hw_thermal_slowdown"],
}
FIELDS = ["timestamp", "index", "utilization.gpu", *SENSORS.values(), *REASONS["power limit"], *REASONS["too hot"]]


@contextlib.contextmanager
def logging_to(path: Path) -> Iterator[None]:
    words = ["nvidia-smi", f"--query-gpu={','.join(FIELDS)}", "--format=csv,noheader,nounits", "--loop-ms=50"]
    with path.open("w") as file, subprocess.Popen(words, stdout=file) as logger:
        try:
            yield
            time.sleep(1)
        finally:
            logger.terminate()


def run_gemm(duration: str) -> tuple[dict, float]:
    """The point, and the share of one core that the reader of NVML took."""
    words = [*GEMM, "--duration", duration, "--warmup", "0", "-e", "sensors"]
    share, first_seen = 0.0, {}
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                printed, _ = process.communicate(timeout=2)
                break
            for other in psutil.process_iter(["name", "cpu_times"]):
                if other.info["name"].startswith("gpu_reader"):
                    now, cpu_s = time.monotonic(), sum(other.info["cpu_times"][:2])
                    then, cpu_then_s = first_seen.setdefault(other.pid, (now, cpu_s))
                    share = (cpu_s - cpu_then_s) / (now - then or 1)
    if process.returncode:
        sys.exit(process.returncode)
    return json.loads(printed)[0], share


def read_log(path: Path, index: int) -> pd.DataFrame:
    """The lines from the life of gemm's process. `s` counts from the start of its steady work."""
    whole_lines = path.read_text().rpartition("\n")[0]
    log = pd.read_csv(io.StringIO(whole_lines), names=FIELDS, skipinitialspace=True)
    log = log[log["index"] == index].copy()
    log["s"] = (pd.to_datetime(log.timestamp) - pd.to_datetime(log.timestamp.iloc[0])).dt.total_seconds()
    log = longest_stretch(log, log["memory.used"] > log["memory.used"].min() + 10)
    return log.assign(s=log.s - longest_stretch(log, log["utilization.gpu"] > 50).s.iloc[0])


def longest_stretch(log: pd.DataFrame, holds: pd.Series) -> pd.DataFrame:
    stretches = (holds != holds.shift()).cumsum()[holds]
    return log.loc[stretches.index[stretches == stretches.mode()[0]]]


def joules(log: pd.DataFrame) -> float:
    watts = log[SENSORS["w"]]
    return float((watts.rolling(2).mean() * log.s.diff()).sum())


def row(what: str, ours: float, theirs: float, gaps: pd.Series | None = None) -> dict[str, object]:
    facts = {"what": what, "ckflow": float(ours), "nvidia-smi": float(theirs)}
    facts["difference"] = f"{ours / theirs - 1:+.1%}" if theirs else ""
    return facts | {"median gap in a moment": None if gaps is None else float(gaps.abs().median())}


def compare(point: dict, name: str, timeline: pd.DataFrame, log: pd.DataFrame) -> list[dict[str, object]]:
    ends_s = timeline.elapsed_s.to_numpy()
    lengths_s = np.diff(ends_s, prepend=0)
    at_work = log[log.s.between(0, ends_s[-1])]
    moments = np.searchsorted(ends_s, at_work.s)
    rows = []
    for column, field in SENSORS.items():
        ours, theirs = timeline[f"{name}_{column}"], at_work[field].groupby(moments).mean()
        mean = np.average(ours.dropna(), weights=lengths_s[ours.notna()])
        rows.append(row(f"mean {name}_{column}", mean, at_work[field].mean(), (ours - theirs).dropna()))
    given = timeline.get("throttling", pd.Series([""] * len(timeline))).fillna("")
    for words, fields in REASONS.items():
        theirs = (at_work[fields] == "Active").any(axis=1).groupby(moments).any()
        rows.append(row(f"share of moments: {words}", given.str.contains(words).mean(), theirs.mean()))
    rows.append(row("joules of the timeline", (timeline[f"{name}_w"].bfill() * lengths_s).sum(), joules(at_work)))
    rows.append(row("energy_gpu_j", point["characteristics"]["energy_gpu_j"]["median"], joules(log)))
    return rows


def main() -> None:
    with scratch_workspace() as workspace:
        subprocess.run([*CKFLOW, "show", "platform"], check=True, stdout=subprocess.DEVNULL)  # finds OpenCL first
        with logging_to(workspace.root / "log.csv"):
            point, reader_share = run_gemm(sys.argv[1] if sys.argv[1:] else "60s")
        ((name, gpu),) = point["conditions"]["gpus"].items()
        log = read_log(workspace.root / "log.csv", int(name.removeprefix("gpu") or 0))
        timeline = ckflow.load("sensors", what="timeline").reset_index(drop=True)
    print_rows(compare(point, name, timeline, log), f"{gpu['model']}, for {timeline.elapsed_s.iloc[-1]:.0f} s")
    print(point["timeline"].get("verdict", ""), *point.get("warnings", []), sep="\n")
    print(f"The reader of NVML took {reader_share:.1%} of one core.")


if __name__ == "__main__":
    main()
