"""`slotstream label-studio`."""

import click


@click.command()
def label_studio() -> None:
    """Not written yet."""
    raise click.ClickException("this command is not written yet")
