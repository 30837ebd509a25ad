"""`otolith review`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from otolith.cli.results import DeploymentName, ModelName, StorePath, Threshold, UtcOffset
from otolith_training.commands.options import DEFAULT_PORT, BrowserOption, PortOption


def review(
    store: StorePath,
    model: ModelName = None,
    deployment: DeploymentName = None,
    classes: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="Repeatable. By default, all of them.")
    ] = None,
    threshold: Threshold = None,
    utc_offset_h: UtcOffset = 0,
    export: Annotated[
        Path | None, Option(metavar="TABLE", help="Write the verdicts as a segment table, and open no page.")
    ] = None,
    port: PortOption = DEFAULT_PORT,
    browser: BrowserOption = True,
) -> None:
    """Confirm a store's detections in the browser.

    A random sample of them gives an estimate of their precision.
    """
    from otolith.ingest.store import Store
    from otolith_training.agile.estimates import summary
    from otolith_training.agile.page.server import Workspace, serve
    from otolith_training.agile.store_desk import StoreReview
    from otolith_training.agile.store_export import verdict_table
    from otolith_training.data.table import check_replaceable
    from otolith_training.data.table_writer import write_table

    opened = Store(store)
    subject = StoreReview(
        opened, opened.model(model, deployment), threshold=threshold, utc_offset_h=utc_offset_h
    )
    names = subject.classes(classes or [])
    if not export:
        serve(
            Workspace(f"{opened.path.resolve().name}: {subject.model.name}", names, subject.desk),
            port,
            browser,
        )
        return
    check_replaceable(export)
    write_table(table := verdict_table(subject, names), export)
    for desk in map(subject.desk, subject.reviewed_classes(names)):
        print(f"{desk.name}:", *summary(desk.findings()), sep="\n  ")
    print(f"Wrote {export}: {len(table):,} segments")
