"""A network's layers as problems of the convolution program, which is how `tune` tunes them."""

from collections.abc import Mapping, Sequence

from ckflow.hooks import Config, Setting, describe
from ckflow.nn.graph.layers import Graph, Layer
from ckflow.opencl import Device

from .device_graph import fused_layers, images_at_once
from .knobs import Knobs, knobs_with, problem_of
from .stages import runs_as_stages, stage_knobs

PROGRAM = "convolution"


class LayerProblems:
    """The layers of one network on one device. Two layers that run in one kernel are one problem."""

    def __init__(self, device: Device, graph: Graph, batch: int, method: str, precision: str) -> None:
        self._device, self._graph, self._method, self._precision = device, graph, method, precision
        self._images = images_at_once(device, graph, batch, precision)
        #: Whether the layers are the stages of one launch on a GPU.
        self.are_stages = runs_as_stages(device, graph, self._images, method, precision)
        self._fused = fused_layers(device, graph, method, self._images, precision, are_stages=self.are_stages)

    def of(self, layers: Sequence[Layer]) -> list[Config]:
        """The problems of the layers that have settings. `layers` are the graph's, or its `padded_layers`."""
        problems = []
        for number, layer in enumerate(layers):
            if layer.kind != "pool" and number not in self._fused:
                problems.append(self._problem(layer))
        return problems

    def record_winners(self, setting: Setting, layers: Sequence[Layer]) -> None:
        """Put the settings that `tune` found in the point's details, where they are part of its identity."""
        for problem in self.of(layers):
            if settings := setting.winner(PROGRAM, problem):
                setting.details["tuned"].setdefault("settings", {})[describe(problem)] = settings

    def knobs(self, tuned: Mapping[str, Config], layer: Layer, images: int) -> Knobs:
        """A layer's settings. `tuned` has those that were recorded, by the description of their problem."""
        asked = tuned.get(describe(self._problem(layer)), {})
        is_fused = layer.source - 1 in self._fused
        if self.are_stages and not asked:
            return stage_knobs(self._device, layer, images, self._precision, is_fused=is_fused)
        return knobs_with(self._device, layer, images, self._method, asked, self._precision, is_fused=is_fused)

    def _problem(self, layer: Layer) -> Config:
        feeder = layer.source - 1
        depthwise = self._graph.layers[feeder] if feeder in self._fused else None
        return problem_of(layer, self._images, self._method, self._precision, depthwise)
