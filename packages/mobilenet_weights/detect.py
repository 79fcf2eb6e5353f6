"""Recognises a MobileNet by its graph, because file names get changed."""

import struct
from collections.abc import Iterator
from pathlib import Path

import tflite

from ckflow.detect import Found, Search, hash_file, log

#: By the number of depthwise layers: the version, and the channels after the last of them at multiplier 1.
_VERSIONS = {13: (1, 1024), 17: (2, 320)}


def detect(search: Search) -> Iterator[Found]:
    """Each MobileNet in a .tflite file that the search reaches."""
    for path in search.files("*.tflite"):
        try:
            yield _describe(path)
        except (struct.error, TypeError, IndexError, AttributeError):
            log.warning("skipped %s: it is damaged, or is not a .tflite file", path)
        except ValueError as error:
            log.warning("skipped %s: %s", path, error)


def _describe(path: Path) -> Found:
    content = path.read_bytes()
    if not tflite.Model.ModelBufferHasIdentifier(content, 0):
        raise TypeError
    model = tflite.Model.GetRootAsModel(content, 0)
    graph = model.Subgraphs(0)
    operators = [graph.Operators(index) for index in range(graph.OperatorsLength())]
    codes = [model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode() for operator in operators]
    depthwise = [index for index, code in enumerate(codes) if code == tflite.BuiltinOperator.DEPTHWISE_CONV_2D]
    if len(depthwise) not in _VERSIONS or graph.Tensors(graph.Outputs(0)).ShapeAsNumpy()[-1] not in (1000, 1001):
        raise ValueError("it is not a MobileNet v1 or v2 classifier for ImageNet")
    version, full_width = _VERSIONS[len(depthwise)]
    multiplier = round(graph.Tensors(operators[depthwise[-1] + 1].Outputs(0)).Shape(3) / full_width, 2)
    resolution = graph.Tensors(graph.Inputs(0)).Shape(1)
    weights = graph.Tensors(operators[depthwise[0]].Inputs(1)).Type()
    stored = {tflite.TensorType.UINT8: "uint8", tflite.TensorType.INT8: "int8"}.get(weights, "float32")
    return Found(
        name=f"mobilenet-v{version}-{multiplier}-{resolution}-{stored}",
        path=str(path),
        fingerprint=hash_file(path),
        tags=(f"v{version}", f"multiplier-{multiplier}", f"resolution-{resolution}", stored),
        priority=int(stored == "float32"),
        variables={"MOBILENET_WEIGHTS": str(path)},
        facts={"stored_as": stored},
    )
