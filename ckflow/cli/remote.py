"""`push` and `pull`."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ckflow.cli import completion, options
from ckflow.util.errors import InputError

if TYPE_CHECKING:
    from ckflow.share.catalogue import Catalogue

_arguments = options.combine(
    click.argument("words", nargs=-1, shell_complete=completion.experiments, metavar="[REMOTE] [NAME]..."),
    options.output_format,
)
_ALWAYS_SHOWN = ("added", "already_there")


@click.command(epilog="Example: ckflow push origin nightly")
@_arguments
@click.option("--with-programs", is_flag=True, help="Add the sources and small inputs, so that others can replay.")
@click.option("--dry-run", is_flag=True, help="Say what would travel, and add nothing.")
def push(words: tuple[str, ...], form: str, with_programs: bool, dry_run: bool) -> int:
    """Add experiments to a git branch, a folder or an object store. With no name, all of them.

    REMOTE may be left out if ckflow.yaml names one.
    """
    from ckflow.share import pushing
    from ckflow.share.archived_programs import ProgramArchiver
    from ckflow.store.experiments import Store
    from ckflow.util.notices import log
    from ckflow.util.workspace import Workspace

    workspace = Workspace.find()
    store, archiver = Store(workspace), ProgramArchiver(workspace)
    with _opened(words, is_push=True) as (catalogue, names):
        experiments = [store.open(name) for name in names] or [one for one in store.all() if one.files()]
        pushed = pushing.push(
            catalogue, experiments or [store.open()], archiver if with_programs else None, is_dry_run=dry_run
        )
    archiver.log_summary()
    _print_counts(pushed, f"{'Would push' if dry_run else 'Pushed'} to {catalogue.remote.label}", form)
    if dry_run:
        log.info("nothing was pushed, because of --dry-run")
    return int(
        bool(_advise_on_damage(catalogue) or archiver.failures or any(one.unreadable for one in pushed.values()))
    )


@click.command(epilog="Example: ckflow pull origin nightly --last 50")
@_arguments
@click.option("--commits", multiple=True, callback=options.key_list, metavar="A,B,OLD..NEW", help="Only these commits.")
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="Only the N newest commits that have points.")
def pull(words: tuple[str, ...], form: str, commits: list[str], last: int | None) -> int:
    """Add the points of a remote to the workspace. With no name, of all its experiments. Nothing is run.

    REMOTE may be left out if ckflow.yaml names one.
    """
    from ckflow.share import pulling
    from ckflow.store.experiments import Store
    from ckflow.util.workspace import Workspace

    source = click.get_current_context().get_parameter_source("commits")
    if not commits and source == click.core.ParameterSource.COMMANDLINE:
        raise InputError("--commits names no commit.", "Give a hash, a name or a range. Is a variable empty?")
    with _opened(words, is_push=False) as (catalogue, names):
        pulled = pulling.pull(catalogue, Store(Workspace.find()), names, pulling.Part(commits, last or 0))
    _print_counts(pulled, f"Pulled from {catalogue.remote.label}", form)
    return int(_advise_on_damage(catalogue) or any(one.skipped for one in pulled.values()))


@contextlib.contextmanager
def _opened(words: Sequence[str], *, is_push: bool) -> "Iterator[tuple[Catalogue, list[str]]]":
    """The remote that a command's words or ckflow.yaml name, and the experiments that the words name."""
    from ckflow.schema.settings import find_settings
    from ckflow.share.catalogue import Catalogue
    from ckflow.share.remotes import open_remote, without_login
    from ckflow.util.files import check_name, is_name
    from ckflow.util.git import remote_names
    from ckflow.util.workspace import Workspace

    if "" in words:
        raise InputError("a remote or an experiment cannot have an empty name.", "Is a variable empty?")
    folder, names = Path.cwd(), list(dict.fromkeys(words))
    if words and (not is_name(words[0]) or words[0] in remote_names(folder)):
        text, names = words[0], list(dict.fromkeys(words[1:]))
    elif (settings := find_settings()).path and settings.remote:
        text, folder = settings.remote, settings.path.parent
    elif words and Path(words[0]).is_dir():
        text, names = words[0], list(dict.fromkeys(words[1:]))
    else:
        raise InputError(
            f"'{words[0]}' is no git remote and no folder, and no ckflow.yaml names a remote."
            if words
            else "no remote is given, and no ckflow.yaml names one.",
            "Give one first, such as origin, s3://BUCKET/FOLDER or ./FOLDER. Or write `remote: origin` in ckflow.yaml.",
        )
    for name in names:
        check_name(without_login(name), "an experiment")  # a URL in the wrong place must not show its password
    with open_remote(text, folder=folder, may_create=is_push) as remote:
        yield Catalogue(remote, Workspace.find()), names


def _print_counts(counts: Mapping[str, Any], title: str, form: str) -> None:
    """A row for each experiment. People are spared the columns that hold only zeros."""
    from ckflow.cli.output import print_tables
    from ckflow.report.text.table import Table

    by_name = {name: dataclasses.asdict(one) for name, one in counts.items()}
    used = {key for numbers in by_name.values() for key in numbers if numbers[key] or form in ("json", "csv")}
    rows = []
    for name, numbers in by_name.items():
        shown = {key.replace("_", " "): numbers[key] for key in numbers if key in used or key in _ALWAYS_SHOWN}
        rows.append({"experiment": name, **shown})
    print_tables([Table.of(rows, title)] if rows else [], form, rows)


def _advise_on_damage(catalogue: "Catalogue") -> bool:
    """Whether a file of the remote was skipped."""
    from ckflow.util.notices import count, log

    if catalogue.damaged:
        log.warning(
            "%s of %s could not be used. To mend one, delete it there, and push from a workspace that has its points.",
            count(len(catalogue.damaged), "file"),
            catalogue.remote.label,
        )
    return bool(catalogue.damaged)
