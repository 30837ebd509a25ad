"""Per-file functions that worker processes can import."""

import os
import signal
from pathlib import Path

from otolith.ingest.runner import Stop


def misbehave(recording):
    if recording.name == "dies.wav":
        os.kill(os.getpid(), signal.SIGKILL)
    if recording.name == "grows.wav":
        with Path(recording.url).open("ab") as file:
            file.write(b"more")
    if recording.name == "stops.wav":
        raise Stop("no more")
    return 1 / (recording.name != "raises.wav")
