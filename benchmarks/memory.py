"""Peak memory on the host and on a board, as the work grows tenfold: python -m benchmarks.memory

The work is scoring 5,000 and 50,000 images, and sending a file of 0.2 and 2 GB.
"""

import contextlib
import os
import subprocess
import time

import psutil
from PIL import Image

from benchmarks.harness import CKFLOW, print_rows, scratch_workspace, seconds
from ckflow.measure.locked_target import open_resolver
from ckflow.nn.formats.tflite_export import tflite_bytes
from ckflow.nn.mobilenets.generated import generate_graph
from ckflow.nn.tasks.images import generated_images
from ckflow.opencl.selection import OPENCL
from ckflow.schema.target import Target
from ckflow.util.workspace import Workspace
from tests.helpers.servers import Sshd


def peaks_mb(command: list[str], server: Sshd) -> tuple[float, float]:
    process, board = subprocess.Popen(command, stdout=subprocess.DEVNULL), 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with contextlib.suppress(psutil.Error):
            board = max(board, sum(one.memory_info().rss for one in psutil.Process(server.process.pid).children(True)))
        time.sleep(0.05)
    assert ended[1] == 0
    return ended[2].ru_maxrss / 1024, board / 2**20


def with_ratio(rows: list[dict], first_column: str) -> list[dict]:
    return [*rows, {first_column: "ratio", **{key: rows[1][key] / rows[0][key] for key in ("host MB", "board MB")}}]


def sending_rows(workspace: Workspace, server: Sshd) -> list[dict]:
    rows, large = [], workspace.root / "large"
    for size in (200_000_000, 2_000_000_000):
        with large.open("wb") as file:
            file.truncate(size)
        run = [*CKFLOW, "run", "-t", "board", "--repetitions=1", "--input", str(large), "--command", "true"]
        host, board = peaks_mb(run, server)
        rows.append({"file GB": size / 1e9, "host MB": host, "board MB": board})
        seconds([*CKFLOW, "clean", "-t", "board"])
    return rows


def main() -> None:
    with scratch_workspace() as workspace:
        (workspace.root / "net.tflite").write_bytes(tflite_bytes(generate_graph(1, 0.25, 128)))
        with open_resolver(workspace, Target()) as resolver:
            driver = resolver.resolve(OPENCL).path
        server, rows = Sshd(workspace.root / "sshd"), []
        try:
            server.add(workspace)
            seconds([*CKFLOW, "detect", "opencl", "-t", "board", "--path", driver])
            seconds([*CKFLOW, "detect", "weights", "--path", workspace.root / "net.tflite"])
            run = [
                *CKFLOW,
                "run",
                "mobilenets",
                "-t",
                "board",
                "-smultiplier=0.25",
                "-sresolution=128",
                "--repetitions=1",
            ]
            seconds(run)  # so that the driver's compiler is not counted
            for total in (5_000, 50_000):
                (folder := workspace.root / str(total) / "0").mkdir(parents=True)
                Image.fromarray(generated_images(1, 128)[0]).save(folder / "0.jpg")
                for number in range(1, total):
                    os.link(folder / "0.jpg", folder / f"{number}.jpg")
                seconds([*CKFLOW, "detect", "images", "--path", folder.parent])
                host, board = peaks_mb([*run, "-sbatch_count=all", f"--dep=images=images-{total}"], server)
                rows.append({"images": total, "host MB": host, "board MB": board})
            sent = sending_rows(workspace, server)
        finally:
            server.stop()
    print_rows(with_ratio(rows, "images"))
    print_rows(with_ratio(sent, "file GB"))


if __name__ == "__main__":
    main()
