"""Reading the runner's list of devices, and proving that one works."""

import json

import msgspec
import numpy as np

from ckflow.opencl.plan import Plan
from ckflow.schema.device import Device

_TYPE_BITS = {2: "cpu", 4: "gpu", 2 | 4 | 8: "simulator"}
_DEFAULT_BIT = 1
PROOF_SECONDS = 60
_PROOF = "kernel void twice(global float *x) { x[get_global_id(0)] *= 2.0f; }"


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
