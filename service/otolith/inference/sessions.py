"""Starts onnxruntime on the CPU or on CUDA."""

import sys
import warnings
from contextlib import redirect_stdout
from functools import cache
from importlib.metadata import distributions

import onnxruntime

from otolith.errors import OtolithError
from otolith.inference import DEVICES, Device
from otolith.inference.bundle import Bundle, corrupt

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
CUDA_OPTIONS = {
    "use_tf32": "0",  # its 10-bit mantissa would bury whatever is some 60 dB below the loudest sound
    "cudnn_conv_algo_search": "HEURISTIC",  # rather than timing every algorithm for each new batch size
}
# In this order, because installing Otolith brings onnxruntime back.
GPU_INSTALL = (
    'in your clone of Otolith, run: pip install ".[gpu]" && pip uninstall -y onnxruntime onnxruntime-gpu '
    '&& pip install "onnxruntime-gpu[cuda,cudnn]"'
)


def open_network(bundle: Bundle, device: Device) -> onnxruntime.InferenceSession:
    """The bundle's graph for the device. `auto` is CUDA if that starts."""
    if device not in DEVICES:
        raise OtolithError(f"the device must be one of {', '.join(DEVICES)}, not {device!r}")
    if all(any(distributions(name=name)) for name in ("onnxruntime", "onnxruntime-gpu")):
        warnings.warn(
            f"onnxruntime and onnxruntime-gpu are both installed, and overwrite each other; {GPU_INSTALL}",
            stacklevel=2,
        )
    reason = f"this onnxruntime has no CUDA support; {GPU_INSTALL}"
    if device != "cpu" and CUDA in onnxruntime.get_available_providers():
        with redirect_stdout(sys.stderr):  # onnxruntime prints its complaints where results may be going
            _load_cuda_libraries()
            session = _open_file(bundle, bundle.card.graphs.cuda, "cuda")
        if device_of(session) == "cuda":
            return session
        reason = "onnxruntime could not start CUDA: check the GPU's driver, CUDA and cuDNN"
    if device == "cuda":
        raise OtolithError(f"the device cuda was asked for, but {reason}")
    return _open_file(bundle, bundle.card.graphs.cpu, "cpu")


def open_graph(graph: bytes, device: Device) -> onnxruntime.InferenceSession:
    """From bytes, a graph cannot load external data that the checksums do not cover."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    providers = [(CUDA, CUDA_OPTIONS), CPU] if device == "cuda" else [CPU]
    session = onnxruntime.InferenceSession(graph, options, providers)
    session.disable_fallback()
    return session


def device_of(session: onnxruntime.InferenceSession) -> Device:
    """Where it really runs: onnxruntime falls back to the CPU without raising."""
    return "cuda" if session.get_providers()[0] == CUDA else "cpu"


def _open_file(bundle: Bundle, name: str, device: Device) -> onnxruntime.InferenceSession:
    try:
        return open_graph((bundle.path / name).read_bytes(), device)
    except Exception as error:  # onnxruntime's errors share no other base
        raise corrupt(bundle.path, f"onnxruntime cannot load {name}: {error}") from None


@cache
def _load_cuda_libraries() -> None:
    """Those that pip installs are not on the loader's path."""
    if hasattr(onnxruntime, "preload_dlls"):  # from 1.21
        onnxruntime.preload_dlls()
