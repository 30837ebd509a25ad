"""`otolith curate`."""

from typing import Annotated

import typer

from otolith_training.commands.options import NAMING_HELP, SeedOption, TableArgument, TableOutOption


def curate(
    table: TableArgument,
    out: TableOutOption,
    per_class: Annotated[
        int | None,
        typer.Option(min=1, help="Segments to aim for in each class.", show_default="twice the rarest"),
    ] = None,
    ambient: Annotated[
        int | None,
        typer.Option(min=0, help="Segments with no class to keep.", show_default="half of --per-class"),
    ] = None,
    dominant: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="The class to add last.", show_default="the most common"),
    ] = None,
    seasons: Annotated[
        str, typer.Option(help=f"What keeps its share of each class: group, {NAMING_HELP}.")
    ] = "group",
    seed: SeedOption = 0,
) -> None:
    """Choose a more balanced subset of a table.

    A plot of its classes, before and after, is written beside it.
    """
    from otolith_training.data import curation
    from otolith_training.data.curation_plot import save_curation_plot
    from otolith_training.data.naming import names_from_paths
    from otolith_training.data.table import check_replaceable, read_table
    from otolith_training.data.table_writer import write_table
    from otolith_training.evaluation.display import print_counts, print_table

    if out.resolve() == table.resolve():
        raise typer.BadParameter("would replace the full table with a part of it", param_hint="--out")
    check_replaceable(out)
    full = read_table(table)
    names = full.groups if seasons == "group" else names_from_paths(full.files, seasons)
    chosen = curation.curate(full, names, per_class=per_class, ambient=ambient, dominant=dominant, seed=seed)
    write_table(full.subset(chosen.kept), out)
    plot = out.with_suffix(".png")
    save_curation_plot(full, names, chosen.kept, plot)

    print(f"Aiming at {chosen.per_class:,} segments a class. The dominant class is {chosen.dominant}.\n")
    steps = [(name, f"{(chosen.steps == step).sum():,}") for step, name in enumerate(curation.STEPS)]
    print_table(("Step", "Segments"), steps)
    print()
    print_counts(full.subset(chosen.kept))
    print(f"\nWrote {out} with {chosen.kept.sum():,} of {len(full):,} segments, and {plot}")
