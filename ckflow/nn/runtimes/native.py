"""The session of any runtime that runs through a native harness. harness/harness.c describes what they exchange."""

import contextlib
import functools
import io
import math
import re
import secrets
import statistics
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import KEEP_GOING_HEADER, Output, Trial, Unsupported, WrongResult
from ckflow.nn.formats.model import Arrays, Model, Tensor
from ckflow.nn.runtimes.base import LaterOutputs, Options, Session, TimedRun

HARNESS = Path(__file__).with_name("harness")
#: What every harness is built from, besides its runtime's own file.
COMMON_SOURCES = (
    *(HARNESS / name for name in ("harness.c", "harness.h", "scenario.c", "scenario.h")),
    KEEP_GOING_HEADER,
)


class NativeSession(Session):
    """A `Session` whose work is done by a harness on the target.

    A subclass sets `name`, and overrides `build` unless it has harness/NAME.c here.
    It may override `explain`, `layers` and `inspect`.
    """

    #: The runtime's name, which is also the role of the dependency that holds its library.
    name: str

    def __init__(self, trial: Trial, model: Model, options: Options) -> None:
        self.trial, self.model, self.options = trial, model, options
        self.precision = model.precision
        self.warnings: list[str] = []
        self._profile: list[dict[str, Any]] | None = None
        self._timed_outputs = ""
        self._rates: Mapping[str, float] = {}

    def build(self) -> str:
        """The path of the harness on the target."""
        return self.trial.build_tool(f"{self.name}-harness", [*COMMON_SOURCES, HARNESS / f"{self.name}.c"])

    def explain(self, message: str, log: str) -> str:
        """The message of `Unsupported`, from the harness's message and all that the library printed."""
        return f"{self.name}: {message}"

    def layers(self, output: Output, profile_name: str) -> list[dict[str, Any]]:
        """The rows of a profile, from the harness's process and the name of any file that the runtime wrote."""
        times: dict[str, list[float]] = {}
        for line in reports(output.log, "layer"):
            ms, _, layer = line.partition(" ")
            times.setdefault(layer, []).append(float(ms))
        return [{"layer": layer, "ms": statistics.median(values)} for layer, values in times.items()]

    def inspect(self, inputs: Arrays) -> None:
        """Settle `precision` and `warnings`, for a runtime that tells them only in its profile."""

    @functools.cached_property
    def library(self) -> str:
        """The path of the runtime's library on the target."""
        env = self.trial.deps[self.name]
        library = Path(env.data["library"])
        if env.target == self.trial.target_name:
            return str(library)
        return f"{self.trial.library_folder(self.name, self._further_files(library))}/{library.name}"

    def _further_files(self, library: Path) -> list[Path]:
        """The host's files that only this session needs beside the library."""
        return []

    def infer(self, inputs: Sequence[Arrays]) -> list[Arrays]:
        """The outputs for each set of inputs, from one untimed process."""
        if not inputs:
            return []
        with self._temporary_files() as (input_name, output_name):
            self._put_inputs(inputs, input_name)
            self._call(self._words("infer", input_name, output_name, len(inputs)))
            stream = io.BytesIO(self.trial.fetch(output_name))
        self.inspect(inputs[0])
        return [self._read_outputs(stream) for _ in inputs]

    def profile(self, inputs: Arrays) -> list[dict[str, Any]]:
        """A row with `layer` and its median `ms` for each operator. It is measured once in a session."""
        if self._profile is None:
            with self._temporary_files() as (input_name, profile_name):
                self._put_inputs([inputs], input_name)
                output = self._call(self._words("profile", input_name, profile_name, 1))
                try:
                    self._profile = self.layers(output, profile_name)
                except (ValueError, LookupError, TypeError) as error:
                    self._profile = []
                    self.warn(
                        f"no profile: {self.name} wrote one that cannot be read ({error}). "
                        "The precision may be only the file's, and a fall back may have gone unseen."
                    )
        return self._profile

    def profile_again(self, inputs: Arrays) -> list[dict[str, Any]]:
        """The same from a new process."""
        self._profile = None
        return self.profile(inputs)

    def idle_energy_j(self) -> float | None:
        """The energy of a process that loads the model and runs nothing. None without sensors."""
        return self._call(self._words("load", "", "", 0)).energy_j

    def name_rates(self, rates: Mapping[str, float]) -> None:
        """Have the harness write these rates beside `latency_ms`, if it keeps going."""
        self._rates = rates

    def prepare(self, inputs: Arrays) -> None:
        """Send the inputs and set the trial's command."""
        self.inspect(inputs)
        input_name, self._timed_outputs = self._new_names()
        self._put_inputs([inputs], input_name)
        self.trial.command = self._words("time", input_name, self._timed_outputs, 1)
        self.trial.keeps_going = True

    def read(self, output: Output) -> TimedRun:
        """The results of one timed run."""
        self._read_log(output.log)
        stream = io.BytesIO(self.trial.fetch(self._timed_outputs))
        outputs = self._read_outputs(stream)
        later = None
        kept_going = int.from_bytes(stream.read(8), "little")
        if kept_going:
            later = LaterOutputs(early=self._read_outputs(stream), last=self._read_outputs(stream))
        load_ms, first_ms, inferences, *latencies_ms = np.frombuffer(stream.read(), "<f8").tolist()
        return TimedRun(latencies_ms, load_ms, first_ms, int(inferences), outputs, later)

    def warn(self, warning: str) -> None:
        """Add a warning, unless the session has it."""
        if warning not in self.warnings:
            self.warnings.append(warning)

    @functools.cached_property
    def _harness(self) -> str:
        return self.build()

    @functools.cached_property
    def _model_path(self) -> str:
        path = self.model.path
        files = {name: path.parent / name for name in [path.name, *self.model.external_files]}
        # An .onnx file is parsed whole. Other weights may be mapped, and a run may use only some of them.
        parsed_bytes = path.stat().st_size if self.model.format == "onnx" else 0
        self.trial.require_room(memory_bytes=parsed_bytes, files=files if self.model.external_files else [path])
        if not self.model.external_files:
            return self.trial.send(path)
        return f"{self.trial.send_together(files)}/{path.name}"

    def _words(self, mode: str, input_name: str, output_name: str, sets: int) -> list[str]:
        model, options = self.model, self.options
        words: list[object] = [self._harness, mode, self.library, self._model_path, options.backend, options.threads]
        words += [input_name, output_name, sets, len(model.inputs), len(model.outputs)]
        for tensor in model.inputs:
            words += [tensor.name, tensor.dtype.name, len(tensor.shape), *tensor.shape]
        for tensor in model.outputs:
            words += [tensor.name, tensor.dtype.name]
        words.append(model.signature)
        words.append(len(options.own))
        for key, value in options.own.items():
            words += [key, value]
        words.append(len(self._rates))
        for name, work in self._rates.items():
            words += [name, work]
        return [str(word) for word in words]

    def _call(self, words: list[str]) -> Output:
        output = self.trial.call(words, observe=False)
        self._read_log(output.log)
        return output

    def _read_log(self, log: str) -> None:
        if messages := reports(log, "unsupported"):
            raise Unsupported(self.explain(messages[0], log), log)
        for warning in reports(log, "warning"):
            self.warn(warning)
        for precision in reports(log, "precision"):
            self.precision = precision

    def _new_names(self) -> tuple[str, str]:
        """Names for a file of inputs and one of outputs. Other points use the same folder."""
        stem = f"{self.name}-{secrets.token_hex(4)}"
        return f"{stem}.in", f"{stem}.out"

    @contextlib.contextmanager
    def _temporary_files(self) -> Iterator[tuple[str, str]]:
        names = self._new_names()
        try:
            yield names
        finally:
            self.trial.remove(*names)

    def _put_inputs(self, sets: Sequence[Arrays], name: str) -> None:
        with tempfile.NamedTemporaryFile() as file:
            for arrays in sets:
                for tensor, array in zip(self.model.inputs, arrays, strict=True):
                    if (array.dtype, array.shape) != (tensor.dtype, tensor.shape):
                        raise ValueError(
                            f"{tensor.name} must be {tensor.dtype} {tensor.shape}, not {array.dtype} {array.shape}"
                        )
                    file.write(array.tobytes())
            file.flush()
            self.trial.put(Path(file.name), name)

    def _read_outputs(self, stream: io.BytesIO) -> Arrays:
        return [_read_array(stream, tensor) for tensor in self.model.outputs]


def reports(log: str, kind: str) -> list[str]:
    """The text of each line of one kind that a harness printed, such as "warning"."""
    return re.findall(rf"^ckflow-{kind}: (.*)$", log, re.MULTILINE)


def _read_array(stream: io.BytesIO, tensor: Tensor) -> NDArray[Any]:
    rank = int.from_bytes(stream.read(8), "little")
    *shape, size = np.frombuffer(stream.read(8 * rank + 8), "<i8").tolist()
    if size != math.prod(shape) * tensor.dtype.itemsize:
        raise WrongResult(f"the output {tensor.name} has {size} bytes, which is not {tensor.dtype} {tuple(shape)}")
    # A view of the stream's bytes, since a copy would double the memory of a large output.
    start = stream.seek(size, io.SEEK_CUR) - size
    return np.frombuffer(stream.getvalue(), tensor.dtype, math.prod(shape), start).reshape(shape)
