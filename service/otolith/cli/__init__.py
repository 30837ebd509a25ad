"""The `otolith` command. Subcommands are entry points in the group `otolith.commands`."""

import sys
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points, version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from otolith.errors import OtolithError

COMMAND_GROUP = "otolith.commands"
EXTRA_OF_MODULE = dict.fromkeys(
    ["bs4", "jinja2", "matplotlib", "onnx", "platformdirs", "safetensors", "sklearn", "torch"], "train"
) | dict.fromkeys(["distributed", "h5netcdf", "pyarrow", "tenacity", "xarray"], "ingest")
EXTRA_OF_MODULE |= {"ai_edge_litert": "tflite", "tensorflow": "savedmodel", "tf2onnx": "savedmodel"}
# These commands share packages with the train extra, but must not send their users to install PyTorch.
AGILE_COMMANDS = ("agile", "review")
AGILE_MODULES = (
    *("filelock", "fsspec", "huggingface_hub", "kagglehub", "matplotlib", "onnx", "PIL", "platformdirs"),
    *("bs4", "pooch", "pyarrow", "sklearn", "umap"),
)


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
        is_agile = error.name in AGILE_MODULES and sys.argv[1] in AGILE_COMMANDS
        if not (extra := "agile" if is_agile else EXTRA_OF_MODULE.get(error.name or "")):
            raise
        sys.exit(
            f"Error: this command needs {error.name}, from the '{extra}' extra. "
            f'In your clone of Otolith, run: pip install ".[{extra}]"'
        )
