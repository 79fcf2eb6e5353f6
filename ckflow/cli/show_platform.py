import click

from ckflow.cli import options


@click.command(epilog="Example: ckflow show platform")
@options.output_format
def platform(form: str) -> None:
    """A target's model, system, CPUs and OpenCL devices."""
    from ckflow.board.features import read_features
    from ckflow.board.snapshot import take_snapshot
    from ckflow.cli.output import print_tables
    from ckflow.measure.machine import open_resolver
    from ckflow.model.requirement import Requirement
    from ckflow.model.target import Target
    from ckflow.model.workspace import Workspace
    from ckflow.opencl.selection import offers
    from ckflow.report.detail import facts_table

    with open_resolver(Workspace.find(), Target()) as resolver:
        features = read_features(take_snapshot(resolver.link.transport), resolver.link.abi)
        envs = resolver.matches(Requirement(("opencl",), optional=True))
        features["opencl"] = [{"number": offer.number, **offer.features()} for offer in offers(envs)]
    print_tables([facts_table(features)], form, features)
