"""Daily presence as the `detectiondata.csv` of NOAA's Passive Acoustic Reporting System, version 1.0."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from otolith.errors import OtolithError
from otolith.ingest.detections import Detections
from otolith.ingest.presence import Periods, PresenceRule, summarise_all
from otolith.ingest.timing import iso_time
from otolith.text import as_text

COLUMNS = """
    analysis_organization_code deployment_code analysis_sound_source_codes analysis_start_datetime
    analysis_end_datetime analysis_sample_rate_khz analysis_min_frequency_khz analysis_max_frequency_khz
    analysis_processing_code analysis_protocol_reference analysis_citations analysis_detector_code
    analysis_detector_version detection_start_datetime detection_end_datetime detection_effort_secs
    detection_sound_source_code detection_call_type_code detection_n_validated detection_result_code
    localization_method_code localization_latitude localization_longitude localization_distance_m
""".split()  # noqa: SIM905
DOLPHIN_CALLS = {"clicks": "OD_CLICK_IMP", "tonal": "OD_WHIS", "burst_pulses": "OD_BURST_PULSE"}
DOLPHIN = "UNDO"
MIXED_TOOTHED_WHALE_CALLS = "OD_MIX"


@dataclass(frozen=True)
class Submission:
    organization: str
    detector: str
    protocol: str | None = None
    codes: Sequence[str] = ()
    """Each is CLASS=SOURCE:CALL_TYPE."""
    real_time: bool = False


def write_pars(detections: Detections, rule: PresenceRule, submission: Submission, path: Path) -> None:
    """A row for each deployment, sound source and day. A row may name only one call type."""
    sources, model = _sources(submission.codes, detections.classes), detections.model
    frontend, parts = model.card.frontend, dict(detections.by_deployment())
    low_hz, high_hz = detections.band_hz
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        for presence in summarise_all(detections, rule):
            name, days = presence.deployment.name, presence.days
            recorded_hz = max(record.sample_rate for record in parts[name].model.records if record.pieces)
            sample_rate = min(recorded_hz, frontend.sample_rate)
            for source, calls in sources.items():
                limits = ", ".join(f"{detections.classes[at]} {detections.thresholds[at]:g}" for at in calls)
                protocol = submission.protocol or f"Otolith {model.label}; thresholds: {limits}. {rule}"
                analysis = {
                    "analysis_organization_code": as_text(submission.organization),
                    "deployment_code": as_text(name),
                    "analysis_sound_source_codes": source,
                    "analysis_start_datetime": iso_time(days.edges[0]),
                    "analysis_end_datetime": iso_time(days.edges[-1]),
                    "analysis_sample_rate_khz": f"{sample_rate / 1000:g}",
                    "analysis_min_frequency_khz": f"{low_hz / 1000:g}",
                    "analysis_max_frequency_khz": f"{min(high_hz, sample_rate / 2) / 1000:g}",
                    "analysis_processing_code": "REAL_TIME" if submission.real_time else "POST_PROCESSED",
                    "analysis_protocol_reference": as_text(protocol),
                    "analysis_detector_code": as_text(submission.detector),
                    "analysis_detector_version": as_text(model.label),
                    "detection_sound_source_code": source,
                }
                writer.writerows(analysis | day for day in _days(days, calls))


def _sources(codes: Sequence[str], classes: list[str]) -> dict[str, dict[int, str]]:
    """For each sound source, its classes' positions and call types."""
    codes = codes or [f"{name}={DOLPHIN}:{call}" for name, call in DOLPHIN_CALLS.items() if name in classes]
    example = f"--pars-code {classes[0]}=RIWH:RW_UPCALL"
    if not codes:
        raise OtolithError(f"give NOAA's sound source and call type for each class to report, as {example}")
    sources: dict[str, dict[int, str]] = {}
    for code in codes:
        found = re.fullmatch(r"(.+)=(\w+):(\w+)", code)
        if not found or found[1] not in classes:
            raise OtolithError(f"{code!r} is not like {example}, with one of {', '.join(classes)}")
        sources.setdefault(found[2], {})[classes.index(found[1])] = found[3]
    return sources


def _days(days: Periods, calls: dict[int, str]) -> Iterator[dict[str, object]]:
    columns, types = list(calls), np.array(list(calls.values()))
    for day in range(len(days.edges) - 1):
        confirmed, present = days.confirmed[day, columns], days.present[day, columns]
        minutes = days.positive_minutes[day, columns]
        # With too little effort for the rule, one positive minute is still more than "not available".
        possible = (present == 1) | (np.isnan(present) & (minutes > 0))
        row: dict[str, object] = {
            "detection_start_datetime": iso_time(days.edges[day]),
            "detection_end_datetime": iso_time(days.edges[day + 1]),
            "detection_effort_secs": round(days.effort_s[day, columns].max()),
            "detection_result_code": "NOT_AVAILABLE" if np.isnan(present).all() else "NOT_DETECTED",
        }
        if (heard := confirmed > 0 if confirmed.any() else possible).any():
            row["detection_result_code"] = "DETECTED" if confirmed.any() else "POSSIBLY_DETECTED"
            row["detection_call_type_code"] = _call_type(types[heard], np.nan_to_num(minutes[heard]))
            row["detection_n_validated"] = int(confirmed.sum())
        yield row


def _call_type(types: np.ndarray, minutes: np.ndarray) -> str:
    if len(set(types)) > 1 and all(call.startswith("OD_") for call in types):
        return MIXED_TOOTHED_WHALE_CALLS
    return str(types[minutes.argmax()])
