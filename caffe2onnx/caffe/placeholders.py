"""Input sizes that a prototxt states only because it must, since its program reshapes the net to each picture."""

from collections.abc import Sequence

# OpenPose declares 1x1. The first stages of MTCNN and PCN declare one window, of 12x12 and 24x24.
_LARGEST_SIDE = 24


def is_placeholder(shape: Sequence[int]) -> bool:
    """Whether a picture of this [N, C, H, W] is too small to be meant. A net that pins its size does mean it."""
    return len(shape) == 4 and shape[1] in (1, 3) and max(shape[2:]) <= _LARGEST_SIDE
