"""ONNX Runtime, whose back ends are its execution providers."""

import json
import re
import statistics
from collections import Counter
from typing import Any

from ckflow.hooks import Output, Trial
from ckflow.nn.formats.model import Arrays, Model
from ckflow.nn.runtimes.base import IN_HALVES, ON_OFF, Option, Options, Runtime
from ckflow.nn.runtimes.native import NativeSession, reports

_CPU = "CPUExecutionProvider"
_MISSING_OPERATOR = re.compile(
    r"implementation for (\S+?)\(\d+\) node|error: (\S+?)\(-?\d+\) is not a registered|No Op registered for (\S+)"
)
#: The operators that do most of a network's arithmetic, such as FusedConv, QGemm and MatMulInteger.
_WEIGHTED = re.compile("Conv|Gemm|MatMul|Attention|LSTM|GRU")
_PRECISIONS = {"float": "fp32", "float16": "fp16", "double": "fp64", "bfloat16": "bf16"}
_HALVES = re.compile(r"fp?16", re.IGNORECASE)
_MOST_NAMED = 5
_NODE_TIME = "_kernel_time"


class OnnxRuntimeSession(NativeSession):
    """One model in ONNX Runtime."""

    name = "onnxruntime"

    def explain(self, message: str, log: str) -> str:
        """The message of `Unsupported`, which opens with the name of a missing operator."""
        if missing := _MISSING_OPERATOR.search(message):
            operator = missing[1] or missing[2] or missing[3]
            return f"onnxruntime has no operator {operator} for this model's types and opset"
        return super().explain(message, log)

    def inspect(self, inputs: Arrays) -> None:
        """Take the profile, which alone tells where and in which types the nodes ran."""
        self.profile(inputs)

    def layers(self, output: Output, profile_name: str) -> list[dict[str, Any]]:
        """A row for each node of the optimised graph. This also sets the precision and warns of a fall back."""
        if not reports(output.log, "profile"):
            self.warn("no profile: this build cannot tell which provider and precision it used.")
            return []
        events = json.loads(self.trial.fetch(profile_name).decode(errors="replace"))
        nodes = {
            _layer_of(event): event["args"] | {"name": event["name"].removesuffix(_NODE_TIME)}
            for event in filter(_is_node_time, events)
        }
        self._warn_of_fall_back(list(nodes.values()))
        self.precision = _precision(list(nodes.values()), self.model) or self.precision
        self._doubt_the_precision(list(nodes.values()))
        # The file starts with the warm-up.
        inferences = own_times(events)[-int(reports(output.log, "profiled-runs")[0]) :]
        if not inferences:
            raise ValueError("it holds no whole inference")
        return [
            {"layer": name, "type": node["op_name"], "ms": statistics.median(us[name] for us in inferences) / 1000}
            for name, node in nodes.items()
        ]

    def _doubt_the_precision(self, nodes: list[dict[str, Any]]) -> None:
        """A provider's options may change the type that it computes in, inside nodes that the profile cannot see."""
        if not any(key.startswith("provider.") for key in self.options.own):
            return
        # A node that a provider has compiled is named after it.
        if any(node["provider"] != _CPU and node["provider"] in node["name"] for node in nodes):
            self.precision = "unknown"
            asked = [f"{key}:{value}" for key, value in self.options.own.items() if value.lower() not in ("0", "false")]
            if _HALVES.search(" ".join(asked)):
                self.least_tolerances = IN_HALVES

    def _warn_of_fall_back(self, nodes: list[dict[str, Any]]) -> None:
        backend = self.options.backend
        if backend.lower() in ("", "cpu", _CPU.lower()):
            return
        on_cpu = [node["op_name"] for node in nodes if node["provider"] == _CPU]
        if on_cpu:
            commonest = ", ".join(operator for operator, _ in Counter(on_cpu).most_common(_MOST_NAMED))
            self.warn(
                f"fallback: {len(on_cpu)} of {len(nodes)} nodes ran on the CPU and not on {backend} ({commonest})."
            )


def _is_node_time(event: dict[str, Any]) -> bool:
    return bool(event["cat"] == "Node" and event["name"].endswith(_NODE_TIME))


def _layer_of(event: dict[str, Any]) -> str:
    return f"{event['name'].removesuffix(_NODE_TIME)} {event['args']['op_name']}".strip()


def own_times(events: list[dict[str, Any]]) -> list[Counter[str]]:
    """For each inference in ONNX Runtime's events, the microseconds in each node.

    A node in the body of a Loop, a Scan or an If counts each time that it runs, and not in the node that holds it.
    """
    inferences = []
    times: Counter[str] = Counter()
    outermost: list[dict[str, Any]] = []
    # An event is written when it ends, so it follows those that it holds.
    for event in events:
        if _is_node_time(event):
            held_us = 0
            while outermost and outermost[-1]["ts"] >= event["ts"]:
                held_us += outermost.pop()["dur"]
            outermost.append(event)
            times[_layer_of(event)] += max(event["dur"] - held_us, 0)
        elif event["name"] == "model_run":
            inferences.append(times)
            times, outermost = Counter(), []
    return inferences


def _precision(nodes: list[dict[str, Any]], model: Model) -> str:
    """The types that the weighted operators multiply in, the commonest first. Empty if there are none."""
    types: Counter[str] = Counter()
    in_int8 = _products_in_int8(nodes, model)
    for node in nodes:
        inputs = node.get("input_type_shape")
        if not inputs or not _WEIGHTED.search(node["op_name"]):
            continue
        (kind,) = inputs[0]
        # Quantised operators go by their weights' type, which the profile leaves out. Some are given floats.
        if kind in ("int8", "uint8") or node["op_name"].startswith("DynamicQuantize"):
            kind = "uint8" if "uint8" in model.precision else "int8"
        elif node["name"] in in_int8:
            kind = "int8"
        types[_PRECISIONS.get(kind, kind)] += 1
    return "+".join(kind for kind, _ in types.most_common())


def _products_in_int8(nodes: list[dict[str, Any]], model: Model) -> set[str]:
    """The names of the MatMulNBits nodes that are given floats and round them to int8. Only the file tells which."""
    names = [node["name"] for node in nodes if node["op_name"] == "MatMulNBits"]
    if not names:
        return set()
    # onnx is slow to import.
    from ckflow.nn.formats.onnx_signature import packed_products

    asks_for_int8 = packed_products(model.path)
    # A node that the file lacks was renamed, or made from DequantizeLinear and MatMul. Those use int8 by default.
    otherwise = all(asks_for_int8.values())
    return {name for name in names if asks_for_int8.get(name, otherwise)}


class OnnxRuntime(Runtime):
    """The runtime `onnxruntime`."""

    deps = {"onnxruntime": {"tags": ["runtime", "onnxruntime"]}}
    formats = ("onnx",)
    has_threads = True
    #: As ONNX Runtime spells them, less "ExecutionProvider". A build has only some.
    backends = (
        *("CPU", "Xnnpack", "ACL", "Nnapi", "QNN", "VSINPU", "WebGpu"),
        *("CUDA", "Tensorrt", "MIGraphX", "OpenVINO", "Dnnl", "Azure"),
    )
    options = {
        "opt_level": Option("how far the graph is optimised", ("disable", "basic", "extended", "all")),
        "spinning": Option("whether idle threads spin before they sleep", ON_OFF),
        "provider.*": Option("an option of the execution provider", pattern=".+", backends=backends[1:]),
    }

    def open(self, trial: Trial, model: Model, options: Options) -> OnnxRuntimeSession:
        """A session for the trial."""
        return OnnxRuntimeSession(trial, model, options)


RUNTIME = OnnxRuntime()
