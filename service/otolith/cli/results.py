"""`otolith export` and `otolith report`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from otolith.errors import OtolithError

StorePath = Annotated[Path, typer.Argument(metavar="STORE", help="A folder that `otolith ingest` made.")]
ModelName = Annotated[str | None, Option(metavar="NAME[@VERSION]", help="One of the store's models.")]
DeploymentName = Annotated[str | None, Option(metavar="NAME", help="One deployment. By default, each.")]
Threshold = Annotated[str | None, Option(help="For all classes (0.7) or some (clicks=0.7,vessel=0.9).")]
MinSegments = Annotated[int, Option(min=1, help="Positive segments that make a minute positive.")]
MinMinutes = Annotated[int, Option(min=1, max=1440, help="Positive minutes that make a day present.")]
UtcOffset = Annotated[float, Option(min=-14, max=14, help="The zone of days and hours, ahead of UTC.")]


def export(
    store: StorePath,
    output_format: Annotated[
        Literal["csv", "raven", "audacity", "netcdf", "pars"], Option("--format", help="What to write.")
    ],
    out: Annotated[Path, Option(help="A file, or with --per-file a folder.")],
    rows: Annotated[
        Literal["segments", "events", "hours", "days"] | None, Option(help="For csv. By default, segments.")
    ] = None,
    per_file: Annotated[
        bool, Option("--per-file", help="For raven and audacity: one per recording.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="With --per-file, replace files.")] = False,
    model: ModelName = None,
    deployment: DeploymentName = None,
    threshold: Threshold = None,
    min_segments: MinSegments = 2,
    min_minutes: MinMinutes = 3,
    utc_offset_h: UtcOffset = 0,
    organization: Annotated[str | None, Option(metavar="CODE", help="For pars: yours, from NOAA.")] = None,
    detector: Annotated[str | None, Option(metavar="CODE", help="For pars: from NOAA.")] = None,
    protocol: Annotated[str | None, Option(help="For pars. By default, the thresholds and rule.")] = None,
    pars_code: Annotated[
        list[str] | None, Option(metavar="CLASS=SOURCE:CALL", help="For pars. By default, dolphins' codes.")
    ] = None,
    real_time: Annotated[bool, Option("--real-time", help="For pars: not POST_PROCESSED.")] = False,
) -> None:
    """Write a store's detections or presence for other programs."""
    from otolith.ingest.detections import Detections
    from otolith.ingest.exports import destination, pars, selections, tables
    from otolith.ingest.presence import PresenceRule
    from otolith.ingest.store import Store

    if rows and output_format != "csv":
        raise OtolithError("--rows is only for --format csv")
    if per_file and output_format not in selections.WRITERS:
        raise OtolithError("--per-file is only for --format raven and audacity")
    if output_format == "pars" and not (organization and detector):
        raise OtolithError("PARS needs --organization and --detector: NOAA gives out both codes")
    opened, rule = Store(store), PresenceRule(min_segments, min_minutes, utc_offset_h)
    detections = Detections.of(opened, opened.model(model, deployment), threshold)
    destination.warn_of_omissions(opened, detections.model)
    if per_file or (output_format in selections.WRITERS and out.is_dir()):
        destination.check_destination(opened, out)
        return selections.write_each(detections, output_format, out, overwrite=overwrite)
    with destination.writing(opened, out) as path:
        if output_format in selections.WRITERS:
            selections.write_joined(detections, output_format, path)
        elif output_format == "netcdf":
            from otolith.ingest.exports.netcdf import write_netcdf  # xarray is slow to import

            write_netcdf(detections, rule, path)
        elif output_format == "pars":
            codes = pars.Submission(organization or "", detector or "", protocol, pars_code or [], real_time)
            pars.write_pars(detections, rule, codes, path)
        elif rows == "hours" or rows == "days":
            tables.write_periods(detections, rule, rows, path)
        else:
            (tables.write_events if rows == "events" else tables.write_segments)(detections, path)


def report(
    store: StorePath,
    out: Annotated[Path, Option(help="The HTML file to write.")] = Path("report.html"),
    model: ModelName = None,
    deployment: DeploymentName = None,
    threshold: Threshold = None,
    min_segments: MinSegments = 2,
    min_minutes: MinMinutes = 3,
    utc_offset_h: UtcOffset = 0,
    examples: Annotated[int, Option(min=0, max=100, help="Spectrograms in each row.")] = 4,
) -> None:
    """Write one page that sums up a store.

    It shows presence, effort, example detections and problem files.
    """
    from otolith.ingest.detections import Detections
    from otolith.ingest.exports.destination import writing
    from otolith.ingest.presence import PresenceRule
    from otolith.ingest.report.page import write_report
    from otolith.ingest.store import Store

    opened, rule = Store(store), PresenceRule(min_segments, min_minutes, utc_offset_h)
    models = [opened.model(model, deployment)] if model else opened.models(deployment)
    failures = [failure for failure in opened.failures() if deployment in (None, failure.deployment)]
    with writing(opened, out) as path:
        detections = [Detections.of(opened, each, threshold) for each in models]
        write_report(detections, failures, rule, path, examples=examples)
