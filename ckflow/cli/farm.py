"""The two kinds of process that make a Dask farm."""

import click

from ckflow.cli import options

host = click.option("--host", default="127.0.0.1", help="The address to listen on. [127.0.0.1]")


@click.command(epilog="Example: ckflow scheduler --port 8786")
@host
@click.option("--port", type=click.IntRange(0, 65535), default=8786, metavar="N", help="[8786]")
@options.tls
def scheduler(host: str, port: int, **tls: str | None) -> None:
    """Start a Dask scheduler. Whoever can connect to it can run code on its workers."""
    from ckflow.execute.dask.cluster import serve_scheduler

    serve_scheduler(host, port, tls)


@click.command(epilog="Example: ckflow worker -t hikey --scheduler 127.0.0.1:8786")
@options.target
@click.option("--scheduler", "address", required=True, metavar="ADDRESS")
@host
@options.tls
@options.yes
def worker(target: str, address: str, host: str, yes: bool, **tls: str | None) -> None:
    """Offer one of this host's targets to a Dask scheduler."""
    from ckflow.execute.dask.cluster import serve_worker
    from ckflow.schema.target import find_target
    from ckflow.util.workspace import Workspace

    workspace = Workspace.find()
    serve_worker(workspace, find_target(workspace, target), address, host, tls, yes)
