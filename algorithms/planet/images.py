"""The convolutional encoders and decoders, on flat images [S, B, C * 64 * 64].

Windows are 4 x 4. `depths` are the channels at each layer, beginning with the image's.
"""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..common.networks import StackedLinear
from .config import IMAGE_SIDE, PlaNetConfig

_WINDOW = 4


def flat_images(images: Tensor, config: PlaNetConfig) -> Tensor:
    """Flatten images [S, B, C, 64, 64] in the order that the encoder reads and the decoder writes.

    At stride 4, that puts the pixels of each window together, and the windows of each window of
    the next layer. A layer is then one product, which on a CPU is several times as fast.
    """
    if config.conv_stride != _WINDOW:
        return images.flatten(2)
    layers = len(config.conv_channels)
    split = (IMAGE_SIDE // _WINDOW**layers, *[_WINDOW] * layers)
    rows = range(2, 3 + layers)
    columns = range(3 + layers, 4 + 2 * layers)
    *outer, row, column = itertools.chain(*zip(rows, columns, strict=True))
    nested = images.reshape(-1, images.shape[2], *split, *split).permute(0, *outer, 1, row, column)
    return nested.reshape(*images.shape[:2], -1)


class _Patches(nn.Module):
    """Convolutions of stride 4, or their transposes, on the order of `flat_images`."""

    def __init__(self, seeds: int, depths: Sequence[int], transposed: bool) -> None:
        super().__init__()
        self._linears: list[StackedLinear] = []
        for inputs, outputs in itertools.pairwise(depths):
            if transposed:
                self._linears.append(StackedLinear(seeds, inputs, outputs * _WINDOW**2))
            else:
                self._linears.append(StackedLinear(seeds, inputs * _WINDOW**2, outputs))
        self.layers = nn.ModuleList(self._linears)
        for layer in self._linears:
            layer.weight.data *= math.sqrt(3)  # keeps the variance
            layer.bias.data.zero_()

    def forward(self, x: Tensor) -> Tensor:
        seeds, rows = x.shape[:2]
        for depth, layer in enumerate(self._linears):
            if depth:
                x = x.relu_()
            x = layer.forward(x.reshape(seeds, -1, layer.weight.shape[1]))
        return x.view(seeds, rows, -1)


class _Convolutions(nn.Module):
    """Convolutions of stride 2, or their transposes. Each seed is a group of channels."""

    def __init__(self, seeds: int, depths: Sequence[int], transposed: bool) -> None:
        super().__init__()
        self._transposed = transposed
        self._side = IMAGE_SIDE
        if transposed:
            self._side //= 2 ** (len(depths) - 1)
        self.kernels = nn.ParameterList()
        self.biases = nn.ParameterList()
        for inputs, outputs in itertools.pairwise(depths):
            # `reach` is the side of the square of inputs that one output depends on.
            if transposed:
                pair = (inputs, outputs)
                reach = _WINDOW // 2
            else:
                pair = (outputs, inputs)
                reach = _WINDOW
            bound = math.sqrt(3 / (inputs * reach**2))  # keeps the variance
            self.kernels.append(torch.empty(seeds, *pair, _WINDOW, _WINDOW).uniform_(-bound, bound))
            self.biases.append(torch.zeros(seeds, outputs))

    def forward(self, x: Tensor) -> Tensor:
        seeds, rows = x.shape[:2]
        convolve = functional.conv_transpose2d if self._transposed else functional.conv2d
        x = x.transpose(0, 1).reshape(rows, -1, self._side, self._side)
        for depth, (kernel, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            if depth:
                x = x.relu_()
            x = convolve(x, kernel.flatten(0, 1), bias.flatten(), 2, 1, groups=seeds)
        return x.reshape(rows, seeds, -1).transpose(0, 1)


def image_networks(seeds: int, channels: int, config: PlaNetConfig) -> tuple[nn.Module, nn.Module]:
    """Return an encoder to `hidden_size` values, and a mirrored decoder of a latent's features."""
    kind = _Patches if config.conv_stride == _WINDOW else _Convolutions
    depths = (channels, *config.conv_channels)
    width = depths[-1] * (IMAGE_SIDE // config.conv_stride ** len(config.conv_channels)) ** 2
    encoder = nn.Sequential(
        kind(seeds, depths, transposed=False),
        nn.ReLU(),
        StackedLinear(seeds, width, config.hidden_size),
    )
    decoder = nn.Sequential(
        StackedLinear(seeds, config.belief_size + config.state_size, config.hidden_size),
        nn.ReLU(),
        StackedLinear(seeds, config.hidden_size, width),
        kind(seeds, depths[::-1], transposed=True),
    )
    return encoder, decoder
