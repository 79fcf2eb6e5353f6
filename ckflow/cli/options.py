"""Options that several commands share."""

import functools
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ckflow.cli import completion
from ckflow.util.errors import InputError

if TYPE_CHECKING:
    from ckflow.deps.resolver import Consent
    from ckflow.sweep.request import Request

Command = TypeVar("Command", bound=Callable[..., Any])
_POSITIVE = click.FloatRange(0, 1e7, min_open=True)

output_format = click.option(
    "--format", "form", type=click.Choice(["table", "json", "csv", "markdown"], case_sensitive=False), default="table"
)
settings = click.option(
    "-s",
    "--set",
    "settings",
    shell_complete=completion.settings,
    multiple=True,
    metavar="KEY=V1,V2",
    help="A choice's values: a list, 1..8, 8..64:8 or all.",
)
yes = click.option("--yes", "-y", is_flag=True, help="Download what is missing without asking.")
subject = click.argument(
    "words", nargs=-1, shell_complete=completion.subjects, metavar="[PROGRAM|FOLDER|FILE.yaml|MODEL]"
)
deps = click.option(
    "--dep", "deps", multiple=True, metavar="ROLE=ENV,...", help="Use this env for a dependency. A list is swept."
)
target = click.option(
    "-t",
    "--target",
    shell_complete=completion.targets,
    default="local",
    help="A board from `ckflow add target`. [this machine]",
)
targets = click.option(
    "-t",
    "--target",
    "targets",
    shell_complete=completion.targets,
    multiple=True,
    help="A board from `ckflow add target`, or a tag; may be repeated.",
)
wait = click.option("--wait", metavar="TIME", help="Give up on a board in use after this long, such as 10m or 0.")
experiment = click.option(
    "-e",
    "--experiment",
    shell_complete=completion.experiments,
    help="Store the points here, measuring only those that it lacks.",
)


gate = click.option(
    "--fail-if-worse", "allowed", type=click.FloatRange(0, 1e6), metavar="PERCENT", help="Exit with 1 past this loss."
)


def combine(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """One decorator that adds several options, in this order."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


#: `gate_policy` takes these three.
policy = combine(
    gate,
    click.option("--gate", "use_file", is_flag=True, help="The same, with the limit in ckflow.yaml."),
    click.option("--fail-if-inconclusive", is_flag=True, help="Exit with 2 if the gate could have missed its limit."),
)
splitting = combine(
    click.option("--split", is_flag=True, help="Share the work among like boards. Otherwise each does it all."),
    click.option("--unlike", is_flag=True, help="Let --split use boards that differ."),
)
attribution = combine(
    click.option("--measured-by", metavar="NAME", help="Store this name in each new point. [$CKFLOW_MEASURED_BY]"),
    click.option("--job-url", metavar="URL", help="Store a CI job's address in them. [$CKFLOW_JOB_URL]"),
)
scheduler = click.option(
    "--scheduler", default="", metavar="ADDRESS", help="Use the boards of this Dask scheduler's workers."
)
_PEM = click.Path(exists=True, dir_okay=False)
tls = combine(
    click.option("--tls-ca-file", type=_PEM, help="For Dask: the authority that signs all certificates."),
    click.option("--tls-cert", type=_PEM, help="This process's certificate."),
    click.option("--tls-key", type=_PEM, help="Its private key."),
)


def keys_in(given: str | Sequence[str] | None) -> list[str]:
    """The keys in comma-separated lists."""
    listed = ",".join([given] if isinstance(given, str) else given or ())
    return [key.strip() for key in listed.split(",") if key.strip()]


def key_list(_context: click.Context, _option: click.Parameter, given: str | Sequence[str] | None) -> list[str]:
    """A click callback that reads an option as comma-separated keys."""
    return keys_in(given)


where = click.option("--where", multiple=True, metavar="EXPR", help="Keep the points for which this holds.")
arrangement = combine(
    click.option("--sort", callback=key_list, metavar="KEY,...", help="Upward, or downward for -KEY."),
    click.option("--columns", callback=key_list, metavar="KEY,...", help="Choices, metrics, METRIC_min, device..."),
)
objectives = combine(
    click.option("--minimize", multiple=True, callback=key_list, metavar="METRIC", help="Seek its lowest value."),
    click.option("--maximize", multiple=True, callback=key_list, metavar="METRIC", help="Seek its highest value."),
)


def sweep(command: Command) -> Command:
    """What to measure, where and how. `make_request` takes these."""
    return combine(
        subject,
        click.option("--command", default="", metavar="TEXT", help="Run this, with {KEY} for each choice."),
        click.option("--build", default="", metavar="COMMAND", help="Build a copy of the checkout for --command."),
        click.option(
            "--results",
            default="",
            metavar="FORMAT",
            help="It is a suite, such as go. `show plugins` lists the formats.",
        ),
        settings,
        click.option("--cases", multiple=True, metavar="FILE.csv", help="Choices, a case to a row."),
        click.option("--input", "inputs", multiple=True, metavar="PATH", help="A file or folder that the runs read."),
        click.option("--output", "outputs", multiple=True, metavar="GLOB", help="Keep these files of the last run."),
        targets,
        wait,
        click.option("--device", default="", metavar="NAME|P:D", help="The OpenCL device. By default a GPU, if any."),
        deps,
        click.option("--repetitions", type=click.IntRange(1, 100_000), metavar="N", help="Exactly this many runs."),
        click.option("--warmup", type=click.IntRange(0, 100_000), metavar="N", help="Runs to discard first. [1]"),
        click.option("--precision", type=_POSITIVE, metavar="PERCENT", help="Run until the median is this sure. [2]"),
        click.option("--max-time", type=_POSITIVE, metavar="SECONDS", help="Or for this long, and six runs. [5]"),
        click.option("--duration", metavar="TIME", help="Keep the work going for this long, such as 10m."),
        click.option("--timeout", type=_POSITIVE, metavar="SECONDS", help="End a run that takes longer."),
        click.option("--interleave", flag_value=True, default=None, help="Take the points' runs in turn."),
        click.option("--counters", metavar="NAME,...", help="Count cycles, simulated_instructions and others."),
        click.option(
            "--profile", flag_value=True, default=None, help="Also find where the time goes, in further runs."
        ),
        click.option("--exact", metavar="METRIC,...", help="The command's own figure is the same in every run."),
        click.option("--no-tuned", "tuned", flag_value=False, default=None, help="Ignore what `tune` has found."),
        click.option("--cpu-freq", metavar="max|min|MHZ", help="Pin the CPU clocks. A list is swept."),
        click.option("--gpu-freq", metavar="max|min|MHZ", help="Pin the GPU clock. A list is swept."),
        click.option("--cluster", metavar="big|little|CORE|N", help="Run on one cluster's CPUs. A list is swept."),
        click.option(
            "--cool-to", type=_POSITIVE, metavar="CELSIUS", help="Wait for this temperature before each point."
        ),
        attribution,
    )(command)


def make_request(words: Sequence[str], settings: Sequence[str], deps: Sequence[str], **flags: Any) -> "Request":
    """The request that a command's arguments and options describe. Only the first three have a syntax to read."""
    from ckflow.schema.choices import read_settings
    from ckflow.sweep.request import Request

    return Request.of(program=program_name(words), choices=read_settings(settings), deps=_read_deps(deps), **flags)


def _read_deps(pairs: Sequence[str]) -> dict[str, str]:
    from ckflow.util.notices import log

    deps: dict[str, str] = {}
    for pair in pairs:
        role, equals, envs = pair.partition("=")
        if not equals:
            raise InputError(
                f"cannot read --dep {pair!r}.", "Write --dep ROLE=ENV, such as --dep compiler=clang-14.0.6"
            )
        if role in deps:
            log.warning("--dep %s is given twice, and the last counts. To sweep it: --dep %s=A,B", role, role)
        deps[role] = envs
    return deps


def program_name(words: Sequence[str]) -> str:
    """Also takes CK's spellings: `program NAME`, `program:NAME`, and `program` for this folder."""
    match [*words]:
        case []:
            return ""
        case ["program"]:
            return "."
        case ["program", name]:
            return name
        case [name]:
            return name.removeprefix("program:")
    raise InputError(f"expected one program, but got: {' '.join(words)}", "Choices go after -s: -s KEY=V1,V2")


def consent(agreed: bool) -> "Consent":
    """Several boards may lack the same thing at once, and the user is asked once."""
    turn, ask = threading.Lock(), functools.cache(lambda what: agrees(f"Install {what}?"))

    def answer(what: str) -> bool:
        with turn:
            return agreed or ask(what)

    return answer


def agrees(question: str) -> bool:
    """Whether the user answers yes. Without a terminal, the answer is no."""
    from ckflow.util.progress import paused

    with paused():
        return sys.stdin.isatty() and click.confirm(question, err=True)
