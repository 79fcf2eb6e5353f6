"""`run`, `tune` and `compare`, as the commands of those names do them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from ckflow.analysis.compare import comparison
from ckflow.analysis.compare.explanation import explain
from ckflow.analysis.compare.gate import apply_gate
from ckflow.analysis.compare.metric_choice import MetricChoice
from ckflow.analysis.compare.selections import find_selection
from ckflow.analysis.policy import gate_policy
from ckflow.analysis.stats.ratio import Ratio
from ckflow.api.calls import plain, public
from ckflow.api.frames import points_frame, series_of
from ckflow.measure.hooks import fresh_hooks
from ckflow.report.text.comparison import comparison_record
from ckflow.report.text.explanation_data import explanation_records
from ckflow.report.text.gate import gate_error, with_gate
from ckflow.report.text.table import label_keys
from ckflow.schema.choices import CONDITIONS
from ckflow.schema.values import Scalar
from ckflow.share.winners.collect import Shipment
from ckflow.share.winners.files import write_winners
from ckflow.store.experiments import Store
from ckflow.sweep.dry_run import list_configurations
from ckflow.sweep.request import METHOD_KEYWORDS, Request, listed
from ckflow.sweep.running import run_request
from ckflow.tuning import tuner
from ckflow.tuning.results import no_winner
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.notices import log
from ckflow.util.workspace import Workspace

FilePath = str | os.PathLike[str]
Paths = FilePath | Sequence[FilePath]
Names = str | Sequence[str]


@dataclass(frozen=True)
class TuningResult:
    """What `tune` or `tune_kernel` found."""

    #: The winner's choices. With several problems, targets or objectives, those of the first row of `winners`.
    best: dict[str, Scalar]
    #: A row for each winner, or for each point of a Pareto front, from the final rounds.
    winners: pd.DataFrame
    #: A row for each trial.
    points: pd.DataFrame
    #: How many times better than the default `best` was in the final rounds: `value`, and its interval `low` to `high`.
    #: All three are 1 if the default stays. None if it failed or was ruled out, or with several objectives.
    gain: Ratio | None = field(default=None, kw_only=True)
    #: Whatever is in doubt about the winners, as the command prints it.
    notes: list[str] = field(default_factory=list, kw_only=True)
    _shipment: Shipment = field(default_factory=Shipment, kw_only=True, repr=False)

    def write(self, path: FilePath) -> None:
        """Add the winners to a C header or a JSON file, for your own host program. See docs/shipping.md."""
        write_winners(self._shipment, Path(path).expanduser())


@public
@fresh_hooks()
def run(
    program: FilePath = "",
    choices: Mapping[str, Any] | None = None,
    *,
    command: str = "",
    build: str = "",
    results: str = "",
    commits: Names = "",
    cases: Paths = (),
    inputs: Paths = (),
    outputs: Paths = (),
    targets: Names = (),
    device: str = "",
    deps: Mapping[str, Names] | None = None,
    experiment: str | None = None,
    again: bool = False,
    retry_failed: bool = False,
    dry_run: bool = False,
    shard: str = "1/1",
    wait: float | str | timedelta | None = None,
    split: bool = False,
    unlike: bool = False,
    scheduler: str = "",
    tls_ca_file: FilePath = "",
    tls_cert: FilePath = "",
    tls_key: FilePath = "",
    measured_by: str | None = None,
    job_url: str | None = None,
    yes: bool = False,
    **method: Any,
) -> pd.DataFrame:
    """Measure a program over its choices, and store the points.

    Args:
        program: A program's name or folder, an experiment file, or a model. Leave it out with `command`.
        choices: For each choice, one value or several.
        method: The other flags of `ckflow run`, such as repetitions=10 or cpu_freq="max". `--no-tuned` is tuned=False.

    Every keyword means what the flag of that name does.

    Returns:
        The sweep's points as `load` gives them, failed ones included. With `dry_run`, its configurations.

    Example:
        ckflow.run(command="gzip -{level} -c data.bin > /dev/null", choices={"level": range(1, 10)})
    """
    request = _request("run", locals())
    if dry_run:
        _, rows = list_configurations(Workspace.find(), request)
        return pd.DataFrame(rows)
    measured = run_request(Workspace.find(), request, lambda _: yes)
    return points_frame(measured.points, measured.experiment, measured.kept)


@public
@fresh_hooks()
def tune(
    program: FilePath = "",
    choices: Mapping[str, Any] | None = None,
    *,
    command: str = "",
    build: str = "",
    results: str = "",
    cases: Paths = (),
    inputs: Paths = (),
    outputs: Paths = (),
    targets: Names = (),
    device: str = "",
    deps: Mapping[str, Names] | None = None,
    experiment: str | None = None,
    minimize: Names = (),
    maximize: Names = (),
    budget: int | str = 60,
    strategy: str = "guided",
    seed: int = 0,
    wait: float | str | timedelta | None = None,
    split: bool = False,
    unlike: bool = False,
    scheduler: str = "",
    tls_ca_file: FilePath = "",
    tls_cert: FilePath = "",
    tls_key: FilePath = "",
    measured_by: str | None = None,
    job_url: str | None = None,
    yes: bool = False,
    **method: Any,
) -> TuningResult:
    """Search a program's choices for the best configuration.

    Args:
        program, choices, method: As for `run`.
        budget: A number of trials for each problem, or a time for all, such as "10m".

    Every keyword means what the flag of that name does in `ckflow tune`.

    Example:
        ckflow.tune("gemm", {"shape": "256x168x2304"}, budget=100).best
    """
    request = _request("tune", locals())
    program_name, stored, searches = tuner.tune_request(Workspace.find(), request, lambda _: yes)
    winners, trials, decided, shipment = [], [], [], Shipment()
    for result in searches:
        shipment.add(result, stored.contents)
        trials += result.tried
        if result.winner and result.program == program_name:
            winners += result.front if len(result.objectives) > 1 else [result.winner]
            decided.append(result)
    if not winners:
        raise no_winner(searches, f"ckflow.load({stored.name!r})")
    frames = points_frame(winners, stored.name), points_frame(trials, stored.name)
    best = dict(winners[0].choices)
    if winners[0] is decided[0].winner:
        best = {**decided[0].outside, **best}
    notes = list(dict.fromkeys(note for result in searches for note in result.notes))
    for note in (result.outside_note for result in decided if result.outside_note):
        log.warning("%s", note)
    return TuningResult(best, *frames, gain=decided[0].winners_gain, notes=notes, _shipment=shipment)


@public
def compare(
    a: str,
    b: str,
    *,
    experiment: str | None = None,
    metric: Names = (),
    minimize: Names = (),
    maximize: Names = (),
    where: Names = (),
    fail_if_worse: float | None = None,
    gate: bool = False,
    fail_if_inconclusive: bool = False,
    profile: bool = False,
    kind: str = "",
) -> pd.DataFrame:
    """Judge B against A, with a row for each pair and metric. `attrs` has the rest of the command's JSON.

    With `fail_if_worse` (a percentage), `gate` or `fail_if_inconclusive`, it raises CkflowError where the command would
    fail. With `profile`, or a `kind` of profile, `attrs["profiles"]` has what gained or lost time in each pair.
    """
    if fail_if_worse is not None and not fail_if_worse >= 0:
        raise InputError("fail_if_worse is a percentage of 0 or more.")
    policy = gate_policy(fail_if_worse, gate, fail_if_inconclusive)
    store = Store(Workspace.find())
    before, after = (find_selection(store, text, experiment, listed(where)) for text in (a, b))
    choice = MetricChoice(listed(metric), listed(minimize), listed(maximize))
    result = comparison.compare(before, after, choice, policy)
    found = apply_gate(result, policy) if policy else None
    record = comparison_record(result)
    if found:
        if error := gate_error(found):
            raise error
        record = with_gate(record, found)
    if profile or kind:
        record["profiles"] = explanation_records(explain(result, kind, found))
    pairs = record.pop("pairs")
    chosen = [pair.pop("choices") for pair in pairs]
    keys = label_keys([*{name for choices in chosen for name in choices}], [*pairs[0]] if pairs else [])
    labels = [{keys[name]: value for name, value in choices.items()} for choices in chosen]
    frame = pd.DataFrame([label | pair for label, pair in zip(labels, pairs, strict=True)])
    for side in ("a", "b") if pairs else ():
        frame[side] = series_of([pair[side] for pair in pairs])
    frame.attrs.update(record)
    return frame


def method_settings(function: str, given: Mapping[str, Any], others: Iterable[str] = ()) -> dict[str, Any]:
    """The keywords that say how to measure. `others` are the function's further ones, for a suggestion."""
    if unknown := sorted(given.keys() - set(METHOD_KEYWORDS)):
        hint = did_you_mean(unknown[0], [*METHOD_KEYWORDS, *others])
        fix = "Choices go in choices={...}." if function != "tune_kernel" else "docs/python.md lists the options."
        raise InputError(f"{function} has no option '{unknown[0]}'.{hint}", fix)
    return {name: plain(value) for name, value in given.items()}


def values_of(given: Any) -> list[Scalar]:
    """One value or several, as a list in Python's own types."""
    return [item if isinstance(item, Scalar) else str(item) for item in map(plain, _items(given))]


def _items(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _choice_values(name: str, given: Any) -> list[Scalar]:
    items = _items(given)
    if any(item is None for item in items):
        raise InputError(
            f"the choice '{name}' cannot be None.",
            'Leave it out for its default, or give text: "" for nothing, or "None" for that word.',
        )
    return values_of(items)


def _request(function: str, arguments: Mapping[str, Any]) -> Request:
    """The request that a function's arguments make. `yes` and `dry_run` say what is done with it."""
    keywords = {name: value for name, value in arguments.items() if name not in ("method", "yes", "dry_run")}
    keywords["choices"] = {name: _choice_values(name, given) for name, given in (arguments["choices"] or {}).items()}
    method = dict(arguments["method"])
    for name in CONDITIONS.keys() & method.keys():
        values = method.pop(name)
        keywords[name] = values if isinstance(values, str | None) else values_of(values)
    return Request.of(**keywords, **method_settings(function, method, [*arguments, *CONDITIONS]))
