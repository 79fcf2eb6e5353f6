"""Building and calling the harness. harness/harness.c describes what they exchange."""

import io
import re
import secrets
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import KEEP_GOING_HEADER, Output, Trial, Unsupported, WrongResult, hash_file, hash_of

from .model import Model
from .work import Work

SOURCES = [*sorted(Path(__file__).with_name("harness").glob("*.[ch]")), KEEP_GOING_HEADER]
Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Results:
    """What one process of the harness gave."""

    output: Output
    arrays: Arrays


class TargetHarness:
    """The harness and the model on a trial's target."""

    def __init__(self, trial: Trial, model: Model, work: Work) -> None:
        self._trial, self._work = trial, work
        self._harness = trial.build_harness("llama_cpp", "generate-harness", SOURCES, ["-lm"])
        files = files_to_send(model)
        if isinstance(files, dict):
            self._model = f"{trial.send_together(files)}/{model.name}"
        else:
            self._model = trial.send(files[0])
        # Other points use the same folder.
        self._results = f"generate-{secrets.token_hex(4)}.out"

    def words(self, mode: str, **further: object) -> list[str]:
        further |= {"model": self._model, "backends": self._harness.libraries, "results": self._results}
        return [*self._harness.words, *_arguments(mode, self._work, further)]

    def call(self, mode: str, **further: object) -> Results:
        """Run it outside the timed runs."""
        try:
            return self.read(self._trial.call(self.words(mode, **further), observe=False))
        finally:
            self._trial.remove(self._results)

    def read(self, output: Output) -> Results:
        """The results of its latest process."""
        _raise_if_unsupported(output)
        return Results(output, read_arrays(self._trial.fetch(self._results)))


def files_to_send(model: Model) -> list[Path] | dict[str, Path]:
    """A lone file, or the parts by their names. llama.cpp looks for them in one folder."""
    if len(model.parts) == 1:
        return model.parts
    return {part.name: part for part in model.parts}


def results_on_host(trial: Trial, mode: str, model: Model, work: Work) -> bytes:
    """The file of results from the host's own llama.cpp, which maps the model where it is."""
    harness = trial.build_harness("reference", "generate-harness", SOURCES, ["-lm"], on_host=True)
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results")
        further: dict[str, object] = {"model": model.parts[0], "backends": harness.libraries, "results": results}
        _raise_if_unsupported(trial.call_on_host([*harness.words, *_arguments(mode, work, further)]))
        return results.read_bytes()


def harness_hash() -> str:
    """A hash of the harness's sources."""
    return hash_of([hash_file(path) for path in SOURCES])


def reports(output: Output, kind: str) -> list[str]:
    """The text of each line of one kind that the harness printed."""
    return re.findall(rf"^ckflow-{kind}: (.*?)\s*$", output.log, re.MULTILINE)


def read_arrays(content: bytes) -> Arrays:
    """The arrays in a file of results, with those of one name joined."""
    pieces: dict[str, list[NDArray[Any]]] = {}
    stream = io.BytesIO(content)
    try:
        while line := stream.readline():
            name, dtype, count = line.decode().split()
            data = stream.read(np.dtype(dtype).itemsize * int(count))
            pieces.setdefault(name, []).append(np.frombuffer(data, dtype, int(count)))
    except (ValueError, TypeError):
        raise WrongResult("the harness's file of results is cut short or damaged") from None
    return {name: np.concatenate(arrays) for name, arrays in pieces.items()}


def _arguments(mode: str, work: Work, further: dict[str, object]) -> list[str]:
    if mode == "perplexity":
        context = longest = work.context
    elif mode == "reference":
        context = longest = work.pass_tokens
    else:
        context, longest = work.pass_tokens, max(work.filled_tokens, work.prompt_tokens, 1)
    values = vars(work) | further
    values |= {"context": context, "batch_size": min(work.batch_size, longest)}
    values["flash_attention"] = int(work.flash_attention)
    return [mode, *(f"{key}={value}" for key, value in values.items())]


def _raise_if_unsupported(output: Output) -> None:
    if messages := reports(output, "unsupported"):
        raise Unsupported(messages[0], re.sub(r"\nckflow-.*\n?", "", output.log))
