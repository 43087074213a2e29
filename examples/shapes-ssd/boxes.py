"""Box arithmetic. A box is left, top, right, bottom; a prior is centre x, centre y, width, height."""

import torch
from network import VARIANCES
from torch import Tensor


def overlaps(first: Tensor, second: Tensor) -> Tensor:
    """Intersection over union of every pair of boxes, as [first, second]."""
    a, b = first[:, None], second[None]
    shared = (torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp(min=0).prod(-1)
    return shared / ((a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - shared)


def prior_corners(priors: Tensor) -> Tensor:
    centres, sizes = priors.chunk(2, 1)
    return torch.cat([centres - sizes / 2, centres + sizes / 2], 1)


def encode(boxes: Tensor, priors: Tensor) -> Tensor:
    """The offsets that DetectionOutput's CENTER_SIZE code turns back into each prior's box."""
    starts, ends = boxes.chunk(2, 1)
    centres, sizes = priors.chunk(2, 1)
    offsets = torch.cat([((starts + ends) / 2 - centres) / sizes, ((ends - starts) / sizes).log()], 1)
    return offsets / torch.tensor(VARIANCES)
