"""The protocol that every runtime follows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from ckflow.hooks import Output, Setting, Trial
from ckflow.nn.formats.model import Arrays, Model, Section, following
from ckflow.opencl import Plan
from ckflow.plugins import PluginGroup


class Tolerances(NamedTuple):
    """The largest error allowed in each kind of output."""

    values: float
    #: Softmax magnifies the rounding of the layers before it.
    probabilities: float
    labels: float


FULL = Tolerances(0.001, 0.001, 0.001)
#: For a model that is stored or computed in 16-bit floats.
HALF = Tolerances(0.02, 0.05, 0.02)
#: For an fp32 model whose layers are all computed in 16-bit floats, sums included.
IN_HALVES = Tolerances(0.1, 0.4, 0.05)
#: The values of an option that is a switch.
ON_OFF = ("on", "off")


@dataclass(frozen=True)
class Option:
    """One of a runtime's own settings, which `-s options=KEY:VALUE` gives. It has no default of ckflow's."""

    #: What it is, to follow the words "It is".
    help: str
    #: The values that it takes, in any case. Switches have ("on", "off").
    values: tuple[str, ...] = ()
    #: A regular expression for any further values, such as numbers.
    pattern: str = ""
    #: The back ends on which it has an effect. Empty for all.
    backends: tuple[str, ...] = ()


@dataclass(frozen=True)
class Options:
    """How a runtime is asked to run a model."""

    #: 0 is one for each CPU that the process may use.
    threads: int = 0
    #: One of the runtime's back ends or execution providers. Empty for its default.
    backend: str = ""
    #: The runtime's own options that were given and that apply to this back end, with checked values.
    own: Mapping[str, str] = field(default_factory=dict, hash=False)


class LaterOutputs(NamedTuple):
    """The outputs of the first and the last timed inference of a process that kept going for a duration."""

    early: Arrays
    last: Arrays


@dataclass(frozen=True)
class TimedRun:
    """What one timed process measured."""

    #: Each timed inference, with its input already in place. Over a duration, an even sample of them.
    latencies_ms: list[float]
    #: From starting to read the model until it is ready to run.
    load_ms: float
    first_ms: float
    #: All that the process ran, the first and any warm-up included.
    inferences: int
    outputs: Arrays
    later: LaterOutputs | None = None


class Session(Protocol):
    """One model in one runtime on one trial's target. Methods raise Unsupported with the name of a missing operator.

    A class that inherits from this one gets the members that have a default.
    """

    #: The type that the runtime really computes in. It is known after the first call of any method.
    precision: str
    #: What the user should know about the figures, such as a fall back to the CPU. Each is "kind: explanation".
    warnings: list[str]
    #: The errors that it is allowed even where the model's precision would allow less. The point records what applied.
    least_tolerances: Tolerances = FULL

    def infer(self, inputs: Sequence[Arrays]) -> list[Arrays]:
        """The outputs for each set of inputs, from one untimed process. Nothing of them stays on the target."""

    def profile(self, inputs: Arrays) -> list[dict[str, Any]]:
        """A row with `layer` and `ms` for each operator, from an untimed process. Empty if the runtime has none.

        A row may also have the operator's `type`.
        """
        return []

    def profile_again(self, inputs: Arrays) -> list[dict[str, Any]]:
        """The same from a new process, for a round of --profile. A session that keeps its `profile` overrides this."""
        return self.profile(inputs)

    def idle_energy_j(self) -> float | None:
        """The energy of a process that loads the model and runs nothing. None without sensors."""
        return None

    def name_rates(self, rates: Mapping[str, float]) -> None:
        """Called before `prepare`, with each rate's work in one inference, for a session that can keep going."""
        return

    def prepare(self, inputs: Arrays) -> Plan | None:
        """Set up the timed runs: either set `trial.command`, or give a plan for the `prepare` hook to return."""

    def read(self, output: Output) -> TimedRun:
        """The results of one timed run, for the `check` hook."""


class Runtime(Protocol):
    """A library that runs model files. Its entry point, in `ckflow.runtimes`, is named by the value of `runtime`.

    A class that inherits from this one gets the members that have a default.
    """

    #: The names of the formats that it reads.
    formats: tuple[str, ...]
    #: Whether `threads` has any effect.
    has_threads: bool = False
    #: The default back end first. Empty if there is no choice.
    backends: tuple[str, ...] = ()
    #: Whether points on the default back end leave `backend` out, to pair with those from before it had a choice.
    omits_default_backend: bool = False
    #: Its own settings, by key. The key "NAME.*" stands for every key that starts with "NAME.".
    options: Mapping[str, Option] = {}
    #: What it needs, by role, and its own choices, both written as in program.yaml. Only its points have them.
    deps: Section = {}
    choices: Section = {}

    def complete(self, setting: Setting, model: Model | None) -> None:
        """Put in `setting.details` whatever else decides the result, such as tuned settings, before it is measured.

        `model` is None where the program has yet to make it.
        """
        return

    def runs_signature(self, model: Model) -> bool:
        """Whether its sessions run the signature that `model.signature` names. Such a model is refused if not.

        A runtime that knows nothing of signatures runs a file's first subgraph.
        """
        return model.subgraph == 0

    def open(self, trial: Trial, model: Model, options: Options) -> Session:
        """A session for the trial."""


RUNTIMES: PluginGroup[Runtime] = PluginGroup("ckflow.runtimes", "runtime", following(Runtime))
