"""From the choices of a program to a runtime and a model."""

import contextlib
import functools
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from ckflow.hooks import Config, InputError, Scalar, Setting, Unsupported
from ckflow.nn.formats.axes import (
    batch_of,
    doubtful_batch_axes,
    first_size,
    is_batch_unknown,
    open_axes,
    open_batch_axes,
    parse_dims,
)
from ckflow.nn.formats.model import FORMATS, Model, Signature
from ckflow.nn.formats.reading import (
    default_signature,
    format_of,
    known_suffixes,
    read_model,
    read_signature,
)
from ckflow.nn.runtimes.base import RUNTIMES
from ckflow.nn.runtimes.options import applicable_options, checked_options, format_options
from ckflow.nn.tasks.image_input import image_input

#: The most that the choice `batch_size` takes. A point that claimed more could not be replayed.
MAX_BATCH_SIZE = 1024
#: Since the first release, a back end of these stands for the default one on any other runtime.
_LENIENT_RUNTIMES = ("armnn", "onnxruntime")
_log = logging.getLogger("ckflow")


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


def noting_once() -> Callable[[str], None]:
    """A function that says each note once. Hooks make their own, since they are loaded afresh for each run."""
    return functools.cache(_log.info)


def with_effective_options(choices: Config, note: Callable[[str], None] = _log.info) -> Config:
    """The choices with `threads`, `backend` and `options` as the runtime reads them, so that no point is repeated.

    Raises `Unsupported` for a back end that the runtime lacks, unless that stands for its default.
    """
    name = str(choices["runtime"])
    runtime = RUNTIMES.get(name)
    backend = _own_backend(name, str(choices.get("backend", "")), note)
    effective = without(choices, "backend", "options")
    if runtime.backends:
        effective["backend"] = backend or runtime.backends[0]
        if effective["backend"] == runtime.backends[0] and runtime.omits_default_backend:
            del effective["backend"]
    if not runtime.has_threads:
        effective = without(effective, "threads")
    if options := checked_options(str(choices.get("options", "")), name):
        effective["options"] = format_options(options)
    return effective


def _own_backend(runtime_name: str, asked: str, note: Callable[[str], None]) -> str:
    """The back end as the runtime spells it. Empty for its default."""
    if not asked:
        return ""
    own = _backends_of(runtime_name)
    if asked.lower() in own:
        return own[asked.lower()]
    known = _backends_of(*RUNTIMES.working())
    if asked.lower() not in known:
        raise InputError(f"no runtime has the backend '{asked}'.", f"Choose from: {', '.join(known.values())}")
    lacks = f"{runtime_name} has no backend {known[asked.lower()]}"
    if asked.lower() not in _backends_of(*_LENIENT_RUNTIMES):
        raise Unsupported(f"{lacks}. It has: {', '.join(own.values()) or 'none'}")
    note(f"{lacks}, so it runs on its default one.")
    return ""


def _backends_of(*runtime_names: str) -> dict[str, str]:
    """Their back ends, by name in lower case."""
    return {backend.lower(): backend for name in runtime_names for backend in RUNTIMES.get(name).backends}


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
    sizes, used = _dims_of(setting), {}
    for name, size in sizes.items():
        if name in [*names.values(), *signature.axis_names.values()]:
            used[name] = size
        else:
            setting.note(f"{model.path.name} has no open axis '{name}', so its size in dims is ignored.")
    batch = _batch_that_runs(setting, model, signature)
    if batch and batch <= MAX_BATCH_SIZE:
        setting.choices["batch_size"] = batch
    else:
        # `batch_size` cannot say it, so `dims` tells each open size.
        guessed = doubtful_batch_axes(signature, sizes)
        if setting.choices.get("batch_size", 1) > 1:
            for warning in warnings_of_axes(setting, model):
                setting.note(warning)
            guessed = []
        setting.choices.pop("batch_size", None)
        shapes = {tensor.name: tensor.shape for tensor in model.inputs}
        for name, number in open_batch_axes(signature, sizes) & set(names):
            # One that nobody sized stays out, so that the point has its warning.
            if names[name, number] not in guessed:
                used[names[name, number]] = shapes[name][number]
    setting.choices.pop("dims", None)
    if used:
        setting.choices["dims"] = "+".join(f"{name}:{size}" for name, size in sorted(used.items()))


def warnings_of_axes(setting: Setting, model: Model) -> list[str]:
    """One for each axis that was taken as the batch although it may be a length."""
    size = setting.choices.get("batch_size", 1)
    return [
        f"guessed axis: {name} was taken as the batch, of size {size}. If it is a length: -s dims='{name}:SIZE'"
        for name in doubtful_batch_axes(read_signature(model.path, model.signature), _dims_of(setting))
    ]


def _dims_of(setting: Setting) -> dict[str, int]:
    return parse_dims(str(setting.choices.get("dims", "")))


def _batch_that_runs(setting: Setting, model: Model, signature: Signature) -> int | None:
    if images := image_input(model):
        return images.shape[0]
    asked, sizes = setting.choices.get("batch_size", 1), _dims_of(setting)
    if not is_batch_unknown(signature, model.inputs, asked, sizes):
        return batch_of(signature, model.inputs, asked, sizes)
    fixed = first_size(signature.inputs)
    if 1 < fixed <= MAX_BATCH_SIZE and not open_batch_axes(signature, sizes):
        setting.note(
            f"{model.path.name} does not say which axis is the batch, so the point has no batch_size. "
            f"If it is the first: -s batch_size={fixed}"
        )
    return None


def _complete_signature(setting: Setting, model: Model) -> None:
    # A point with no `signature` ran the first subgraph, so it pairs only with others that did.
    if model.subgraph == 0 and model.signature in ("", default_signature(model.path)):
        setting.choices.pop("signature", None)
    else:
        setting.choices["signature"] = model.signature
