"""`show experiment points` on large experiments: python -m benchmarks.listing"""

import resource
import sys

import msgspec

from benchmarks.harness import CKFLOW, in_turn, print_rows, scratch_workspace, seconds
from ckflow.schema.point import new_uid, now
from ckflow.store.experiments import Store
from ckflow.store.points import encode_point

PARSING = "import glob, json, sys\nfor path in glob.glob(sys.argv[1] + '/*.json'): json.load(open(path))"


def main() -> None:
    rows, written = [], 0
    with scratch_workspace() as workspace:
        seconds([*CKFLOW, "run", "sum", "-e", "seed", "--repetitions", "8"])
        (seed,), large = Store(workspace).open("seed").points(), Store(workspace).create("large")
        for total in (10_000, 100_000):
            for number in range(written, total):
                choices = {**seed.choices, "size": number}
                point = msgspec.structs.replace(seed, uid=new_uid(), created=now(), choices=choices)
                (large.folder / f"{point.uid}.json").write_bytes(encode_point(point))
            written = total
            contenders = {
                "ckflow s": lambda: seconds([*CKFLOW, "show", "experiment", "points", "large"]),
                "json.load alone s": lambda: seconds([sys.executable, "-c", PARSING, large.folder]),
            }
            times = in_turn(contenders, 5 if total == 10_000 else 1)
            peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10
            ratio = times["json.load alone s"] / times["ckflow s"]
            rows.append({"points": total, **times, "speed ratio": ratio, "peak MB": peak_mb})
    print_rows(rows)


if __name__ == "__main__":
    main()
