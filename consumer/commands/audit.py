"""`slotstream audit`."""

import click


@click.command()
def audit() -> None:
    """Not written yet."""
    raise click.ClickException("this command is not written yet")
