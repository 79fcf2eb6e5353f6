"""Every runtime, by the value of the choice `runtime`."""

from ckflow.nn.runtimes.armnn import ArmNn
from ckflow.nn.runtimes.base import Runtime
from ckflow.nn.runtimes.litert import LiteRt
from ckflow.nn.runtimes.onnxruntime import OnnxRuntime
from ckflow.nn.runtimes.opencl import OpenClRuntime

RUNTIMES: dict[str, Runtime] = {
    "litert": LiteRt(),
    "onnxruntime": OnnxRuntime(),
    "opencl": OpenClRuntime(),
    "armnn": ArmNn(),
}
