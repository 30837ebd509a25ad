"""`otolith segments`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from otolith_training.commands.options import NAMING_HELP, TableOutOption


def segments(
    folder: Annotated[Path, typer.Argument(help="Recordings with Raven, Audacity or CSV annotations.")],
    out: TableOutOption,
    mapping: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="LABEL=CLASS", help="Repeatable. The label * stands for all others."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="A label that is none of the classes. Repeatable."),
    ] = None,
    label_column: Annotated[str | None, typer.Option(help="The column that holds the labels.")] = None,
    group_by: Annotated[str, typer.Option(help=f"What splits keep together: {NAMING_HELP}.")] = "recording",
    unannotated: Annotated[
        Literal["skip", "absent"], typer.Option(help="What to make of recordings that no table covers.")
    ] = "skip",
    window: Annotated[float, typer.Option(help="Seconds in a segment.")] = 3.0,
    min_event_share: Annotated[
        float, typer.Option(help="A class is present in a segment that holds this much of an annotation.")
    ] = 0.5,
    min_window_share: Annotated[
        float, typer.Option(help="It is also present if its annotations cover more than this of the segment.")
    ] = 0.2,
    edges: Annotated[
        Literal["unknown", "absent"],
        typer.Option(help="The label of a segment that overlaps less than that."),
    ] = "unknown",
) -> None:
    """Cut annotated recordings into a segment table."""
    from otolith_training.data.class_map import ClassMap
    from otolith_training.data.folder import segment_folder
    from otolith_training.data.overlap import OverlapRule
    from otolith_training.data.table import check_replaceable
    from otolith_training.data.table_writer import write_table
    from otolith_training.evaluation.display import print_counts

    check_replaceable(out)
    table = segment_folder(
        folder,
        OverlapRule(window, min_event_share, min_window_share, edges_absent=edges == "absent"),
        ClassMap.parse(mapping or [], ignore or []),
        label_column=label_column,
        group_by=group_by,
        unannotated_absent=unannotated == "absent",
    )
    write_table(table, out)
    print_counts(table)
    print(f"\nWrote {out}: {len(table):,} segments, {len(set(table.files)):,} recordings, ", end="")
    print(f"{len(set(table.groups)):,} groups")
