"""Asking a target's OpenCL library which devices it has, and proving that one works, outside any measurement."""

import json
import signal
from dataclasses import dataclass
from shlex import join, quote

import msgspec
import numpy as np

from ckflow.opencl.execution import new_folder, stage_plan
from ckflow.opencl.outcome import read_outcome
from ckflow.opencl.plan import Plan
from ckflow.opencl.probes import unanswered
from ckflow.schema.device import Device
from ckflow.transport.link import Link
from ckflow.util.errors import Crashed, PointError

_TYPE_BITS = {2: "cpu", 4: "gpu", 2 | 4 | 8: "simulator"}
_DEFAULT_BIT = 1
PROOF_SECONDS = 60
_PROOF = "kernel void twice(global float *x) { x[get_global_id(0)] *= 2.0f; }"
#: The runner ends itself sooner; this is for a process that a driver keeps from ending.
_TIMEOUT_S = 90
#: In place of the shell's "Alarm clock", which is all that it says when the runner ends itself.
_TOO_SLOW = "the driver passed its time limit; if the target is busy, detect it again when the target is idle"


def read_devices(results: bytes) -> list[Device]:
    """The devices in the runner's list, which has one JSON record a line."""
    devices = []
    for line in results.split(b"\n")[:-1]:
        record = {key: value.strip() if isinstance(value, str) else value for key, value in json.loads(line).items()}
        record["type"] = _TYPE_BITS.get(int(record["type"]) & ~_DEFAULT_BIT, "accelerator")
        record["fp16"] = "cl_khr_fp16" in record["extensions"].split()  # until it has been probed
        record["unified_memory"] = bool(record["unified_memory"])
        devices.append(msgspec.convert(record, Device))
    return devices


def proof_plan(device: Device) -> Plan:
    """Build and run one kernel: some drivers list a device and then fail every build."""
    plan = Plan(device)
    plan.case("proof", PROOF_SECONDS)
    values = np.arange(16, dtype=np.float32)
    buffer = plan.upload(values)
    plan.run([plan.kernel(_PROOF, "twice", [buffer], [len(values)], [1])])
    plan.expect("a test kernel", buffer, plan.data(values * 2), tolerance=0)
    return plan


@dataclass(frozen=True)
class Prober:
    """A way to list and try the devices of one OpenCL library on a target."""

    link: Link
    runner: str
    library: str
    #: Shell text that sets up the driver's environment.
    setup: str = ""

    def devices(self) -> tuple[list[Device], str]:
        """The devices listed, and why if there are none."""
        words = [*self.link.target.launcher, self.runner, "devices", self.library]
        results, said = self._call(words, new_folder(f"{self.link.file_cache.root}/probes"))
        return read_devices(results), said

    def fault(self, device: Device) -> PointError | None:
        """Why a device cannot build and run a kernel, if it cannot."""
        return self._failure(proof_plan(device))

    def probed(self, device: Device) -> Device:
        """The device with the answers to the probes that it has not yet run."""
        for probe in unanswered(device):
            is_able = probe.applies(device)
            if is_able:
                # Each has a process of its own, because a compiler may crash on what it does not know.
                plan = Plan(device)
                plan.case("proof", PROOF_SECONDS)
                probe.add_steps(plan)
                failure = self._failure(plan)
                if failure and failure.message == _TOO_SLOW:
                    break  # that is no answer, so it is asked again on its next use
                is_able = failure is None
            device = msgspec.structs.replace(device, **{probe.field: is_able}, probed=(*device.probed, probe.field))
        return device

    def _failure(self, plan: Plan) -> PointError | None:
        folder = new_folder(f"{self.link.file_cache.root}/probes")
        results, said = self._call(stage_plan(plan, self.runner, self.library, self.link, folder), folder)
        outcome = read_outcome(plan, results, Crashed(said or "it hung or crashed"))
        return outcome.failure or outcome.cases["proof"].failure

    def _call(self, words: list[str], folder: str) -> tuple[bytes, str]:
        done = self.link.transport.run(
            f'{self.setup}d={quote(folder)}; mkdir -p "$d"; CKFLOW_RESULT="$d/result" {join(words)} >&2\n'
            f"[ $? != {128 + signal.SIGALRM} ] || echo {quote(_TOO_SLOW)} >&2\n"
            'cat "$d/result" 2>/dev/null; rm -rf "$d"',
            _TIMEOUT_S,
        )
        return done.stdout.encode(), "".join(done.stderr.strip().splitlines()[-1:]).removeprefix("runner: ")
