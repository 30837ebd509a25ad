"""The compact CRNN: about 1/250 of the arithmetic of the paper's networks."""

import torch
from torch import Tensor, nn

PULSE_BANDS = 16


class Compact(nn.Module):
    """Three views of a spectrogram, joined in a bidirectional GRU.

    `contours` sees shapes in time and frequency. `pulses` keeps every frame but few bands, for the rhythm
    of clicks and propellers. `spectrum` keeps every band but averages over time, for engine lines.
    """

    def __init__(self, n_classes: int, shape: tuple[int, int, int], width: float = 1.0) -> None:
        super().__init__()
        channels, bands, _ = shape
        c1, c2, c3, c4 = (max(4, round(size * width)) for size in (16, 32, 48, 64))
        self.stem = nn.Sequential(
            _block(channels, c1, (4, 4), stride=(2, 2)), _block(c1, c2, (3, 3), stride=(2, 2))
        )
        # Convolutions are blind to pitch, which is all that tells some whale calls from whistles.
        self.pitch = nn.Parameter(torch.zeros(c2, bands // 4, 1))
        self.contours = nn.Sequential(
            _block(c2, c3, (3, 3), stride=(2, 1)),
            _block(c3, c4, (3, 3), stride=(2, 2)),
            _block(c4, c4, (3, 3), stride=(2, 1)),
        )
        self.pulse_pool = nn.AvgPool2d((bands // PULSE_BANDS, 1))
        self.pulses = nn.Sequential(
            _block(channels * PULSE_BANDS, c2, (1, 5)),
            _block(c2, c2, (1, 7), stride=(1, 2)),
            _block(c2, c3, (1, 7), stride=(1, 2)),
            _block(c3, c3, (1, 7), stride=(1, 2)),
        )
        self.spectrum = nn.Sequential(
            _block(channels, c1, (5, 1)),
            _block(c1, c2, (5, 1), stride=(2, 1)),
            _block(c2, c2, (5, 1), stride=(2, 1)),
            nn.AvgPool2d((bands // 32, 1)),
            nn.Flatten(),
            nn.Linear(c2 * 8, c2),
            nn.ReLU(),
        )
        self.join = _block(c4 * (bands // 32) + c3, c4 + c2, (1, 1))
        self.gru = nn.GRU(c4 + c2, c3, batch_first=True, bidirectional=True)
        self.hidden = nn.Sequential(nn.Dropout(0.1), nn.Linear(4 * c3 + c2, 2 * c3), nn.ReLU())
        self.head = nn.Linear(2 * c3, n_classes)

    def forward(self, features: Tensor) -> Tensor:
        contours = self.contours(self.stem(features) + self.pitch)
        pulses = self.pulses(_bands_to_channels(self.pulse_pool(features)))
        spectrum = self.spectrum(features.mean(3, keepdim=True))
        steps = self.join(torch.cat([_bands_to_channels(contours), pulses], 1)).flatten(2).transpose(1, 2)
        with torch.autocast(features.device.type, enabled=False):
            states, _ = self.gru(steps.float())
            return self.head(self.hidden(torch.cat([states.amax(1), states.mean(1), spectrum.float()], 1)))


def _block(inputs: int, outputs: int, kernel: tuple[int, int], stride: tuple[int, int] = (1, 1)) -> nn.Module:
    padding = ((kernel[0] - 1) // 2, (kernel[1] - 1) // 2)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _bands_to_channels(maps: Tensor) -> Tensor:
    return maps.flatten(1, 2).unsqueeze(2)
