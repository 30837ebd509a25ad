"""Embeddings laid out on a plane by UMAP, with the agile paper's settings."""

import threading
import warnings

import numpy as np
from scipy.spatial.distance import pdist, squareform

from otolith.errors import OtolithError
from otolith_training.agile.schemas import MapPoint

NEIGHBOURS = 15

_one_at_a_time = threading.Lock()  # Numba's own thread pool aborts if two threads enter it


def lay_out(points: list[MapPoint], embeddings: np.ndarray) -> list[MapPoint]:
    if len(points) <= NEIGHBOURS:
        raise OtolithError(f"a map needs more than {NEIGHBOURS} windows")
    with _one_at_a_time, warnings.catch_warnings(action="ignore"):  # of features that are not used here
        from umap import UMAP  # compiles for some seconds

        umap = UMAP(NEIGHBOURS, min_dist=0.1, metric="precomputed", random_state=0, n_jobs=1)
        places = umap.fit_transform(squareform(pdist(embeddings))).tolist()
    return [point.model_copy(update={"x": x, "y": y}) for point, (x, y) in zip(points, places, strict=True)]
