"""`show`: what a workspace holds."""

from pathlib import Path

import click

from ckflow.cli import completion, options
from ckflow.cli.show_experiment import experiment, history
from ckflow.cli.show_profile import profile


@click.group(commands=[experiment, history, profile], epilog="Example: ckflow show experiment points")
def show() -> None:
    """Print points, programs, envs and platforms."""


@show.command(epilog="Example: ckflow show experiments")
@options.output_format
def experiments(form: str) -> None:
    """The workspace's experiments, the latest last."""
    from ckflow.cli.output import print_table
    from ckflow.report.text.listings import experiments_table
    from ckflow.store.experiments import Store
    from ckflow.util.workspace import Workspace

    print_table(experiments_table(Store(Workspace.find()).all()), form)


@show.command(epilog="Example: ckflow show point 5740a54c")
@click.argument("uid")
@options.output_format
def point(uid: str, form: str) -> None:
    """One point in full. The start of its id is enough."""
    from ckflow.cli.output import print_tables
    from ckflow.report.text.detail import point_tables
    from ckflow.store.experiments import Store
    from ckflow.util.workspace import Workspace

    home, found = Store(Workspace.find()).find_point(uid)
    print_tables(point_tables(found, home.name), form, found.as_json())


@show.command(epilog="Example: ckflow show timeline 5740a54c")
@click.argument("uid")
@click.option("--columns", callback=options.key_list, metavar="KEY,...", help="Show these columns.")
@options.output_format
def timeline(uid: str, columns: list[str], form: str) -> None:
    """A point's figure and sensors over its --duration."""
    from ckflow.cli.output import print_table
    from ckflow.report.text.timeline import timeline_table
    from ckflow.store.experiments import Store
    from ckflow.util.workspace import Workspace

    _, found = Store(Workspace.find()).find_point(uid)
    print_table(timeline_table(found, columns, for_programs=form in ("csv", "json")), form)


@show.command(epilog="Example: ckflow show outputs 5740a54c -o traces")
@click.argument("uid")
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Write them here.",
)
@options.output_format
def outputs(uid: str, folder: Path | None, form: str) -> None:
    """The files that --output kept from a point's last run."""
    from ckflow.cli.output import print_table
    from ckflow.report.text.detail import outputs_table
    from ckflow.store.experiments import Store
    from ckflow.store.outputs import output_files, output_globs, write_outputs
    from ckflow.util.errors import InputError
    from ckflow.util.notices import count, log
    from ckflow.util.workspace import Workspace

    home, found = Store(Workspace.find()).find_point(uid)
    files = output_files(found)
    if not files:
        fix = f"See its warnings: ckflow show point {found.uid[:8]}"
        if not output_globs(found):
            fix = "Measure it with --output GLOB."
        raise InputError(f"the point {found.uid[:8]} has no output files.", fix)
    if folder:
        write_outputs(home.contents, found, folder)
        log.info("wrote %s to %s", count(len(files), "file"), folder)
    print_table(outputs_table(found), form)


@show.command(epilog="Example: ckflow show programs")
@options.output_format
def programs(form: str) -> None:
    """The bundled programs, those of plug-ins, your own, and those found in CK repositories."""
    from ckflow.cli.output import print_table
    from ckflow.formats.ck_programs.entries import detected_programs
    from ckflow.report.text.table import Table
    from ckflow.schema.program_file import program_folders, read_program
    from ckflow.util.errors import InputError
    from ckflow.util.workspace import Workspace

    rows = []
    for name, folder in program_folders(Workspace.find()).items():
        try:
            rows.append({"name": name, "description": read_program(folder).description})
        except InputError as error:
            rows.append({"name": name, "description": f"cannot be read: {error.message}"})
    for name, folders in detected_programs(Workspace.find()).items():
        rows += [{"name": name, "description": f"CK's program in {folder}"} for folder in folders]
    print_table(Table.of(rows), form)


@show.command(epilog="Example: ckflow show program mobilenets")
@click.argument("name", shell_complete=completion.programs)
@options.output_format
def program(name: str, form: str) -> None:
    """A program's choices, metrics and dependencies."""
    from ckflow.cli.output import print_tables
    from ckflow.formats.programs import open_program
    from ckflow.report.text.listings import program_tables
    from ckflow.util.workspace import Workspace

    found = open_program(Workspace.find(), name)
    print_tables(program_tables(found), form, found)


@show.command(epilog="Example: ckflow show packages")
@options.output_format
def packages(form: str) -> None:
    """What can be detected or installed."""
    from ckflow.cli.output import print_table
    from ckflow.deps.package import all_packages
    from ckflow.report.text.listings import packages_table
    from ckflow.util.workspace import Workspace

    print_table(packages_table(all_packages(Workspace.find()).values()), form)


@show.command(epilog="Example: ckflow show plugins")
@options.output_format
def plugins(form: str) -> None:
    """What ckflow and other installed distributions add through entry points, and whether each loads."""
    from ckflow.cli.output import print_table
    from ckflow.loading.plugins import examine_plugins
    from ckflow.report.text.listings import plugins_table

    print_table(plugins_table(examine_plugins()), form)


@show.command(epilog="Example: ckflow show env gcc-12.2.0")
@click.argument("name", required=False)
@options.output_format
def env(name: str | None, form: str) -> None:
    """The dependencies found so far, or one in full."""
    import msgspec

    from ckflow.cli.output import print_tables
    from ckflow.deps.registry import Registry
    from ckflow.report.text.detail import facts_table
    from ckflow.report.text.listings import envs_table
    from ckflow.util.workspace import Workspace

    registry = Registry(Workspace.find())
    if name is None:
        envs = registry.all()
        print_tables([envs_table(envs)], form, envs)
    else:
        facts = {**msgspec.to_builtins(registry.get(name)), "script": str(registry.folder / name / "env.sh")}
        print_tables([facts_table(facts)], form, facts)


@show.command(epilog="Example: ckflow show targets --status")
@click.argument("names", nargs=-1, metavar="[TARGET|TAG]...", shell_complete=completion.targets)
@click.option("--status", is_flag=True, help="Ask each whether it is free, and who holds it.")
@options.output_format
def targets(names: tuple[str, ...], status: bool, form: str) -> None:
    """This machine and the boards that you have added, or those that you name."""
    import msgspec

    from ckflow.cli.output import print_table
    from ckflow.report.text.table import Table
    from ckflow.schema.target import all_targets, find_targets
    from ckflow.util.workspace import Workspace

    workspace = Workspace.find()
    chosen = find_targets(workspace, names) if names else all_targets(workspace)
    if status:
        from ckflow.measure.status import read_statuses
        from ckflow.report.text.statuses import statuses_table

        print_table(statuses_table(read_statuses(workspace, chosen), for_programs=form in ("csv", "json")), form)
    else:
        print_table(Table.of([{"name": target.name, **msgspec.to_builtins(target)} for target in chosen]), form)


@show.command(epilog="Example: ckflow show platform -t hikey")
@options.target
@click.option(
    "--sysroot", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Read a captured /proc and /sys."
)
@options.output_format
def platform(target: str, sysroot: Path | None, form: str) -> None:
    """A target's model, system, CPU clusters and OpenCL devices."""
    from ckflow.board.features import read_features
    from ckflow.board.snapshot import take_snapshot
    from ckflow.cli.output import print_tables
    from ckflow.measure.locked_target import open_resolver
    from ckflow.measure.survey import describe_target
    from ckflow.report.text.detail import platform_tables
    from ckflow.schema.target import find_target
    from ckflow.transport.local import LocalTransport
    from ckflow.util.errors import InputError
    from ckflow.util.workspace import Workspace

    if sysroot:
        if not (sysroot / "proc" / "cpuinfo").is_file():
            raise InputError(f"{sysroot} has no proc/cpuinfo.", "Copy the board's /proc/cpuinfo there.")
        features = read_features(take_snapshot(LocalTransport(), str(sysroot.resolve())))
    else:
        workspace = Workspace.find()
        with open_resolver(workspace, find_target(workspace, target)) as resolver:
            features = describe_target(resolver)
    print_tables(platform_tables(features), form, features)
