"""The service as `bentoml serve` runs it and `bentoml build` packs it."""

import inspect
import os
import sys
import sysconfig
import tomllib
from pathlib import Path
from typing import Any, Literal

import bentoml
import uvicorn.config
from _bentoml_impl.server import serve_http
from bentoml._internal.utils.analytics.usage_stats import do_not_track
from pydantic import BaseModel

from otolith.api.access import check_exposure
from otolith.api.connection import Connection
from otolith.api.engine import Engine
from otolith.api.logs import configure_logs
from otolith.api.service import create_service
from otolith.api.settings import load_settings
from otolith.errors import OtolithError
from otolith.inference.workers import single_threaded_blas

# The training package is not packed, so its commands are not registered.
INSTALL_PROJECT = "sed -i '/= \"otolith_training/d' src/pyproject.toml && uv pip install --no-deps ./src"


class Arguments(BaseModel, extra="forbid"):
    variant: Literal["cpu", "ingest", "gpu"] = "cpu"


def image(variant: str, project: dict[str, Any]) -> bentoml.images.Image:
    """A variant other than `cpu` adds the extra of its name."""
    extra = [] if variant == "cpu" else project["optional-dependencies"][variant]
    packages = [*project["dependencies"], *extra]
    if variant == "gpu":
        packages = [each.replace("onnxruntime", "onnxruntime-gpu[cuda,cudnn]") for each in packages]
    # Naming a distribution would add a compiler and git, which nothing needs: every package has a wheel.
    built = bentoml.images.Image(f"python:{sysconfig.get_python_version()}-slim", distro="")
    built.python_packages(*packages).run(INSTALL_PROJECT)
    return built.build_include("pyproject.toml", "README.md", "LICENSE", "service", "models")


@bentoml.on_deployment
def check_before_listening() -> None:
    """Runs in the supervisor, which would outlive a worker that cannot start, and keep its port open."""
    try:
        settings = load_settings()
        check_exposure(settings, _address_to_listen_on())
        Engine(settings)
    except OtolithError as error:
        sys.exit(f"Error: {error}")
    if settings.models:  # the worker runs in another folder
        os.environ["OTOLITH_MODELS"] = str(settings.models.absolute())


def _address_to_listen_on() -> str:
    """Options, variables and configuration files can each set it, and only this caller sees the outcome."""
    for caller in inspect.stack(context=0):
        if caller.frame.f_code is inspect.unwrap(serve_http).__code__:
            return str(caller.frame.f_locals["host"])
    return "0.0.0.0"


def _load_engine() -> Engine:
    settings = load_settings()
    configure_logs(settings)
    single_threaded_blas.__enter__()  # for the worker's whole life
    return Engine(settings)


# BentoML was imported before this package switched its telemetry off, and remembers what it found.
do_not_track.cache_clear()
# Its worker has no option for the protocols, and takes whichever uvicorn calls `auto`.
uvicorn.config.HTTP_PROTOCOLS["auto"] = f"{Connection.__module__}:{Connection.__name__}"
uvicorn.config.WS_PROTOCOLS["auto"] = None

service = create_service(_load_engine)
service.inner.check_before_listening = check_before_listening
if Path("service/otolith").is_dir():  # BentoML imports this module from the folder that it builds
    _project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    service.image = image(bentoml.use_arguments(Arguments).variant, _project)
