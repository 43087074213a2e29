"""What BatchNorm, Scale and their kind come down to at test time."""

from dataclasses import dataclass

from caffe2onnx.tensor import Array


@dataclass(frozen=True)
class ChannelAffine:
    """x * factor + shift, with one number of each for every channel, in float64."""

    factor: Array
    shift: Array

    def then(self, other: "ChannelAffine") -> "ChannelAffine":
        return ChannelAffine(self.factor * other.factor, self.shift * other.factor + other.shift)
