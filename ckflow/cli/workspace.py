"""Looking after a workspace and its targets: `add`, `remove`, `clean` and `check`."""

from typing import Any

import click

from ckflow.cli import options


@click.group(epilog="Example: ckflow add program my-benchmark")
def add() -> None:
    """Start a program, or describe a board."""


@add.command(epilog="Example: ckflow add program my-benchmark")
@click.argument("name")
@click.option("--from", "entry", metavar="FOLDER", help="Translate this CK program, and copy its sources.")
def program(name: str, entry: str | None) -> None:
    """Start a program in the workspace, from a small C sample that runs as it is, or from a CK program."""
    import json
    import shutil
    from pathlib import Path
    from shlex import quote

    from ckflow.formats.ck_programs.entries import is_entry
    from ckflow.formats.ck_programs.translation import translate
    from ckflow.util.errors import InputError
    from ckflow.util.files import check_name
    from ckflow.util.workspace import BUNDLED, Workspace

    workspace = Workspace.find()
    folder = workspace.root / "programs" / check_name(name, "a program")
    if folder.exists():
        raise InputError(f"{folder} exists already.", "Choose another name.")
    if entry is not None:
        source = Path(entry).expanduser().resolve()
        if not is_entry(source):
            raise InputError(f"{source} is no CK entry: it has no .cm/meta.json.", "Give the program's own folder.")
        translate(workspace, source, name).write(folder)
        click.echo(f"Made {folder}, with a program.yaml and a copy of the sources. Try it: ckflow run {quote(name)}")
        return
    folder.mkdir(parents=True)
    sample = BUNDLED / "programs" / "sum"
    shutil.copyfile(sample / "sum.c", folder / "main.c")
    text = (sample / "program.yaml").read_text("utf-8")
    text = text.replace("name: sum", f"name: {json.dumps(name, ensure_ascii=False)}").replace("sum.c", "main.c")
    (folder / "program.yaml").write_text(text, "utf-8")
    click.echo(f"Made {folder}. Edit program.yaml and main.c there, then: ckflow run {quote(name)}")


@add.command(epilog="Example: ckflow add target hikey --ssh linaro@hikey.local --as-root 'sudo -n'")
@click.argument("name")
@click.option("--ssh", default="", metavar="[USER@]HOST", help="Or an alias from your ssh config.")
@click.option("--port", type=click.IntRange(1, 65535), metavar="N")
@click.option("--ssh-option", "ssh_options", multiple=True, metavar="K=V", help="As for ssh -o.")
@click.option("--adb", default="", metavar="SERIAL", help="As `adb devices` lists it.")
@click.option("--transport", default="", metavar="NAME", help="A plug-in's way to reach it. See: ckflow show plugins")
@click.option("--address", default="", help="Where the board is, for --transport.")
@click.option("--option", "settings", multiple=True, metavar="K=V", help="For --transport.")
@click.option("--workdir", default="", metavar="DIR", help="ckflow's folder on the board.")
@click.option("--launcher", default="", metavar="WORDS", help="Put before the program, such as 'taskset f0'.")
@click.option("--abi", default="", help="Build for this architecture, such as armhf, and not the board's own.")
@click.option("--as-root", default="", metavar="WORDS", help="Root for clocks and sensors, such as 'sudo -n'.")
@click.option("--lock", default="", metavar="FILE", help="For targets that share a machine but not a device.")
@click.option("--sysroot", default="", metavar="DIR", help="Use the /proc and /sys under this folder of the target.")
@click.option("--patience", type=click.FloatRange(0, 1e6), default=120, metavar="SECONDS", help="For a reboot. [120]")
@click.option("--tag", "tags", multiple=True, help="A group that it belongs to.")
@options.yes
def target(name: str, launcher: str, as_root: str, settings: tuple[str, ...], yes: bool, **fields: Any) -> None:
    """Connect to a board, say what it has, and remember it."""
    from ckflow.cli.output import print_tables
    from ckflow.deps.registry import Registry
    from ckflow.measure.locked_target import open_resolver
    from ckflow.measure.survey import describe_target
    from ckflow.report.text.detail import platform_tables
    from ckflow.schema.target import Target, save_target, split_words, target_file
    from ckflow.util.errors import InputError
    from ckflow.util.workspace import Workspace

    workspace = Workspace.find()
    if (path := target_file(workspace, name)).exists():
        raise InputError(f"the target {name} exists already.", f"Edit {path}, or first: ckflow remove target {name}")
    fields["options"] = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals or key in fields["options"]:
            raise InputError(f"cannot use --option {setting}.", "Write KEY=VALUE, and give each key once.")
        fields["options"][key] = value
    new = Target(name, launcher=split_words(launcher), as_root=split_words(as_root), **fields)
    if (new.ssh and new.adb) or not (new.ssh or new.adb or new.transport or new.launcher or new.lock or new.sysroot):
        raise InputError(
            "give one way to reach the board.", "The ways are --ssh USER@HOST, --adb SERIAL and --transport NAME."
        )
    Registry(workspace).forget_target(name)
    with open_resolver(workspace, new, options.consent(yes)) as resolver:
        features = describe_target(resolver)
    save_target(workspace, new)
    print_tables(platform_tables(features), "table", features)
    click.echo(f"Added {name}. Try it: ckflow run sum -t {name}", err=True)


@click.command(epilog="Example: ckflow remove experiment first-try")
@click.argument("kind", type=click.Choice(["target", "env", "experiment"]))
@click.argument("name")
def remove(kind: str, name: str) -> None:
    """Forget a target or an env, or delete an experiment and its points."""
    from ckflow.deps.registry import Registry
    from ckflow.schema.target import find_target, target_file
    from ckflow.store.experiments import Store
    from ckflow.util.workspace import Workspace

    workspace = Workspace.find()
    registry = Registry(workspace)
    if kind == "target":
        if not target_file(workspace, name).exists():
            find_target(workspace, name)  # says that there is none
        target_file(workspace, name).unlink()
        registry.forget_target(name)
    elif kind == "env":
        registry.remove(registry.get(name).name)
    else:
        Store(workspace).remove(name)
    click.echo(f"Removed the {kind} {name}.")


@click.command(epilog="Example: ckflow clean -t hikey")
@options.target
@options.wait
def clean(target: str, wait: str | None) -> None:
    """Delete the builds and files that ckflow keeps on a target. Points and installed packages stay."""
    from ckflow.measure.survey import clean_target
    from ckflow.schema.method import read_wait
    from ckflow.schema.target import find_target
    from ckflow.util.workspace import Workspace

    workspace = Workspace.find()
    click.echo(f"Cleaned {clean_target(workspace, find_target(workspace, target), read_wait(wait))} on {target}.")


@click.command(epilog="Example: ckflow check -t hikey")
@options.targets
@options.output_format
def check(targets: tuple[str, ...], form: str) -> int:
    """Examine the workspace, envs, devices and targets, and say how to mend each fault."""
    from ckflow.cli.output import print_table
    from ckflow.report.text.table import Table
    from ckflow.sweep.checking import examine
    from ckflow.util.notices import count
    from ckflow.util.workspace import Workspace

    findings = list(examine(Workspace.find(), targets))
    faults = [finding for finding in findings if finding.fix]
    if form != "table":
        print_table(Table.of([{"ok": not one.fix, **vars(one)} for one in findings]), form)
        return int(bool(faults))
    table = Table.of([{"what": one.what, "state": one.state} for one in findings if not one.fix])
    table.notes += [f"FAULT in {one.what}: {one.state} {one.fix}" for one in faults]
    table.notes.append(f"{count(len(faults), 'fault')}.")
    print_table(table, form)
    return int(bool(faults))
