"""One dynamic model against a static conversion at each of many sizes. It is meant to run in a process of its own."""

import numpy as np
import onnxruntime

import caffe2onnx
from cases import assert_matches
from nets import normal
from running import convert, open_session

FORMS = [{}, {"portable": True, "opset": 11}]


def sweep(files, sizes, options):
    """`sizes` holds the shapes of the inputs for each run. Returns the dynamic model's error for each run, or None
    where it gave the static model's numbers."""
    onnxruntime.set_default_logger_severity(4)
    models = [convert(*files, **{"dynamic": "all", **options, **form}) for form in FORMS]
    sessions = [open_session(model, library=False) for model in models]
    return [_compared(files, sessions, shapes, options) for shapes in sizes]


def _compared(files, sessions, shapes, options):
    feed = {name: normal(*shape, seed=at) for at, (name, shape) in enumerate(shapes.items())}
    if options.get("yolo_format") == "boxes":
        feed["image_size"] = np.full((shapes["data"][0], 2), 100, np.int32)
    outcomes = [_outcome(session, feed) for session in sessions]
    errors = [outcome for outcome in outcomes if isinstance(outcome, str)]
    try:
        static = convert(*files, **{**options, "dynamic": None, "input_shapes": shapes})
    except caffe2onnx.Error as refusal:
        assert len(errors) == len(sessions), f"gave numbers at {shapes}, where a static conversion says: {refusal}"
        return errors[0]
    if errors and _has_overhanging_kernel(static):
        return errors[0]
    expected = _outcome(open_session(static, library=False), feed)
    if isinstance(expected, str):
        assert len(errors) == len(sessions), f"gave numbers at {shapes}, where a static model says: {expected}"
        return errors[0]
    assert not errors, f"refused {shapes}, which a static conversion takes: {errors[0]}"
    for outcome in outcomes:
        for got, want in zip(outcome, expected, strict=True):
            assert_matches(got, want)
    return None


def _outcome(session, feed):
    options = onnxruntime.RunOptions()
    options.log_severity_level = 4
    try:
        return session.run(None, feed, options)
    except Exception as error:  # onnxruntime's errors have no base class of their own.
        return str(error)


def _has_overhanging_kernel(model):
    """Caffe lets a convolution's kernel overhang by less than its stride. Only a static model can pad for that."""
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    all_pads = [list(x.ints) for node in convolutions for x in node.attribute if x.name == "pads"]
    return any(pads[: len(pads) // 2] != pads[len(pads) // 2 :] for pads in all_pads)
