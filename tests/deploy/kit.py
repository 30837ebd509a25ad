"""The manifests as Kustomize renders them, and processes that end with their test."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import httpx
import yaml

from ingest.kit import program

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
OVERLAYS = ["base", *sorted(f"overlays/{each.name}" for each in (DEPLOY / "overlays").iterdir())]
RECORDING = "recorders/AMAR173.4.20190920T163858Z.wav"


@cache
def _rendered(folder):
    return subprocess.check_output([program("kubectl"), "kustomize", folder], text=True)


def render(overlay):
    return list(yaml.safe_load_all(_rendered(DEPLOY / overlay)))


def read(*paths):
    return [each for path in paths for each in yaml.safe_load_all(path.read_text())]


def of_kind(objects, *kinds):
    return [each for each in objects if each["kind"] in kinds]


def spec(objects, kind):
    return of_kind(objects, kind)[0]["spec"]


def template(objects):
    """The pod template of the one workload."""
    (workload,) = of_kind(objects, "Deployment", "Job", "CronJob")
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]


def container(objects):
    (only,) = template(objects)["spec"]["containers"]
    return only


def variable(objects, name):
    return next(each for each in container(objects)["env"] if each["name"] == name)


@contextmanager
def running(command, log, **options):
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)  # which BentoML's supervisor passes on to its worker
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()
        process.wait()
        print(log.read_text()[-3000:])


def answers(url, **options):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False, **options).is_success


def classify(url, audio, token=None, **query):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return httpx.post(
        f"{url}/v1/classify", content=audio, params=query, headers=headers, trust_env=False, timeout=30
    )
