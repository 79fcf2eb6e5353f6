"""The public names for a program's hooks. docs/api.md describes each; those for OpenCL are in `ckflow.opencl`."""

from ckflow.build.harnesses import Harness
from ckflow.build.tools import KEEP_GOING_HEADER
from ckflow.deps.env import Env
from ckflow.measure.trial import OUTPUT_UNCHECKED, Output, Setting, SingleTest, Trial
from ckflow.reuse.hook_reads import hash_file
from ckflow.schema.profile import Frame, Profile, make_profile
from ckflow.schema.scores import Estimate, Share
from ckflow.schema.values import Config, Scalar, describe
from ckflow.tuning.space import Space
from ckflow.util.errors import InputError, Invalid, PointError, Unsupported, WrongResult
from ckflow.util.files import read_text, write_atomically
from ckflow.util.hashing import hash_of
from ckflow.util.progress import Step, step

__all__ = [
    "KEEP_GOING_HEADER",
    "OUTPUT_UNCHECKED",
    "Config",
    "Env",
    "Estimate",
    "Frame",
    "Harness",
    "InputError",
    "Invalid",
    "Output",
    "PointError",
    "Profile",
    "Scalar",
    "Setting",
    "Share",
    "SingleTest",
    "Space",
    "Step",
    "Trial",
    "Unsupported",
    "WrongResult",
    "describe",
    "hash_file",
    "hash_of",
    "make_profile",
    "read_text",
    "step",
    "write_atomically",
]
