"""`otolith agile`."""

import typer

app = typer.Typer(
    name="agile",
    help="Build a detector from one example of a sound.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.callback()
def _agile() -> None:
    """Build a detector from one example of a sound."""
