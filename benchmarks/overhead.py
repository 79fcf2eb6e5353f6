"""ckflow's own cost: python -m benchmarks.overhead"""

import sys

from benchmarks.harness import CKFLOW, in_turn, print_rows, scratch_workspace, seconds
from tests.helpers.servers import Sshd

POINTS = 200


def point_ms(*options: str) -> float:
    """The cost of one more point of three runs of `true`. Starting up is paid once, and left out."""

    def sweep(points: int) -> float:
        words = ["--command", "true {n}", "-s", f"n=1..{points}", "--repetitions", "3", "--warmup", "0"]
        return seconds([*CKFLOW, "run", *words, *options])

    return 1000 * (sweep(POINTS + 1) - sweep(1)) / POINTS


def loop_ms() -> float:
    return 1000 * seconds(["sh", "-c", f"for i in $(seq {3 * POINTS}); do /bin/true; done"]) / POINTS


def row(work: str, peer: str, times: dict[str, float]) -> dict[str, object]:
    ratio = times["peer"] / times["ckflow"]
    return {"work": work, "ckflow ms": times["ckflow"], "peer": peer, "peer ms": times["peer"], "speed ratio": ratio}


def main() -> None:
    with scratch_workspace() as workspace:
        seconds([*CKFLOW, "run", "--command", "true", "--repetitions", "1"])
        starting = {
            "ckflow": lambda: 1000 * seconds([*CKFLOW, "--help"]),
            "peer": lambda: 1000 * seconds([sys.executable, "-c", "import click"]),
        }
        rows = [
            row("--help", "importing click", in_turn(starting, 15)),
            row("a point of three runs", "a shell loop", in_turn({"ckflow": point_ms, "peer": loop_ms}, 3)),
        ]
        server = Sshd(workspace.root / "sshd")
        try:
            server.add(workspace)
            seconds([*CKFLOW, "run", "-t", "board", "--command", "true", "--repetitions", "1"])
            login = ["ssh", *(f"-o{option}" for option in server.options()), "-p", server.port, "127.0.0.1", "true"]
            remote = {"ckflow": lambda: point_ms("-t", "board"), "peer": lambda: 1000 * seconds(login)}
            rows.append(row("the same over ssh", "one ssh login", in_turn(remote, 3)))
        finally:
            server.stop()
    print_rows(rows)


if __name__ == "__main__":
    main()
