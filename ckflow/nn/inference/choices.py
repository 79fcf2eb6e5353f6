"""From the choices of a program to a runtime and a model."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from ckflow.hooks import Config, InputError, Scalar, Setting, Unsupported
from ckflow.nn.formats.axes import batch_of, open_axes, open_batch_axes, parse_dims
from ckflow.nn.formats.model import FORMATS, Model
from ckflow.nn.formats.reading import (
    default_signature,
    format_of,
    known_suffixes,
    read_model,
    read_signature,
)
from ckflow.nn.runtimes.base import RUNTIMES
from ckflow.nn.runtimes.options import applicable_options, checked_options, format_options


def with_runtime(choices: Config) -> Config:
    """The choices with `auto` replaced by a runtime's name. Raises `Unsupported` if it cannot read the model."""
    if not choices["model"]:
        raise InputError("inference needs a model.", f"Give a {known_suffixes()} file: -s model=FILE")
    model_format = format_of(Path(str(choices["model"])))
    name = str(choices["runtime"])
    if name == "auto":
        name = FORMATS.get(model_format).default_runtime
    if name not in RUNTIMES.names():
        raise InputError(f"there is no runtime '{name}'.", f"Choose from: auto, {', '.join(RUNTIMES.names())}")
    if model_format not in RUNTIMES.get(name).formats:
        raise Unsupported(f"{name} cannot read .{model_format} files")
    return {**choices, "runtime": name}


def with_effective_options(choices: Config) -> Config:
    """The choices with `threads`, `backend` and `options` as the runtime reads them, so that no point is repeated."""
    runtime = RUNTIMES.get(str(choices["runtime"]))
    asked = str(choices.get("backend", ""))
    known: dict[str, str] = {}
    if asked:
        # The runtime's own spelling comes last, so that it counts.
        for other in [*RUNTIMES.working().values(), runtime]:
            known |= {name.lower(): name for name in other.backends}
        if asked.lower() not in known:
            raise InputError(f"no runtime has the backend '{asked}'.", f"Choose from: {', '.join(known.values())}")
    backend = known.get(asked.lower(), "")
    effective = without(choices, "backend", "options")
    if backend and backend not in runtime.backends:
        _note_another_backend(str(choices["runtime"]), backend)
    if runtime.backends:
        effective["backend"] = backend if backend in runtime.backends else runtime.backends[0]
        if effective["backend"] == runtime.backends[0] and getattr(runtime, "omits_default_backend", False):
            del effective["backend"]
    if not runtime.has_threads:
        effective = without(effective, "threads")
    if options := checked_options(str(choices.get("options", "")), str(choices["runtime"])):
        effective["options"] = format_options(options)
    return effective


@functools.cache
def _note_another_backend(runtime: str, backend: str) -> None:
    """Only once, since `select` sees each configuration of a sweep."""
    logging.getLogger("ckflow").info("%s has no backend %s, so it runs on its default one.", runtime, backend)


def drop_ignored_options(setting: Setting) -> None:
    """Take out of `options`, with a note, those that have no effect, so that no point claims them."""
    choices = setting.choices
    used, ignored = applicable_options(str(choices.get("options", "")), choices["runtime"], choices.get("backend", ""))
    for reason in ignored:
        setting.note(f"An option is ignored: {reason}")
    if used:
        choices["options"] = format_options(used)
    else:
        choices.pop("options", None)


def without(choices: Config, *names: str) -> dict[str, Scalar]:
    """The choices less some that have no effect, which a point should not claim."""
    return {name: value for name, value in choices.items() if name not in names}


def file_of(setting: Setting, choice: str) -> Path:
    """The host's path of the file that a choice names."""
    name = str(setting.choices[choice])
    path = setting.inputs.get(os.path.normpath(name), Path(name))
    if not path.is_file():
        raise InputError(f"{choice} is {name}, but there is no such file.")
    return path


def model_of(setting: Setting) -> Model:
    """The model of a configuration, with its open axes set."""
    choices = setting.choices
    dims, signature = str(choices.get("dims", "")), str(choices.get("signature", ""))
    return read_model(file_of(setting, "model"), choices.get("batch_size", 1), dims, signature)


@contextlib.contextmanager
def blaming_a_fixed_batch(model: Model) -> Iterator[None]:
    """Add the likely cause to `Unsupported`, if the model was given another batch size than its file declares."""
    try:
        yield
    except Unsupported as error:
        for declared, given in zip(read_signature(model.path, model.signature).inputs, model.inputs, strict=True):
            if declared.shape[:1] == (1,) and given.shape[0] != 1:
                hint = f"{model.path.name} was exported for batch_size=1, and may allow no other"
                raise Unsupported(f"{error.message.rstrip('.')}. {hint}", error.log) from None
        raise


def complete_from_model(setting: Setting) -> None:
    """Make `signature`, `dims` and `batch_size` say what will run, so that no point claims work that it never did."""
    model = model_of(setting)
    _complete_signature(setting, model)
    signature = read_signature(model.path, model.signature)
    names = open_axes(signature)
    used = {}
    for name, size in parse_dims(str(setting.choices.get("dims", ""))).items():
        if name in [*names.values(), *signature.axis_names.values()]:
            used[name] = size
        else:
            setting.note(f"{model.path.name} has no open axis '{name}', so its size in dims is ignored.")
    if batch := batch_of(signature, model.inputs):
        setting.choices["batch_size"] = batch
    else:
        # No one number is the batch, so `dims` tells each size.
        setting.choices.pop("batch_size", None)
        shapes = {tensor.name: tensor.shape for tensor in model.inputs}
        for name, number in open_batch_axes(signature):
            used[names[name, number]] = shapes[name][number]
    setting.choices.pop("dims", None)
    if used:
        setting.choices["dims"] = "+".join(f"{name}:{size}" for name, size in sorted(used.items()))


def _complete_signature(setting: Setting, model: Model) -> None:
    # A point with no `signature` ran the first subgraph, so it pairs only with others that did.
    if model.subgraph == 0 and model.signature in ("", default_signature(model.path)):
        setting.choices.pop("signature", None)
    else:
        setting.choices["signature"] = model.signature
