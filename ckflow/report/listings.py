"""Tables of the things in a workspace."""

from collections.abc import Iterable
from datetime import datetime

from ckflow.deps.env import Env
from ckflow.deps.package import Package
from ckflow.model.choices import Choice
from ckflow.model.program import Program
from ckflow.model.values import as_text
from ckflow.report.table import Table
from ckflow.store.experiments import Experiment


def envs_table(envs: Iterable[Env]) -> Table:
    table = Table.of([{"name": env.name, "version": env.version, "tags": env.tags, "path": env.path} for env in envs])
    table.notes += ["None yet. Look for some: ckflow detect"] * (not table.columns)
    return table


def packages_table(packages: Iterable[Package]) -> Table:
    return Table.of(
        [
            {
                "name": package.name,
                "can": ["detect"] * package.detects + ["install"] * bool(package.install),
                "choices": [f"{name}={_values(choice)}" for name, choice in package.choices.items()],
                "description": package.description,
            }
            for package in packages
        ]
    )


def experiments_table(experiments: Iterable[Experiment]) -> Table:
    rows = [
        {
            "name": experiment.name,
            "points": len(experiment.files()),
            "changed": f"{datetime.fromtimestamp(experiment.folder.stat().st_mtime):%Y-%m-%d %H:%M}",
        }
        for experiment in experiments
    ]
    table = Table.of(rows)
    table.notes += ["None yet. Make one: ckflow run sum"] * (not rows)
    return table


def program_tables(program: Program) -> list[Table]:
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
    if isinstance(span := choice.values, range):
        return f"{span[0]}..{span[-1]}" + f":{span.step}" * (span.step != 1)
    return ", ".join(map(as_text, choice.values))
