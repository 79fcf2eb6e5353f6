"""Tables of the things in a workspace."""

from collections.abc import Iterable
from datetime import datetime

from ckflow.deps.env import Env
from ckflow.deps.package import Package
from ckflow.loading.plugins import BrokenPluginError, Plugin
from ckflow.report.text.table import Table
from ckflow.schema.choices import Choice
from ckflow.schema.program import Program
from ckflow.schema.values import as_text
from ckflow.store.experiments import Experiment


def envs_table(envs: Iterable[Env]) -> Table:
    """A table of the dependencies that were found."""
    table = Table.of([{"name": env.name, "version": env.version, "tags": env.tags, "path": env.path} for env in envs])
    if not table.columns:
        table.notes.append("None yet. Look for some: ckflow detect")
    return table


def packages_table(packages: Iterable[Package]) -> Table:
    """A table of packages, and whether each can detect or install."""
    rows = []
    for package in packages:
        abilities = []
        if package.detects:
            abilities.append("detect")
        if package.install:
            abilities.append("install")
        choices = [f"{name}={_values(choice)}" for name, choice in package.choices.items()]
        rows.append({"name": package.name, "can": abilities, "choices": choices, "description": package.description})
    return Table.of(rows)


def plugins_table(examined: Iterable[tuple[Plugin, list[BrokenPluginError]]]) -> Table:
    """A table of plug-ins, and of why any cannot be used."""
    rows = []
    for plugin, faults in sorted(examined, key=lambda pair: pair[0].kind):
        row = {
            "kind": plugin.kind,
            "name": plugin.name,
            "distribution": plugin.distribution,
            "version": plugin.version,
            "loads": not faults,
            "fault": " ".join(fault.message for fault in faults),
        }
        rows.append(row)
    return Table.of(rows)


def experiments_table(experiments: Iterable[Experiment]) -> Table:
    """A table of experiments, with their sizes and last changes."""
    rows = [
        {
            "name": experiment.name,
            "points": len(experiment.files()),
            "changed": f"{datetime.fromtimestamp(experiment.folder.stat().st_mtime):%Y-%m-%d %H:%M}",
        }
        for experiment in experiments
    ]
    table = Table.of(rows)
    if not rows:
        table.notes.append("None yet. Make one: ckflow run sum")
    return table


def program_tables(program: Program) -> list[Table]:
    """The tables of a program's choices, metrics and dependencies."""
    choices = [
        {"choice": name, "default": choice.default, "values": _values(choice), "help": choice.help}
        for name, choice in program.choices.items()
    ]
    metrics = [
        {"metric": name, "unit": metric.unit, "better": metric.better, "help": metric.help}
        for name, metric in program.metrics.items()
    ]
    deps = [{"dependency": role, "needs": str(need), "optional": need.optional} for role, need in program.deps.items()]
    first = Table.of(choices, f"{program.name} ({program.folder}): {program.description}")
    first.notes += [f"Constraint: {text}" for text in program.constraints]
    return [first, *(Table.of(rows) for rows in (metrics, deps) if rows)]


def _values(choice: Choice) -> str:
    values = choice.values
    if not isinstance(values, range):
        return ", ".join(map(as_text, values))
    if values.step == 1:
        return f"{values[0]}..{values[-1]}"
    return f"{values[0]}..{values[-1]}:{values.step}"
