"""A convolution along the bands as a few independent products, by the discrete Fourier transform.

Over 12 bands, a kernel 5 tall takes 60 products in the direct form and 20 in this one. Winograd's transforms
save as much, but they amplify rounding errors, which rules out int8. These are nearly orthogonal.
"""

from typing import NamedTuple

import numpy as np

THIRDS = np.exp(2j * np.pi * np.arange(3) / 3)


class BandTransform(NamedTuple):
    """The padded correlation of `x` with `w` is `outputs @ ((kernel @ w) * (inputs @ x))`."""

    inputs: np.ndarray  # (products, bands)
    kernel: np.ndarray  # (products, taps)
    outputs: np.ndarray  # (bands, products)


def band_transform(bands: int, taps: int) -> BandTransform:
    reach = taps // 2
    period = bands + reach  # the zeros after the last band also pad the first
    frequencies, phases, gains = [], [], []
    for frequency in range(period // 2 + 1):
        # A real coefficient takes one product. A complex one, with its conjugate, takes three, as
        # a b = 4/3 sum over the cube roots of unity u of Re(a / u) Re(b / u) u^2.
        is_real = 2 * frequency % period == 0
        for phase in THIRDS[:1] if is_real else THIRDS:
            frequencies.append(frequency)
            phases.append(phase)
            gains.append((1 if is_real else 2 * 4 / 3) / period)

    turn = np.exp(2j * np.pi * np.array(frequencies) / period)[:, None]
    phase = np.array(phases)[:, None]
    return BandTransform(
        inputs=(turn ** -np.arange(bands) / phase).real,
        kernel=(turn ** (np.arange(taps) - reach) / phase).real,
        outputs=(turn ** np.arange(bands) * phase**2).real.T * gains,
    )
