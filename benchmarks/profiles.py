"""The `functions` profiler beside perf: python -m benchmarks.profiles"""

import json
import subprocess
from collections import Counter
from collections.abc import Sequence
from shlex import join

from benchmarks.harness import CKFLOW, print_rows, scratch_workspace
from ckflow.schema.profile import FUNCTIONS, rounds_of
from ckflow.store.experiments import Store
from ckflow.store.profiles import read_profile
from ckflow.util.workspace import Workspace
from tests.helpers.sampling import FIXTURES, compile_c, own_shares, perf_shares
from tests.helpers.symbols import listed_functions

TURNS, PERF_RUNS = 3, 5
LEAST_SHARE = 0.01


def our_shares(workspace: Workspace, words: Sequence[str]) -> Counter[str]:
    options = ["--profile", "--repetitions", "1", "--warmup", "0", "--max-time", "1", "--format", "json"]
    done = subprocess.run([*CKFLOW, "run", "--command", join(words), *options], capture_output=True, check=True)
    experiment, point = Store(workspace).find_point(json.loads(done.stdout)[0]["uid"])
    return own_shares(rounds_of(read_profile(experiment.contents, point, FUNCTIONS)))


def without_aliases(shares: Counter[str], binary: str) -> Counter[str]:
    """The two tools may choose different names of one function, such as write and __libc_write."""
    first_at: dict[int, str] = {}
    names = {name: first_at.setdefault(address, name) for address, _, name in listed_functions(binary)}
    merged: Counter[str] = Counter()
    for name, share in shares.items():
        merged["[vdso]" if name.startswith("__vdso") else names.get(name, name)] += share
    return merged


def row(workspace: Workspace, work: str, words: Sequence[str]) -> dict[str, object]:
    ours: Counter[str] = Counter()
    theirs: Counter[str] = Counter()
    for _ in range(TURNS):
        ours.update(our_shares(workspace, words))
        for _ in range(PERF_RUNS):
            theirs.update(perf_shares("perf", workspace.root, *words))
    ours, theirs = without_aliases(ours, words[0]), without_aliases(theirs, words[0])
    gaps = {name: abs(ours[name] / ours.total() - theirs[name] / theirs.total()) for name in {*ours, *theirs}}
    large = [name for name in ours if ours[name] >= LEAST_SHARE * ours.total()]
    worst = max(gaps, key=gaps.__getitem__)
    return {"work": work, "functions of 1% or more": len(large), "largest gap, points": 100 * gaps[worst], "in": worst}


def main() -> None:
    with scratch_workspace() as workspace:
        shares = compile_c(workspace.root / "shares", FIXTURES / "shares.c")
        tables = compile_c(workspace.root / "tables", "-static", FIXTURES / "tables.c")
        rows = [
            row(workspace, "a thread and a child", [str(shares), "300"]),
            row(workspace, "sorting, hashing, formatting and writing", [str(tables)]),
        ]
    print_rows(rows)


if __name__ == "__main__":
    main()
