"""The Bentos, the install steps of their Dockerfiles, and the manifests' commands in what those install."""

import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import psutil
import pyarrow.parquet
import pytest

from deploy.containers import SCRIPTS, Image, Pod
from deploy.kit import (
    RECORDING,
    ROOT,
    answers,
    classify,
    container,
    render,
    running,
    spec,
    template,
    variable,
)
from ingest.kit import free_ports, mooring, wait_until
from otolith.ingest.sources import Shard
from runtime.kit import encode, scene, tone_bundle

PLANTED = [".env", "dive.wav", "service/otolith/.env", "service/otolith/api/key.pem", "data/deep/card.json"]
PLANTED += ["models/soundscape/dive.wav", "models/soundscape/.env", "models/private.pt"]
SECRET = secrets.token_hex()


@pytest.fixture(scope="module")
def folder():
    """Unlike pytest's folders, one that another user can enter."""
    with tempfile.TemporaryDirectory(prefix="otolith-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def sources():
    listed = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listed, cwd=ROOT, text=True).splitlines()
    return {name for name in names if (ROOT / name).is_file()}


@pytest.fixture(scope="module")
def bento(folder, sources):
    """Builds a variant, from a copy of the checkout that has data and secrets lying about."""
    checkout = folder / "checkout"
    for name in [*sources, *PLANTED]:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_bytes(SECRET.encode() if name in PLANTED else (ROOT / name).read_bytes())
    env = os.environ | {"BENTOML_HOME": str(folder / "home"), "OTOLITH_TOKEN": SECRET}
    env |= {"BENTOML_DO_NOT_TRACK": "True", "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}

    @cache
    def build(variant):
        command = [SCRIPTS / "bentoml", "build", f"--arg=variant={variant}", f"--version={variant}"]
        subprocess.run(command, cwd=checkout, env=env, check=True)
        return folder / "home/bentos/otolith" / variant

    return build


@pytest.fixture(scope="module")
def image(bento, folder):
    return Image(bento("cpu"), folder / "cpu")


def locked(bento):
    return set(re.findall(r"^([\w.-]+)==", (bento / "env/python/requirements.txt").read_text(), re.MULTILINE))


def test_a_bento_holds_the_runtime_and_the_models_and_nothing_else(bento, sources):
    built = bento("cpu")
    files = [each for each in built.rglob("*") if each.is_file()]
    packed = {str(each.relative_to(built / "src")) for each in files if each.is_relative_to(built / "src")}
    wanted = {name for name in sources if re.match("service/|models/(?!recipes/)", name)}
    assert packed == wanted | {"pyproject.toml", "README.md", "LICENSE", "bentofile.yaml"}
    assert [each for each in files if SECRET.encode() in each.read_bytes()] == []


@pytest.mark.parametrize(
    ("variant", "present", "absent"),
    [
        ("cpu", {"onnxruntime"}, {"onnxruntime-gpu", "onnx", "pyarrow"}),
        ("ingest", {"onnxruntime", "pyarrow", "s3fs"}, {"onnxruntime-gpu"}),
        ("gpu", {"onnxruntime-gpu", "onnx", "nvidia-cudnn"}, {"onnxruntime", "pyarrow"}),
    ],
)
def test_a_variant_locks_its_own_packages_and_neither_torch_nor_this_project(bento, variant, present, absent):
    packages = {re.sub(r"-cu\d+$", "", name) for name in locked(bento(variant))}
    assert present <= packages
    assert not packages & {"torch", "otolith", *absent}


def test_the_image_offers_only_the_commands_that_it_holds(image):
    usage = subprocess.check_output(["otolith", "--help"], env=image.env, text=True).partition("Commands:")[2]
    assert {"serve", "classify", "train"} & set(re.findall(r"^  (\w+)", usage, re.MULTILINE)) == {
        "serve",
        "classify",
    }


def test_the_images_entry_point_serves_a_real_recording(image, shared_data, tmp_path):
    (port,), token = free_ports(1), secrets.token_hex()
    url, audio = f"http://127.0.0.1:{port}", (shared_data / RECORDING).read_bytes()
    env = image.env | {"BENTOML_PORT": str(port), "BENTOML_HOME": str(tmp_path), "OTOLITH_TOKEN": token}
    with running([image.entrypoint], tmp_path / "log", env=env, cwd=image.workdir) as process:
        wait_until(lambda: answers(f"{url}/readyz"), process)
        assert classify(url, audio).status_code == 401
        result = classify(url, audio, token).json()
    assert (result["model"]["name"], len(result["segments"])) == ("soundscape", 6)


def test_the_deployments_command_passes_its_probes_without_root(image, everything, folder, shared_data):
    (port,), tokens = free_ports(1), {"clients": secrets.token_hex(), "metrics": secrets.token_hex()}
    variable(everything, "OTOLITH_PORT")["value"] = str(port)
    variable(everything, "OTOLITH_DEVICE")["value"] = "cpu"
    url = f"http://127.0.0.2:{port}"  # like a pod's address, it does not reach a server bound to 127.0.0.1
    pod = Pod(image, everything, folder / "serving")
    shutil.copytree(tone_bundle(folder / "tones").path, pod.mounts["/bundles"] / "tones")
    (scrape,) = spec(everything, "PodMonitor")["podMetricsEndpoints"]
    scraper = {"authorization": f"Bearer {tokens[scrape['authorization']['credentials']['key']]}"}
    with pod.start(secrets=tokens) as (process, log):
        wait_until(lambda: answers(url + container(everything)["startupProbe"]["httpGet"]["path"]), process)
        assert psutil.Process(process.pid).uids().effective != 0
        for probe in (container(everything)[name] for name in ("readinessProbe", "livenessProbe")):
            assert answers(url + probe["httpGet"]["path"], timeout=probe["timeoutSeconds"])
        assert answers(url + scrape["path"], headers=scraper)
        assert not answers(url + scrape["path"])
        real = classify(url, (shared_data / RECORDING).read_bytes(), tokens["clients"])
        assert len(real.json()["segments"]) == 6
        spooled = classify(url, encode(scene("lh"), format="FLAC"), tokens["clients"], model="tones")
        assert [row["labels"] for row in spooled.json()["segments"]] == [[1, 0], [0, 1]]
        process.terminate()
        assert process.wait(template(everything)["spec"]["terminationGracePeriodSeconds"]) == 0
    assert all(json.loads(line) for line in log.read_text().splitlines())


def test_the_jobs_command_labels_its_share_without_root(bento, folder):
    objects = render("overlays/ingest-job")
    shards = spec(objects, "Job")["completions"]
    pod = Pod(Image(bento("ingest"), folder / "ingest"), objects, folder / "ingesting")
    files = mooring(pod.mounts["/recordings"] / "sado-2024", files=3 * shards, script="l")
    shares = [
        {str(each) for each in files if Shard(index, shards).holds(str(each))} for index in range(shards)
    ]
    share = max(shares, key=len)
    with pod.start(index=shares.index(share)) as (process, _):
        assert process.wait(120) == 0
    assert set(pyarrow.parquet.read_table(pod.mounts["/store"] / "segments")["file"].to_pylist()) == share
