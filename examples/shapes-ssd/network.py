"""The detector in PyTorch: a small backbone with two SSD heads."""

import math
from dataclasses import dataclass
from itertools import product

import torch
from drawing import INPUT_SIZE, LABELS
from torch import Tensor, nn
from torch.nn import functional

PIXEL_SCALE, PIXEL_SHIFT = 1 / 128, -1.0
VARIANCES = (0.1, 0.1, 0.2, 0.2)
PRIORS_PER_CELL = 2


class Block(nn.Module):
    """Convolution, BatchNorm and ReLU, after an optional 2x2 max pooling."""

    def __init__(self, inputs: int, outputs: int, *, stride: int = 1, pools: bool = False) -> None:
        super().__init__()
        self.pools = pools
        self.conv = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.norm(self.conv(functional.max_pool2d(x, 2) if self.pools else x)))


@dataclass(frozen=True)
class PriorGrid:
    """SSD's PriorBox without aspect ratios: two squares in each cell. Lengths are input pixels."""

    step: int
    min_size: int
    max_size: int

    def boxes(self) -> Tensor:
        """Rows of centre x, centre y, width and height, as fractions of the input, in PriorBox's order."""
        centres = range(self.step // 2, INPUT_SIZE, self.step)
        sides = self.min_size, math.sqrt(self.min_size * self.max_size)
        return torch.tensor([(x, y, side, side) for y, x, side in product(centres, centres, sides)]) / INPUT_SIZE


class Head(nn.Module):
    """Predicts box offsets and class logits for each prior of one block's feature map."""

    def __init__(self, source: str, channels: int, grid: PriorGrid, *, normalizes: bool = False) -> None:
        super().__init__()
        self.source = source
        self.grid = grid
        self.gain = nn.Parameter(torch.full((channels,), 5.0)) if normalizes else None
        self.loc = nn.Conv2d(channels, PRIORS_PER_CELL * 4, 3, padding=1)
        self.conf = nn.Conv2d(channels, PRIORS_PER_CELL * len(LABELS), 3, padding=1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if self.gain is not None:
            x = x * (x.square().sum(1, keepdim=True) + 1e-10).rsqrt() * self.gain[:, None, None]
        offsets, logits = (conv(x).permute(0, 2, 3, 1) for conv in (self.loc, self.conf))
        return offsets.reshape(len(x), -1, 4), logits.reshape(len(x), -1, len(LABELS))


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.blocks = {
            "conv1": Block(3, 16, stride=2),
            "conv2": Block(16, 24, pools=True),
            "conv3": Block(24, 32),
            "conv4": Block(32, 32, pools=True),
            "conv5": Block(32, 32),
            "conv6": Block(32, 40, pools=True),
            "conv7": Block(40, 40),
        }
        self.heads = [
            Head("conv5", 32, PriorGrid(step=8, min_size=19, max_size=42), normalizes=True),
            Head("conv7", 40, PriorGrid(step=16, min_size=42, max_size=90)),
        ]
        self.trainable = nn.ModuleList([*self.blocks.values(), *self.heads])

    def priors(self) -> Tensor:
        return torch.cat([head.grid.boxes() for head in self.heads])

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """BGR values from 0 to 255 give offsets [batch, priors, 4] and logits [batch, priors, labels]."""
        x = pixels * PIXEL_SCALE + PIXEL_SHIFT
        features = {}
        for name, block in self.blocks.items():
            x = features[name] = block(x)
        offsets, logits = zip(*(head(features[head.source]) for head in self.heads), strict=True)
        return torch.cat(offsets, 1), torch.cat(logits, 1)
