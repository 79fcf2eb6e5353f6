"""Peak memory when scoring 5,000 and 50,000 images, on the host and on a board: python -m benchmarks.memory"""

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
from tests.helpers.servers import Sshd


def peaks_mb(command: list[str], server: Sshd) -> tuple[float, float]:
    process, board = subprocess.Popen(command, stdout=subprocess.DEVNULL), 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with contextlib.suppress(psutil.Error):
            board = max(board, sum(one.memory_info().rss for one in psutil.Process(server.process.pid).children(True)))
        time.sleep(0.05)
    assert ended[1] == 0
    return ended[2].ru_maxrss / 1024, board / 2**20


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
        finally:
            server.stop()
    print_rows([*rows, {"images": "ratio", **{key: rows[1][key] / rows[0][key] for key in ("host MB", "board MB")}}])


if __name__ == "__main__":
    main()
