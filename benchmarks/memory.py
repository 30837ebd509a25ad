"""Peak memory for a one-hour 96 kHz WAV beside a 3 s one, uploaded and read from disk.

python benchmarks/memory.py [--seconds 3600]
"""

import argparse
import os
import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from http_harness import OTOLITH, serving, upload, write_recording


def server_peak_mb(path: Path, *, multipart: bool = False) -> float:
    with serving() as server:
        upload(server, path, multipart=multipart)
        (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())
    return int(peak_kib) * 1024 / 1e6


def command_peak_mb(path: Path) -> float:
    process = subprocess.Popen([*OTOLITH, "classify", "--format=csv", path], stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=3600, help="the length of the long recording")
    seconds = parser.parse_args().seconds
    ways = {
        "Upload": server_peak_mb,
        "Upload, multipart": partial(server_peak_mb, multipart=True),
        "`otolith classify`": command_peak_mb,
    }
    with tempfile.TemporaryDirectory() as folder:
        paths = [write_recording(Path(folder, f"{length}.wav"), length) for length in (3, seconds)]
        print(f"Peak resident memory in MB\n\n| Way | 3 s | {seconds} s | More |\n" + "| --- " * 4 + "|")
        for name, peak_mb in ways.items():
            short, long = map(peak_mb, paths)
            print(f"| {name} | {short:.0f} | {long:.0f} | {long - short:.0f} |", flush=True)


if __name__ == "__main__":
    main()
