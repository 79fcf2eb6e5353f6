"""The public names for a program's hooks. docs/api.md describes each; those for OpenCL are in `ckflow.opencl`."""

from ckflow.deps.env import Env
from ckflow.measure.trial import Output, Setting, Trial
from ckflow.model.errors import InputError, PointError, Unsupported, WrongResult
from ckflow.model.files import write_atomically
from ckflow.model.hashing import hash_of
from ckflow.model.values import Config, Scalar, describe
from ckflow.search.space import Space

__all__ = [
    "Config",
    "Env",
    "InputError",
    "Output",
    "PointError",
    "Scalar",
    "Setting",
    "Space",
    "Trial",
    "Unsupported",
    "WrongResult",
    "describe",
    "hash_of",
    "write_atomically",
]
