"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from otolith.inference import Device
from otolith_training.crnn.settings import Precision, RecipeName

TableArgument = Annotated[
    Path, typer.Argument(help="A segment table, or a folder of audio with Raven or Audacity files.")
]
OutOption = Annotated[Path, typer.Option(help="The bundle to write. Its folder's name names the model.")]
BaseOption = Annotated[
    str | None,
    typer.Option("--from", help="Fine-tune this model or bundle, keeping its network and front end."),
]
RecipeOption = Annotated[
    RecipeName, typer.Option(help="`paper` is the paper's front end and schedule, without augmentation.")
]
WidthOption = Annotated[float, typer.Option(min=0.01, max=8, help="Scales the kernels and GRU units.")]
EpochsOption = Annotated[
    int | None, typer.Option(min=1, help="Passes over the table.", show_default="by recipe")
]
StepsOption = Annotated[int | None, typer.Option(min=1, help="Batches to train on, in place of --epochs.")]
PretrainOption = Annotated[
    int,
    typer.Option(
        min=0, help="Batches of simulated scenes to train on first. The table needs a simulated class."
    ),
]
SimulationOption = Annotated[
    bool, typer.Option(help="Mix in simulated clicks, tonal, burst_pulses, vessel and sonar, if so named.")
]
HoldoutOption = Annotated[
    bool, typer.Option(help="Set a fifth of the groups aside to choose thresholds and measure quality.")
]
SeedOption = Annotated[
    int, typer.Option(min=0, max=2**32, help="The same seed makes the same random choices.")
]
PrecisionOption = Annotated[
    Precision, typer.Option(help="`auto` takes int8 where it is faster and passes the check against PyTorch.")
]
DeviceOption = Annotated[Device, typer.Option(help="Where to train.")]
CacheOption = Annotated[
    Path | None,
    typer.Option(envvar="OTOLITH_CACHE_DIR", help="Where to keep features.", show_default="the user's cache"),
]
TableOutOption = Annotated[Path, typer.Option(help="The segment table to write.")]
NAMING_HELP = "recording, folder, or a regular expression for a part of each recording's name"
ThreadsOption = Annotated[int | None, typer.Option(min=1, help="By default, one for each usable core.")]
DEFAULT_PORT = 3001
PortOption = Annotated[
    int, typer.Option(min=0, max=65535, help="On this machine alone. 0 takes a free port.")
]
BrowserOption = Annotated[bool, typer.Option(help="Open the page in the default browser.")]
EmbedderOption = Annotated[
    str,
    typer.Option(metavar="NAME", help="builtin, birdnet, perch, surfperch, perch2, NAME=PATH or SPEC.json."),
]
BandOption = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="LOW HIGH", help="In Hz. By default, fitted to the example."),
]
MeanOverOption = Annotated[
    str | None,
    typer.Option(metavar="CLASS,...", help="Take the mean average precision over these classes only."),
]


def class_names(text: str | None) -> list[str] | None:
    return [name.strip() for name in text.split(",")] if text else None
