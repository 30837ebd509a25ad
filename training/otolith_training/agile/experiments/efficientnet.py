"""EfficientNet-B0 (Tan and Le, 2019), trained from scratch on the labels that a session collected."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from otolith.errors import OtolithError
from otolith.frontends import MagnitudePcen
from otolith.frontends.mel import MelSpectrogram
from otolith.inference import Device
from otolith.inference.bundle import Bundle, write_bundle
from otolith.inference.card import Graphs
from otolith.progress import track
from otolith_training.agile.detector import GRAPH_FILE
from otolith_training.agile.experiments.trial import THRESHOLD, lowest_bandwidth_hz, training_data
from otolith_training.agile.heads import PAPER_BATCH, PAPER_LEARNING_RATE
from otolith_training.crnn.export import check, plain_onnx
from otolith_training.crnn.loop import choose_device
from otolith_training.data.segments import SegmentTable
from otolith_training.data.table import table_windows

# expansion, kernel, stride, channels, blocks
STAGES = (
    (1, 3, 1, 16, 1),
    (6, 3, 2, 24, 2),
    (6, 5, 2, 40, 2),
    (6, 3, 2, 80, 3),
    (6, 5, 1, 112, 3),
    (6, 5, 2, 192, 4),
    (6, 3, 1, 320, 1),
)
DROPOUT = LAST_BLOCK_DROP = 0.2
CHECKED_WINDOWS = 4


def _convolution(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
    ]


class MBConv(nn.Module):
    """Expand, filter each channel, weigh the channels, project. Training skips it with chance `drop`."""

    def __init__(
        self, inputs: int, outputs: int, expansion: int, kernel: int, stride: int, drop: float
    ) -> None:
        super().__init__()
        wide, squeezed = inputs * expansion, inputs // 4
        expand = [*_convolution(inputs, wide), nn.SiLU()] if expansion > 1 else []
        self.filter = nn.Sequential(*expand, *_convolution(wide, wide, kernel, stride, wide), nn.SiLU())
        self.weigh = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(wide, squeezed, 1),
            nn.SiLU(),
            nn.Conv2d(squeezed, wide, 1),
            nn.Sigmoid(),
        )
        self.project = nn.Sequential(*_convolution(wide, outputs))
        self.residual, self.drop = stride == 1 and inputs == outputs, drop

    def forward(self, maps: Tensor) -> Tensor:
        filtered = self.filter(maps)
        result = self.project(filtered * self.weigh(filtered))
        if self.residual and self.training:
            result = result * nn.functional.dropout(torch.ones_like(result[:, :1, :1, :1]), self.drop)
        return maps + result if self.residual else result


def efficientnet_b0(channels: int = 1, classes: int = 1) -> nn.Sequential:
    layers, inputs = [*_convolution(channels, 32, 3, 2), nn.SiLU()], 32
    blocks = [(*stage, index) for *stage, count in STAGES for index in range(count)]
    for number, (expansion, kernel, stride, outputs, index) in enumerate(blocks):
        drop = LAST_BLOCK_DROP * number / len(blocks)
        layers.append(MBConv(inputs, outputs, expansion, kernel, 1 if index else stride, drop))
        inputs = outputs
    top = [*_convolution(inputs, 1280), nn.SiLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(DROPOUT)]
    return nn.Sequential(*layers, *top, nn.Linear(1280, classes))


def train_efficientnet(
    labelled: SegmentTable, out: Path, *, epochs: int, seed: int, device: Device
) -> Bundle:
    """The paper's recipe, without augmentation, on a table of one class. The window is the table's."""
    if labelled.labels.all():
        raise OtolithError("No window was labelled as another sound, and EfficientNet needs some.")
    window_s = round(float(labelled.duration_s.max()), 3)
    frontend = MagnitudePcen(mel=MelSpectrogram(**MagnitudePcen().mel.model_dump() | {"window_s": window_s}))
    features = np.empty((len(labelled), *frontend.shape), np.float32)
    for row, samples, bandwidth_hz in table_windows(
        labelled, sample_rate=frontend.sample_rate, window_s=window_s
    ):
        features[row] = frontend.features(samples, bandwidth_hz=bandwidth_hz)

    network = _fit(features, labelled.labels, epochs=epochs, seed=seed, device=choose_device(device))
    graph, sample = plain_onnx(network, frontend.shape), features[:CHECKED_WINDOWS]
    scores, expected = check.graph_scores(graph, sample), check.network_scores(network, sample)
    export = check.compare(scores, expected, thresholds=[THRESHOLD], precision="float32")
    if not check.passes(export):
        raise OtolithError(
            f"The exported network's scores are {export.max_score_difference:g} from PyTorch's."
        )
    return write_bundle(
        out,
        {GRAPH_FILE: graph},
        description=f"EfficientNet-B0, trained from scratch for {epochs} epochs.",
        classes=labelled.classes,
        thresholds=[THRESHOLD],
        min_bandwidth_hz=[min(lowest_bandwidth_hz(labelled), frontend.mel.fmax_hz)],
        frontend=frontend,
        graphs=Graphs(cpu=GRAPH_FILE, cuda=GRAPH_FILE),
        parameters=sum(weight.numel() for weight in network.parameters()),
        export=export,
        training_data=training_data(labelled),
    )


def _fit(
    features: np.ndarray, labels: np.ndarray, *, epochs: int, seed: int, device: torch.device
) -> nn.Module:
    torch.manual_seed(seed)
    network = efficientnet_b0().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    inputs, targets = torch.from_numpy(features).to(device), torch.from_numpy(labels).to(device)
    optimiser = torch.optim.Adam(network.parameters(), PAPER_LEARNING_RATE)

    def batches() -> list[Tensor]:
        return [rows for rows in torch.randperm(len(inputs)).split(PAPER_BATCH) if len(rows) > 1]

    for _ in track(range(epochs), "Training EfficientNet-B0"):
        for rows in batches():
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(network(inputs[rows]), targets[rows]).backward()
            optimiser.step()
    # So few steps leave the running statistics behind the weights.
    torch.optim.swa_utils.update_bn((inputs[rows] for rows in batches()), network)
    return network.eval()
