"""Hourly and daily presence with effort, as CF time series."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from otolith.ingest.detections import Detections
from otolith.ingest.presence import Periods, Presence, PresenceRule, summarise_all

MEASURES: dict[str, dict[str, Any]] = {
    "effort_s": {"long_name": "time analysed in the water, in which the class could be heard", "units": "s"},
    "effort_minutes": {"long_name": "minutes with enough effort to be positive", "units": "1"},
    "positive_minutes": {"long_name": "detection-positive minutes", "units": "1"},
    "positive_hours": {"long_name": "detection-positive hours", "units": "1"},
    "confirmed": {"long_name": "detections confirmed by a reviewer", "units": "1"},
    "present": {
        "long_name": "presence under the presence_rule",
        "flag_values": np.array([0, 1], np.int8),
        "flag_meanings": "not_detected present",
    },
}
WITHOUT_EFFORT = ("effort_s", "effort_minutes", "confirmed")  # are zero, where the others are missing
TIME_ENCODING = {
    "units": "seconds since 1970-01-01",
    "calendar": "standard",
    "dtype": "f8",
    "_FillValue": None,
}


def write_netcdf(detections: Detections, rule: PresenceRule, path: Path) -> None:
    presences = summarise_all(detections, rule)
    dataset = xarray.merge(
        [
            _series(presences, [presence.hours for presence in presences], "time", "hourly"),
            _series(presences, [presence.days for presence in presences], "day", "daily"),
        ],
        compat="equals",
    ).drop_vars("hourly_positive_hours")
    deployments = [presence.deployment for presence in presences]
    dataset = dataset.assign_coords(
        sound_class=("sound_class", detections.classes, {"long_name": "class of sound"}),
        site=("deployment", [deployment.site for deployment in deployments], {"long_name": "site"}),
    )
    for name, units in {"latitude": "degrees_north", "longitude": "degrees_east"}.items():
        degrees = np.array([getattr(deployment, name) for deployment in deployments], float)
        dataset.coords[name] = "deployment", degrees, {"standard_name": name, "units": units}
    dataset["deployment"].attrs = {"long_name": "deployment", "cf_role": "timeseries_id"}
    dataset["threshold"] = "sound_class", detections.thresholds, {"long_name": "lowest positive score"}
    dataset.attrs = {
        "Conventions": "CF-1.8",
        "featureType": "timeSeries",
        "title": "Acoustic presence",
        "source": f"Otolith {version('otolith')}, model {detections.model.label}",
        "presence_rule": str(rule),
    }
    dataset.to_netcdf(path, engine="h5netcdf")


def _series(presences: list[Presence], periods: list[Periods], time: str, prefix: str) -> xarray.Dataset:
    """Deployments share one time axis."""
    starts = np.unique(np.concatenate([each.edges[:-1] for each in periods]))
    bounds = np.column_stack([starts, starts + np.diff(periods[0].edges)[0]]).view("M8[us]")
    dataset = xarray.Dataset(
        {f"{time}_bounds": ((time, "bounds"), bounds)},
        {
            "deployment": [presence.deployment.name for presence in presences],
            time: (time, bounds[:, 0], {"standard_name": "time", "bounds": f"{time}_bounds"}),
        },
    )
    dataset[time].encoding, dataset[f"{time}_bounds"].encoding = dict(TIME_ENCODING), dict(TIME_ENCODING)
    for measure, attributes in MEASURES.items():
        shape = periods[0].effort_s.shape[1], len(periods), len(starts)
        values = np.full(shape, 0 if measure in WITHOUT_EFFORT else np.nan, np.float32)
        for index, each in enumerate(periods):
            values[:, index, np.searchsorted(starts, each.edges[:-1])] = getattr(each, measure).T
        encoding: dict[str, Any] = {"zlib": True}
        if measure == "present":
            encoding |= {"dtype": "i1", "_FillValue": -1}
        else:
            attributes = attributes | {"cell_methods": f"{time}: sum"}
        dimensions = "sound_class", "deployment", time
        dataset[f"{prefix}_{measure}"] = xarray.Variable(dimensions, values, attributes, encoding)
    return dataset
