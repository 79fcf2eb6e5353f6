"""The folder in which one point runs. Points that take turns share the program's folder, so each has its own."""

import json
from dataclasses import dataclass
from pathlib import Path
from shlex import join, quote
from typing import Any

from ckflow.hooks import Trial, Unsupported, WrongResult, hash_of

from .commands import AUTO, COMMANDS, Command

_SEPARATOR = "--- end of the checksums ---"


@dataclass(frozen=True)
class Results:
    """What one run wrote."""

    #: By the name of each correctness file that it made.
    checksums: dict[str, str]
    #: The timer file's content. Empty for a command that has none.
    timers: dict[str, Any]


def make_folder(trial: Trial, command: Command) -> None:
    """Give the run a copy of its input files and its data set, and set the command's placeholders."""
    folder = f"tmp-{hash_of(trial.choices)}"
    trial.variables["run_folder"] = folder
    for other in COMMANDS.values():
        trial.variables |= {key: "" for key in ["dataset_filename", *other.keys] if key not in trial.choices}
    steps = [f"rm -rf {folder}", f"mkdir -p {folder}/dataset outputs"]
    for name in command.input_files:
        copy = f"{folder}/{name}"
        steps.append(f"mkdir -p {quote(str(Path(copy).parent))} && cp -R {quote(f'./{name}')} {quote(copy)}")
    if "data" in trial.deps:
        steps.append(f"cp -R {quote(trial.send(Path(trial.deps['data'].path)))}/. {folder}/dataset")
        steps.append(f"chmod -R u+w {folder}")
        trial.variables |= _dataset_words(trial, command)
    trial.call(["sh", "-c", " && ".join(steps)], observe=False)


def _dataset_words(trial: Trial, command: Command) -> dict[str, str]:
    dataset = trial.deps["data"]
    if not set(command.dataset_tags) <= set(dataset.tags):
        raise Unsupported(f"{dataset.name} lacks some of the tags {','.join(command.dataset_tags)}")
    words = dict(dataset.data["words"])
    for number, name in enumerate(dataset.data["files"]):
        words[f"dataset_filename_{number}" if number else "dataset_filename"] = name
    if trial.choices.get("dataset_file") in dataset.data["files"]:
        words["dataset_filename"] = trial.choices["dataset_file"]
    open_keys = [key for key in command.keys if trial.choices.get(key, AUTO) == AUTO]
    for key in open_keys:
        if key not in words:
            raise Unsupported(f"{dataset.name} gives no {key}")
    return {key: str(words[key]) for key in ["dataset_filename", *open_keys] if key in words}


def take_results(trial: Trial, command: Command) -> Results:
    """Read what the last run wrote, and move it to outputs/, so that it cannot pass for the next run's."""
    written = dict.fromkeys(filter(None, [*command.output_files, *command.correctness_files, command.timer_file]))
    script = f"""
        cd {trial.variables["run_folder"]} || exit
        for name in {join(command.correctness_files)}; do [ -s "$name" ] && md5sum "./$name"; done
        echo {quote(_SEPARATOR)}
        [ -f {quote(command.timer_file)} ] && cat {quote(f"./{command.timer_file}")}
        for name in {join(name for name in written if name not in command.input_files)}; do
            [ -f "$name" ] && mv -f "./$name" ../outputs
        done
        exit 0
    """
    listed, _, timer_text = trial.call(["sh", "-c", script], observe=False).log.partition(_SEPARATOR)
    checksums = {}
    for line in listed.splitlines():
        checksum, _, name = line.partition("  ./")
        checksums[name] = checksum
    return Results(checksums, _read_timers(command.timer_file, timer_text) if command.timer_file else {})


def _read_timers(name: str, text: str) -> dict[str, Any]:
    if not text.strip():
        raise WrongResult(f"the program did not write its timer file, {name}")
    try:
        timers = json.loads(text, strict=False)
    except ValueError as error:
        raise WrongResult(f"the timer file {name} is not JSON: {error}", text) from None
    if not isinstance(timers, dict) or type(timers.get("execution_time")) not in (int, float):
        raise WrongResult(f"the timer file {name} has no execution_time", text)
    return timers
