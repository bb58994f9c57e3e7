"""`slotstream suggest`."""

import click


@click.command()
def suggest() -> None:
    """Not written yet."""
    raise click.ClickException("this command is not written yet")
