import click


@click.command(epilog="Example: ckflow remove experiment first-try")
@click.argument("kind", type=click.Choice(["env", "experiment"]))
@click.argument("name")
def remove(kind: str, name: str) -> None:
    """Forget an env, or delete an experiment and its points."""
    from ckflow.deps.registry import Registry
    from ckflow.model.workspace import Workspace
    from ckflow.store.experiments import Store

    workspace = Workspace.find()
    if kind == "env":
        registry = Registry(workspace)
        registry.remove(registry.get(name).name)
    else:
        Store(workspace).remove(name)
    click.echo(f"Removed the {kind} {name}.")
