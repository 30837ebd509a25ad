"""PyTorch's own ONNX export, with nothing rewritten."""

import copy
import io
import warnings

import onnx
import torch
from torch import nn

from otolith.inference.card import GRAPH_INPUT, GRAPH_OUTPUT
from otolith_training.crnn.systems import Shape

OPSET = 17


def scorer(network: nn.Module) -> nn.Module:
    """A float32 copy on the CPU, in evaluation mode, that gives scores in place of logits."""
    return nn.Sequential(copy.deepcopy(network), nn.Sigmoid()).to("cpu", torch.float32).eval()


def plain_onnx(network: nn.Module, shape: Shape) -> bytes:
    """The stock export, from `features` with a free batch axis to `scores`."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but it writes standard GRU nodes in under a second, and
        # needs no other package. Its warnings about fixed sizes are answered by the export's check.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            scorer(network),
            (torch.zeros(1, *shape),),
            file,  # type: ignore[arg-type]
            input_names=[GRAPH_INPUT],
            output_names=[GRAPH_OUTPUT],
            dynamic_axes={GRAPH_INPUT: {0: "batch"}, GRAPH_OUTPUT: {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    onnx.helper.strip_doc_string(model)  # stack traces, with this machine's paths
    return model.SerializeToString()
