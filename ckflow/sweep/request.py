"""A request: all that the command line or Python asks of `run`, `tune` and the other commands that measure."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from ckflow.deps.resolver import Consent
from ckflow.execute.targets import DispatchOptions
from ckflow.reuse.resuming import Redo
from ckflow.schema.choices import CONDITIONS
from ckflow.schema.method import Method
from ckflow.schema.values import Scalar, split_list
from ckflow.sweep import DEFAULT_BUDGET, DEFAULT_STRATEGY
from ckflow.util.errors import InputError

Given = Mapping[str, Scalar | Sequence[Scalar]]
#: The fields of Method that a user may give.
METHOD_KEYWORDS = [name for name in Method.__struct_fields__ if name not in ("purpose", "profiled_result")]
_LISTS = ("cases", "inputs", "outputs", "targets", "minimize", "maximize")
_PATHS = ("program", "tls_ca_file", "tls_cert", "tls_key")


@dataclass(frozen=True, kw_only=True)
class Request:
    """What was asked for. It overrides an experiment file. A field is named as its keyword in Python is."""

    # What to measure.
    #: A program's name or folder, an experiment file, or a file that some program opens.
    program: str = ""
    command: str = ""
    #: The command that builds what `command` runs.
    build: str = ""
    #: The format of a suite's results.
    results: str = ""
    #: Names and ranges of commits, with commas between or as a list.
    commits: str | Sequence[str] = ""
    choices: Given = field(default_factory=dict)
    #: CSV files of cases. Each row of one is combined with each row of the next.
    cases: Sequence[str] = ()
    #: Files and folders that the runs read, besides those that the program lists.
    inputs: Sequence[str] = ()
    #: Globs for files to keep with each point, besides those that the program lists.
    outputs: Sequence[str] = ()
    #: Where a bare command runs, and where relative inputs start. By default the current folder.
    folder: Path | None = None
    #: I/N, for the Ith of N fixed shares of the configurations.
    shard: str = "1/1"

    # Where and how.
    targets: Sequence[str] = ()
    device: str = ""
    #: For some roles, an env or several to sweep.
    deps: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    #: Some of METHOD_KEYWORDS.
    method: Mapping[str, Any] = field(default_factory=dict)
    #: How long to wait for a board that is in use: seconds, a timedelta, or text such as 10m.
    wait: float | str | timedelta | None = None
    split: bool = False
    unlike: bool = False
    scheduler: str = ""
    tls_ca_file: str = ""
    tls_cert: str = ""
    tls_key: str = ""

    # Where the points go, and which of those that are there already are measured again.
    experiment: str | None = None
    again: bool = False
    retry_failed: bool = False

    # What new points say of who measured them. With None, a variable may say it.
    measured_by: str | None = None
    job_url: str | None = None

    # For `tune`.
    minimize: Sequence[str] = ()
    maximize: Sequence[str] = ()
    budget: str = str(DEFAULT_BUDGET)
    strategy: str = DEFAULT_STRATEGY
    seed: int = 0

    @classmethod
    def of(cls, **keywords: Any) -> "Request":
        """The request that some flags or keywords make. One that is None was not given.

        Besides the fields, it takes each of METHOD_KEYWORDS and CONDITIONS, and one value in place of a list.
        """
        given = {name: value for name, value in keywords.items() if value is not None}
        method = {name: given.pop(name) for name in METHOD_KEYWORDS if name in given}
        choices = dict(given.pop("choices", {}))
        for name in CONDITIONS.keys() & given.keys():
            if name in choices:
                raise InputError(f"{name} is given twice.", "Give all its values in one place.")
        for name in CONDITIONS:
            if name in given:
                choices[name] = _condition_values(given.pop(name))
        for name in given.keys() & _LISTS:
            given[name] = listed(given[name])
        for name in given.keys() & _PATHS:
            given[name] = os.fspath(given[name])
        if "budget" in given:
            given["budget"] = str(given["budget"])
        return cls(**given, choices=choices, method=method)

    @property
    def redo(self) -> Redo:
        if self.again:
            return "all"
        return "failed" if self.retry_failed else "nothing"

    def share(self) -> slice:
        """The part of a sweep's configurations that `shard` means."""
        match = re.fullmatch(r"(\d{1,6}) */ *(\d{1,6})", self.shard.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"cannot read the shard {self.shard!r}.", "Give I/N, with I from 1 to N, such as 2/8.")
        return slice(int(match[1]) - 1, None, int(match[2]))

    def dispatch(self, consent: Consent) -> DispatchOptions:
        """How its work is spread over the targets."""
        tls = {"tls_ca_file": self.tls_ca_file, "tls_cert": self.tls_cert, "tls_key": self.tls_key}
        for path in filter(None, tls.values()):
            if not Path(path).is_file():
                raise InputError(f"{path} does not exist.", "TLS takes files in PEM format.")
        return DispatchOptions(consent, self.split, self.unlike, self.scheduler, tls)


def listed(given: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> tuple[str, ...]:
    """One name or path, or several, as several."""
    if isinstance(given, str | os.PathLike):
        return (os.fspath(given),)
    return tuple(os.fspath(item) for item in given)


def _condition_values(given: Any) -> list[Scalar]:
    if isinstance(given, str):
        return list(split_list(given))
    return list(given) if isinstance(given, Iterable) else [given]
