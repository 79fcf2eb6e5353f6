"""What tuning gains on a network whose default tilings are poor: python -m benchmarks.network [ROUNDS]"""

import json
import subprocess
import sys

from benchmarks.harness import CKFLOW, in_turn, print_rows, scratch_workspace, seconds
from tests.integration.tuning.test_tune import plant_slow_default
from tests.support import median

NETWORK = ["mobilenets", "-s", "multiplier=0.25", "-s", "resolution=128"]


def latency_ms(*flags: str) -> float:
    command = [*CKFLOW, "run", *NETWORK, "--repetitions", "1", "--again", "--format", "json", *flags]
    (point,) = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return median(point, "latency_ms")


def main(rounds: int) -> None:
    with scratch_workspace() as workspace:
        plant_slow_default(workspace)
        seconds([*CKFLOW, "tune", *NETWORK, "--budget", "1", "--strategy", "grid"])
        ms = in_turn({"tuned": latency_ms, "untuned": lambda: latency_ms("--no-tuned")}, rounds)
    print_rows([{**ms, "speed ratio": ms["untuned"] / ms["tuned"]}], "Milliseconds a batch")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
