import click


@click.command(epilog="Example: ckflow remove experiment first-try")
@click.argument("kind", type=click.Choice(["target", "env", "experiment"]))
@click.argument("name")
def remove(kind: str, name: str) -> None:
    """Forget a target or an env, or delete an experiment and its points."""
    from ckflow.deps.registry import Registry
    from ckflow.model.target import find_target, target_file
    from ckflow.model.workspace import Workspace
    from ckflow.store.experiments import Store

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
