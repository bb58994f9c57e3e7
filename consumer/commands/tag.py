"""`slotstream tag`."""

import click


@click.command()
def tag() -> None:
    """Not written yet."""
    raise click.ClickException("this command is not written yet")
