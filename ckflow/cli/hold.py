"""`hold`."""

import click

from ckflow.cli import completion, options


@click.command(epilog="Example: ckflow hold hikey --for 30m --note 'new kernel'")
@click.argument("target", shell_complete=completion.targets)
@click.option("--for", "length", default="1h", metavar="TIME", help="Free the board after this long. [1h]")
@click.option("--note", default="", metavar="TEXT", help="Tell those who wait what it is for.")
@options.wait
@options.yes
def hold(target: str, length: str, note: str, wait: str | None, yes: bool) -> None:
    """Reserve a board for work by hand. Leave this running: Ctrl-C frees the board early.

    It keeps out every ckflow run, yours too. If this machine sleeps or loses the link for 30 s, the board is freed.
    """
    from ckflow.board.lease import PATIENCE_S
    from ckflow.board.waiting import Turn
    from ckflow.measure.survey import reserve_target
    from ckflow.schema.method import read_duration, read_wait
    from ckflow.schema.target import find_target
    from ckflow.util.errors import CkflowError
    from ckflow.util.progress import duration
    from ckflow.util.workspace import Workspace

    workspace, for_s = Workspace.find(), read_duration(length)
    turn = Turn(f"work by hand: {note}" if note else "work by hand", read_wait(wait))
    with reserve_target(workspace, find_target(workspace, target), options.consent(yes), turn, for_s) as lease:
        try:
            click.echo(f"Holding {target} for {duration(for_s)}. Ctrl-C frees it sooner.")
            click.echo(f"It is also freed if this machine sleeps or loses the link for {PATIENCE_S} s.")
            if not lease.lasts_its_time():
                raise CkflowError(
                    f"the hold on {target} ended early, as the board lost touch with this command, "
                    "or another took it after its lock file was removed.",
                    "Others may be using the board now. Run ckflow hold again to reserve it.",
                )
        except KeyboardInterrupt:
            pass
    click.echo(f"{target} is no longer held.")
