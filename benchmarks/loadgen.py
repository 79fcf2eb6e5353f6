"""LoadGen's single stream beside ckflow's own 90th percentile: python -m benchmarks.loadgen MODEL..."""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import click
import msgspec

from benchmarks.harness import CKFLOW, print_rows, scratch_workspace
from ckflow.analysis.stats.summary import tail_of
from ckflow.schema.point import Characteristic


def measure(model: Path, threads: int, *words: str) -> dict[str, Any]:
    """One point. A test that LoadGen calls INVALID ends the benchmark."""
    command = [*CKFLOW, "run", str(model), "-s", f"threads={threads}", "--again", "--yes", "--format", "json", *words]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    (point,) = json.loads(done.stdout)
    return point


def own_p90_ms(point: dict[str, Any]) -> float:
    tail = tail_of(msgspec.convert(point["characteristics"]["latency_ms"], Characteristic), "p90")
    return tail.median if tail else sys.exit("The model is too slow for its runs to give a 90th percentile.")


def compare(model: Path, seconds: int, rounds: int, threads: int) -> dict[str, Any]:
    """The two take turns, so that a change in the machine's load hits both."""
    tests, own_ms = [], []
    for _ in range(rounds):
        tests.append(measure(model, threads, "-s", "scenario=single_stream", "-s", f"min_duration_s={seconds}"))
        # An ordinary run times for up to a second.
        own_ms.append(own_p90_ms(measure(model, threads, "--repetitions", str(min(seconds, 60)))))
    row = {"model": model.name, "runtime": tests[0]["choices"]["runtime"], "verdict": tests[0]["details"]["mlperf"]}
    for metric in ("single_stream_ms", "plain_percentile_ms"):
        row[metric] = statistics.median(test["characteristics"][metric]["median"] for test in tests)
    row["own p90 ms"] = statistics.median(own_ms)
    row["own / single_stream"] = row["own p90 ms"] / row["single_stream_ms"]
    return row


@click.command()
@click.argument("models", nargs=-1, required=True, type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--seconds", default=10, help="The least time of each test. MLPerf's is 600.")
@click.option("--rounds", default=5)
@click.option("--threads", default=1)
def main(models: tuple[Path, ...], seconds: int, rounds: int, threads: int) -> None:
    with scratch_workspace():
        print_rows([compare(model, seconds, rounds, threads) for model in models])


if __name__ == "__main__":
    main()
