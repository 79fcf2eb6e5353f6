"""A made-up machine with NVIDIA GPUs, behind a stand-in for NVML."""

import subprocess
from pathlib import Path

from tests.helpers.trees import put

SOURCE = Path(__file__).with_name("nvml_stand_in.c")


def build_nvml(compiler, folder):
    subprocess.run([compiler, "-shared", "-fPIC", "-w", SOURCE, "-o", folder / "libnvidia-ml.so.1", "-lm"], check=True)
    return folder


class Gpus:
    """The files behind the stand-in. `root` is the machine's sysroot."""

    def __init__(self, root):
        self.root, self.folder = root, root / "gpus"
        put(root, {"/dev/nvidiactl": ""})
        self.set({"count": 1, "mhz": 1800, "celsius": 50, "watts": 300, "reasons": 0})

    def set(self, values):
        put(self.folder, {f"/{key}": value for key, value in values.items()})

    def using(self, *numbers, seconds=0.35, then=""):
        """A shell command that opens the driver and works on some GPUs."""
        arriving = "".join(f"echo $$ >> {self.folder}/{number}.computing; " for number in numbers)
        return f"exec 7< {self.root}/dev/nvidiactl; {arriving}{then}exec sleep {seconds}"
