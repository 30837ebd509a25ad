"""The wheel, unpacked outside the checkout and run with every extra's packages out of reach."""

import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

from runtime.kit import serving

ROOT = Path(__file__).resolve().parents[2]
LAUNCHER = """
import sys
from importlib.machinery import PathFinder

class NoExtras(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name not in {"torch", "onnx", "sklearn", "matplotlib", "safetensors", "librosa"}:
            return super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = NoExtras
import otolith.cli
assert otolith.cli.__file__.startswith(sys.path[0])
otolith.cli.main()
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    (folder / "launch.py").write_text(LAUNCHER)
    return folder


def test_the_wheel_serves_a_real_recording_with_its_own_model(installed, shared_data, tmp_path):
    recording = shared_data / "recorders" / "AMAR173.4.20190920T163858Z.wav"
    with serving(tmp_path, command=[sys.executable, installed / "launch.py"]) as server:
        result = httpx.post(
            f"{server.url}/v1/classify", content=recording.read_bytes(), trust_env=False
        ).json()
    assert (result["model"]["name"], len(result["segments"])) == ("soundscape", 6)
    assert not (installed / "otolith" / "models" / "recipes").exists()


def test_a_command_whose_extra_is_missing_says_what_to_install(installed, tmp_path):
    (tmp_path / "segments.csv").write_text("file,start_s,end_s,group,call\n")
    command = [sys.executable, installed / "launch.py", "train", "segments.csv", "--out", "model"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: ")
    assert 'pip install ".[train]"' in done.stderr


def test_the_demos_recordings_need_no_extra(installed, tmp_path):
    command = [sys.executable, installed / "launch.py", "simulate", f"--out={tmp_path}", "--segments=1"]
    subprocess.run(command, check=True)
    assert (tmp_path / "audio" / "scene_00000.wav").exists()
