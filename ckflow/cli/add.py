import click


@click.group(epilog="Example: ckflow add program my-benchmark")
def add() -> None:
    """Start a program, or describe a board."""


@add.command(epilog="Example: ckflow add program my-benchmark")
@click.argument("name")
def program(name: str) -> None:
    """Start a program in the workspace, from a small C sample that runs as it is."""
    import json
    import shutil
    from shlex import quote

    from ckflow.model.errors import InputError
    from ckflow.model.files import check_name
    from ckflow.model.workspace import BUNDLED, Workspace

    folder = Workspace.find().root / "programs" / check_name(name, "a program")
    if folder.exists():
        raise InputError(f"{folder} exists already.", "Choose another name.")
    folder.mkdir(parents=True)
    sample = BUNDLED / "programs" / "sum"
    shutil.copyfile(sample / "sum.c", folder / "main.c")
    text = (sample / "program.yaml").read_text("utf-8")
    text = text.replace("name: sum", f"name: {json.dumps(name, ensure_ascii=False)}").replace("sum.c", "main.c")
    (folder / "program.yaml").write_text(text, "utf-8")
    click.echo(f"Made {folder}. Edit program.yaml and main.c there, then: ckflow run {quote(name)}")
