from pathlib import Path

import click

from ckflow.cli import options


@click.command(epilog="Example: ckflow show platform -t hikey")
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
    from ckflow.model.errors import InputError
    from ckflow.model.target import find_target
    from ckflow.model.workspace import Workspace
    from ckflow.report.platform import platform_tables
    from ckflow.transport.local import LocalTransport

    if sysroot:
        if not (sysroot / "proc" / "cpuinfo").is_file():
            raise InputError(f"{sysroot} has no proc/cpuinfo.", "Copy the board's /proc/cpuinfo there.")
        features = read_features(take_snapshot(LocalTransport(), str(sysroot.resolve())))
    else:
        workspace = Workspace.find()
        with open_resolver(workspace, find_target(workspace, target)) as resolver:
            features = describe_target(resolver)
    print_tables(platform_tables(features), form, features)
