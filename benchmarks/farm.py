"""How busy a farm keeps 16 boards, each a real sshd on loopback: python -m benchmarks.farm"""

from benchmarks.harness import CKFLOW, print_rows, scratch_workspace, seconds
from ckflow.schema.target import save_target
from tests.helpers.lab import Lab
from tests.helpers.servers import Sshd

BOARDS, EACH = 16, 80


def sweep_s(points: int, *where: str) -> float:
    words = ["--command", "sleep 1; : {n}", "-s", f"n=1..{points}", "--repetitions", "1", "--warmup", "0"]
    return seconds([*CKFLOW, "run", *words, "--split", *where])


def main() -> None:
    with scratch_workspace() as workspace:
        servers, lab = [Sshd(workspace.root / f"board{number}") for number in range(BOARDS)], Lab(workspace.root)
        try:
            targets = [server.target(f"b{number}", tags=("rack",)) for number, server in enumerate(servers)]
            for target in targets:
                save_target(workspace, target)
            rows = []
            for way, where in {"one host": ["-t", "rack"], "Dask": ["--scheduler", lab.address]}.items():
                if way == "Dask":
                    lab.offer(*targets)
                sweep_s(BOARDS, *where)  # builds and sends the stopwatch, which a board gets only once
                taken = sweep_s(BOARDS * EACH, *where)
                rows.append(
                    {
                        "way": way,
                        "seconds": taken,
                        "ideal": EACH,
                        "efficiency": EACH / taken,
                    }
                )
        finally:
            lab.stop()
            for server in servers:
                server.stop()
    print_rows(rows, f"{BOARDS * EACH} points of one second on {BOARDS} boards: the whole command")


if __name__ == "__main__":
    main()
