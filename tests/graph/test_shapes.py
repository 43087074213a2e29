"""Any standard operator gets a shape, whether or not a built-in layer uses it."""

import numpy as np
import pytest

from caffe2onnx.errors import Error, ShapeError
from caffe2onnx.graph.builder import Builder

SHAPES = {
    "MatMul": (lambda g, x: g.MatMul(x, np.ones((8, 5))), ("n", 4, 6, 5)),
    "DepthToSpace": (lambda g, x: g.DepthToSpace(x, blocksize=2), ("n", 1, 12, 16)),
    "ceil_mode": (lambda g, x: g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1), ("n", 4, 3, 4)),
    "auto_pad": (lambda g, x: g.Conv(x, np.ones((2, 4, 3, 3)), auto_pad="SAME_UPPER"), ("n", 2, 6, 8)),
    "a function": (lambda g, x: g.MeanVarianceNormalization(x, axes=[2, 3]), ("n", 4, 6, 8)),
    "another function": (lambda g, x: g.GreaterOrEqual(x, 0.5), ("n", 4, 6, 8)),
    "run-time sizes": (lambda g, x: g.ConstantOfShape([g.size(x, 0), 3]), ("n", 3)),
    "a run-time target": (lambda g, x: g.Reshape(x, [4, g.size(x, 0), -1]), (4, "n", 48)),
    "OneHot": (lambda g, x: g.OneHot(g.ArgMax(x, axis=1, keepdims=0), 4, np.array([0.0, 1]), axis=1), ("n", 4, 6, 8)),
}


@pytest.mark.parametrize("opset", [13, 17])
@pytest.mark.parametrize("name", SHAPES)
def test_the_shape_is_known_at_once(name, opset):
    build, shape = SHAPES[name]
    g = Builder(opset)
    assert build(g, g.value("x", ["n", 4, 6, 8])).shape == shape


def test_shapes_that_do_not_fit_are_named():
    g = Builder()
    with pytest.raises(ShapeError, match=r"the shapes \[2, 3\] and \[2, 4\] do not fit"):
        g.Add(g.value("a", [2, 3]), g.value("b", [2, 4]))


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda g, x: g.Rleu(x), "ONNX has no operator Rleu"),
        (lambda g, x: g.LeakyRelu(x, slope=0.1), "ONNX refuses the operator LeakyRelu.*slope"),
        (lambda g, x: g.Mish(x), "Mish, which came with opset 18"),
    ],
)
def test_a_misused_operator_is_refused(build, reason):
    g = Builder()
    with pytest.raises(Error, match=reason):
        build(g, g.value("x", [2, 3]))
