"""How well each strategy searches exhaustively measured spaces: python -m benchmarks.search FILE.csv..."""

import statistics
import sys
from pathlib import Path

from benchmarks.harness import print_rows
from tests.helpers.recorded import Recorded

WAYS = {"random": ("random", 1), "guided, one at a time": ("guided", 1), "guided, eight at a time": ("guided", 8)}


def main() -> None:
    rows = []
    for path in map(Path, sys.argv[1:]):
        recorded = Recorded(path)
        shares = {
            label: statistics.median(recorded.share_found(name, seed, at_once) for seed in range(20))
            for label, (name, at_once) in WAYS.items()
        }
        rows.append({"space": path.stem, **shares})
    print_rows(rows, "The share of the best speed found in 100 evaluations: the median of 20 seeds")


if __name__ == "__main__":
    main()
