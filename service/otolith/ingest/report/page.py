"""Gathers a section for each deployment and model, and fills in the page."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from otolith.errors import OtolithError
from otolith.ingest.clips import read_clip
from otolith.ingest.deployment import Deployment
from otolith.ingest.detections import Detections
from otolith.ingest.presence import Presence, PresenceRule, summarise
from otolith.ingest.problems import clock_problems, damaged_files, failed_files
from otolith.ingest.report.cooccurrence import cooccurrence
from otolith.ingest.report.examples import Example, Examples
from otolith.ingest.report.figures import presence_figure, spectrogram_figure
from otolith.ingest.sources import current_fingerprint, file_name
from otolith.ingest.store import FailedFile
from otolith.ingest.timing import iso_time, times_at
from otolith.text import printable


def write_report(
    models: list[Detections], failures: list[FailedFile], rule: PresenceRule, path: Path, *, examples: int = 4
) -> None:
    records = [record for detections in models for record in detections.model.records]
    sections = [
        _section(part, detections.store.deployment(name), rule, examples)
        for detections in models
        for name, part in detections.by_deployment()
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("otolith.ingest.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"printable": printable, "count": "{:,.0f}".format}
    page = environment.get_template("page.html.j2").render(
        sections=sorted(sections, key=lambda section: section["deployment"].name),
        rule=rule,
        failed=failed_files(failures, records),
        damaged=damaged_files(records),
        clocks=clock_problems(records),
        version=version("otolith"),
    )
    path.write_text(page, "utf-8")


def _section(
    detections: Detections, deployment: Deployment, rule: PresenceRule, count: int
) -> dict[str, Any]:
    examples, model = Examples(len(detections.classes), count), detections.model
    presence = summarise(detections, deployment, rule, examples.add)
    _, fmax_hz = detections.band_hz
    classes = [
        {
            "name": name,
            "threshold": detections.thresholds[index],
            "totals": presence and _totals(presence, index),
            "figure": presence and presence_figure(presence, index, rule),
            "strongest": list(_pictures(examples.strongest(index), fmax_hz)),
            "borderline": list(_pictures(examples.borderline(index, detections.thresholds[index]), fmax_hz)),
        }
        for index, name in enumerate(detections.classes)
    ]
    return {
        "deployment": deployment,
        "model": model,
        "recorded_h": sum(record.duration_s for record in model.records) / 3600,
        "untimed": sum(not record.pieces for record in model.records),
        "presence": presence,
        "classes": classes,
        "pairs": cooccurrence(presence, detections.classes) if presence else [],
    }


def _totals(presence: Presence, index: int) -> dict[str, float]:
    days = presence.days
    return {
        "effort_h": days.effort_s[:, index].sum() / 3600,
        "minutes": days.effort_minutes[:, index].sum(),
        "positive_minutes": np.nansum(days.positive_minutes[:, index]),
        "hours": np.count_nonzero(presence.hours.effort_minutes[:, index]),
        "positive_hours": np.nansum(days.positive_hours[:, index]),
        "days": np.count_nonzero(~np.isnan(days.present[:, index])),
        "present_days": np.nansum(days.present[:, index]),
        "confirmed_days": np.count_nonzero(days.confirmed[:, index]),
    }


def _pictures(examples: list[Example], fmax_hz: float) -> Iterator[dict[str, Any]]:
    for score, start_s, end_s, channel, record in examples:
        image = problem = None
        try:
            fingerprint = current_fingerprint(record.url)
            if fingerprint and fingerprint.partition(":")[0] != record.fingerprint.partition(":")[0]:
                raise OtolithError("the file's size has changed since it was labelled")
            image = spectrogram_figure(*read_clip(record.url, start_s, end_s, channel), start_s, fmax_hz)
        except OtolithError as error:
            problem = printable(str(error))
        yield {
            "image": image,
            "problem": problem,
            "score": score,
            "time": iso_time(times_at(record, np.array([start_s]))[0]) if record.pieces else None,
            "file": record.file,
            "name": printable(file_name(record.url)),
            "start_s": start_s,
            "channel": channel if record.channels > 1 else None,
        }
