"""The `otolith` command. Subcommands are entry points in the group `otolith.commands`."""

import sys
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points, version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from otolith.cli.extras import extra_with
from otolith.errors import OtolithError

COMMAND_GROUP = "otolith.commands"


class LazyCommands(TyperGroup):
    """Imports a subcommand only when it is run or listed. An entry point is a function or a Typer app."""

    @cached_property
    def _entries(self) -> dict[str, EntryPoint]:
        return {entry.name: entry for entry in entry_points(group=COMMAND_GROUP)}

    def list_commands(self, ctx: Any) -> list[str]:
        return list(self._entries)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self._entries:
            return None
        target = subcommand = self._entries[cmd_name].load()
        if not isinstance(target, typer.Typer):
            subcommand = typer.Typer(add_completion=False, rich_markup_mode=None)
            subcommand.command(cmd_name)(target)
        return typer.main.get_command(subcommand)


app = typer.Typer(
    cls=LazyCommands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"otolith {version('otolith')}")
        raise typer.Exit


@app.callback()
def _otolith(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Otolith tells marine scientists what is in their hydrophone recordings."""


def main() -> None:
    try:
        app(prog_name="otolith")
    except OtolithError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}")
    except ModuleNotFoundError as error:
        if not (extra := extra_with(error.name or "", command=sys.argv[1])):
            raise
        sys.exit(
            f"Error: this command needs {error.name}, from the '{extra}' extra. "
            f'In your clone of Otolith, run: pip install ".[{extra}]"'
        )
