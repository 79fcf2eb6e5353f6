"""The ckflow command."""

import gc
import os
import signal
import sys
from typing import NoReturn

import click

from ckflow.cli.bisect import bisect
from ckflow.cli.compare import compare
from ckflow.cli.deps import detect, install
from ckflow.cli.exchange import export, import_points, report
from ckflow.cli.farm import scheduler, worker
from ckflow.cli.hold import hold
from ckflow.cli.remote import pull, push
from ckflow.cli.replay import replay
from ckflow.cli.run import compile_program, run
from ckflow.cli.show import show
from ckflow.cli.tune import tune
from ckflow.cli.workspace import add, check, clean, remove
from ckflow.util.errors import CkflowError
from ckflow.util.version import VERSION

INTERRUPTED = 130


@click.group(
    commands=[
        run,
        tune,
        compile_program,
        show,
        compare,
        bisect,
        replay,
        report,
        export,
        import_points,
        push,
        pull,
        detect,
        install,
        add,
        remove,
        hold,
        clean,
        check,
        scheduler,
        worker,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Example: ckflow run mobilenets -s batch_size=1,8",
)
@click.version_option(VERSION, message="ckflow %(version)s")
def cli() -> None:
    """Build, run, tune and compare benchmarks, here or on boards."""
    from ckflow.util.notices import log_to_stderr

    log_to_stderr()


def main() -> None:
    """The entry point of the ckflow command."""
    gc.set_threshold(50_000)  # by default, reading many points spends a third of its time looking for cycles
    # Tidy up after these as after Ctrl-C, unless nohup has asked for them to be ignored.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(cli(prog_name="ckflow", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        _fail("interrupted. Points that were finished are stored.", INTERRUPTED)
    except CkflowError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        named = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes | os.PathLike) else ""
        _fail(f"{named}{error.strerror or error}.", 1)


def _fail(message: str, code: int) -> NoReturn:
    from ckflow.util.notices import fitted, printable

    # The lines after the first may hold a command to paste.
    cause, end, fix = f"error: {printable(message)}".partition("\n")
    print(fitted(cause) + end + fix, file=sys.stderr)
    sys.exit(code)
