"""The compact CRNN, which needs a few hundredths of the arithmetic of the paper's networks."""

import torch
from torch import Tensor, nn

from otolith_training.crnn.fused import can_fuse
from otolith_training.crnn.gru import all_at_once

PULSE_BANDS = 16
RHYTHM_BANDS = 8
RHYTHM_LAGS = 32
FRAMES_PER_STEP = 8


class Compact(nn.Module):
    """Four views of a spectrogram, joined in a bidirectional GRU.

    `contours` sees shapes in time and frequency. `pulses` keeps every frame but few bands. `rhythm` sees
    how regularly pulses repeat, which tells click trains from snapping shrimp. `spectrum` keeps every band
    but averages over time, for engine lines.
    """

    def __init__(self, n_classes: int, shape: tuple[int, int, int], width: float = 1.0) -> None:
        super().__init__()
        channels, bands, _ = shape
        c1, c2, c3, c4 = (max(4, round(size * width)) for size in (16, 32, 48, 64))
        self.contours = nn.Sequential(
            _block(channels, c2, (7, 7), stride=(4, 4)),
            _block(c2, c2, (3, 3)),
            _block(c2, c3, (3, 3), stride=(2, 2)),
            _block(c3, c4, (3, 3), stride=(2, 1)),
            _block(c4, c4, (3, 3), stride=(2, 1)),
        )
        self.pulses = nn.Sequential(
            _block(channels * PULSE_BANDS, c2, (1, 5), stride=(1, 2)),
            _block(c2, c2, (1, 5), stride=(1, 2)),
            _block(c2, c2, (1, 5), stride=(1, 2)),
        )
        self.autocorrelation = Autocorrelation()
        self.rhythm = nn.Sequential(
            _block(RHYTHM_BANDS, c1, (3, 3)),
            _block(c1, c2, (3, 3), stride=(2, 1)),
            nn.MaxPool2d((RHYTHM_LAGS // 8, 1)),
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
        self.join = _block(c4 * (bands // 32) + c2 + 4 * c2, 2 * c4, (1, 1))
        self.gru = nn.GRU(2 * c4, c3, batch_first=True, bidirectional=True)
        self.hidden = nn.Sequential(nn.Dropout(0.1), nn.Linear(4 * c3 + 2 * c4 + c2, 2 * c3), nn.ReLU())
        self.head = nn.Linear(2 * c3, n_classes)

    def forward(self, features: Tensor) -> Tensor:
        coarse = _merge_bands(features, PULSE_BANDS)
        with torch.autocast(features.device.type, enabled=False):
            repeats = self.autocorrelation(_merge_bands(coarse[:, :1], RHYTHM_BANDS)[:, 0])
        views = (
            self.contours(_channels_last(features)),
            self.pulses(_bands_to_channels(coarse)),
            self.rhythm(repeats),
        )
        steps = (
            self.join(torch.cat([_bands_to_channels(view) for view in views], 1)).flatten(2).transpose(1, 2)
        )
        spectrum = self.spectrum(features.mean(3, keepdim=True))
        steps = steps.float()
        states = self._states(steps)
        with torch.autocast(features.device.type, enabled=False):
            summary = torch.cat([states.amax(1), states.mean(1), steps.amax(1), spectrum.float()], 1)
            return self.head(self.hidden(summary))

    def _states(self, steps: Tensor) -> Tensor:
        if can_fuse(steps):
            return torch.cat(all_at_once([self.gru], steps[None]), 3)[0]
        with torch.autocast(steps.device.type, enabled=False):
            return self.gru(steps)[0]


class Autocorrelation(nn.Module):
    """Envelopes (batch, bands, frames) to their running autocorrelation (batch, bands, lags, steps)."""

    delays: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("delays", torch.eye(RHYTHM_LAGS)[:, None], persistent=False)

    def forward(self, envelopes: Tensor) -> Tensor:
        _, bands, frames = envelopes.shape
        pulses = envelopes - nn.functional.avg_pool1d(envelopes, 7, 1, 3, count_include_pad=False)
        # Limiting each pulse's size keeps one loud snap from hiding a faint train.
        pulses = torch.tanh(pulses / (3 * pulses.abs().mean(2, keepdim=True) + 0.01)).reshape(-1, 1, frames)
        padded = nn.functional.pad(pulses, (0, RHYTHM_LAGS - 1))
        window = _running_mean(int(frames), envelopes.device)
        if can_fuse(pulses):  # delays that are only views, and products that stay in the cache
            parts = zip(pulses.split(bands), padded[:, 0].unfold(1, frames, 1).split(bands), strict=True)
            products = torch.cat([(now * later) @ window for now, later in parts])
        else:
            products = (pulses * nn.functional.conv1d(padded, self.delays)) @ window
        return (products / (products[:, :1] + 0.02)).reshape(-1, bands, RHYTHM_LAGS, products.shape[2])


def _running_mean(frames: int, device: torch.device) -> Tensor:
    """(frames, steps): a triangular window of about 100 frames around each step."""
    time = torch.arange(frames, device=device)
    weights = (1 - (time[:, None] - time[::FRAMES_PER_STEP]).abs() / 48).clamp(min=0)
    return weights / weights.sum(0)


def _block(inputs: int, outputs: int, kernel: tuple[int, int], stride: tuple[int, int] = (1, 1)) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, (kernel[0] // 2, kernel[1] // 2), bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _channels_last(maps: Tensor) -> Tensor:
    """A CPU convolution would do this itself, three times slower, and again for its gradient."""
    return torch.stack(maps.unbind(1), 3).permute(0, 3, 1, 2) if can_fuse(maps) else maps


def _merge_bands(maps: Tensor, bands: int) -> Tensor:
    _, channels, fine_bands, frames = maps.shape
    return maps.reshape(-1, channels, bands, fine_bands // bands, frames).mean(3)


def _bands_to_channels(maps: Tensor) -> Tensor:
    return maps.flatten(1, 2).unsqueeze(2)
