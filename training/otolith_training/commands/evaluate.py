"""`otolith evaluate`."""

from typing import Annotated

import typer

from otolith.inference import Device
from otolith_training.commands.options import (
    MeanOverOption,
    SeedOption,
    TableArgument,
    ThreadsOption,
    class_names,
)


def evaluate(
    bundle: Annotated[str, typer.Argument(help="A shipped model, or a bundle's folder.")],
    table: TableArgument,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, in the form of a card's quality.")
    ] = False,
    threshold: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="One threshold in place of the model's own. The paper uses 0.5."),
    ] = None,
    mean_over: MeanOverOption = None,
    seed: SeedOption = 0,
    device: Annotated[Device, typer.Option(help="Where the network runs.")] = "auto",
    threads: ThreadsOption = None,
) -> None:
    """Measure a model on labelled segments. Use recordings that it was not trained on."""
    from otolith.inference.classifier import Classifier
    from otolith_training.data.table import read_table
    from otolith_training.evaluation.display import print_quality
    from otolith_training.evaluation.scoring import evaluate_model

    classifier = Classifier(bundle, device, threads)
    segments = read_table(table, window_s=classifier.card.window_s)
    quality = evaluate_model(
        classifier, segments, threshold=threshold, mean_over=class_names(mean_over), seed=seed
    )
    if as_json:
        print(quality.model_dump_json(indent=2))
    else:
        print_quality(quality)
