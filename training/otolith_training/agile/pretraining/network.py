"""The network that says, for each cell of the front end's grid, what kind of call is there."""

from torch import Tensor, nn

from otolith.frontends.zoom import COLUMNS, RHYTHM_BANDS, RHYTHM_RATES, ROWS
from otolith_training.agile.pretraining.scenes import STRIDE, TRAITS

WIDTH = 48
RARE = -4.0  # the logit that every trait starts at


def _layer(
    inputs: int, outputs: int, kernel: int = 3, *, stride: int = 1, dilation: tuple[int, int] = (1, 1)
) -> nn.Module:
    padding = (kernel // 2 * dilation[0], kernel // 2 * dilation[1])
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class TraitNetwork(nn.Module):
    """Features (batch, 4, rows, columns) to logits (batch, traits, rows / 4, columns / 4)."""

    def __init__(self) -> None:
        super().__init__()
        self.picture = nn.Sequential(_layer(2, 32, 5, stride=2), _layer(32, 32), _layer(32, WIDTH, stride=2))
        self.rhythm = _layer(RHYTHM_RATES, WIDTH, 1)
        dilations = (1, 1), (2, 2), (3, 4), (1, 1)
        self.context = nn.ModuleList(_layer(WIDTH, WIDTH, dilation=dilation) for dilation in dilations)
        self.traits = nn.Conv2d(WIDTH, len(TRAITS), 1)

    def forward(self, features: Tensor) -> Tensor:
        rates = features[:, 3, :, STRIDE // 2 :: STRIDE].reshape(
            -1, RHYTHM_BANDS, RHYTHM_RATES, COLUMNS // STRIDE
        )
        rhythm = self.rhythm(rates.transpose(1, 2))
        maps = self.picture(features[:, 0:3:2] - 1)
        maps = maps + nn.functional.interpolate(rhythm, scale_factor=(ROWS / STRIDE / RHYTHM_BANDS, 1.0))
        for layer in self.context:
            maps = maps + layer(maps)
        return self.traits(maps) + RARE
