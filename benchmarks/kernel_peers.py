"""Other implementations of our operators. Each gives its forms of a node's work, or none if it is absent."""

from collections.abc import Callable

import numpy as np
import onnx
import onnx.parser
from runtimes import has_opencv_4, has_openvino, in_onnxruntime, in_opencv, in_openvino
from timing import Run

from kernels.nodes import SOFTMAX, Node
from kernels.sessions import feed_of, model_of


def opencv_detection(node: Node) -> list[Run]:
    if not has_opencv_4():
        return []
    given, feed = node.attributes, feed_of(node)
    # OpenCV sizes its output by keep_top_k, so "no limit" is spelt as one that cannot be reached.
    keep_top_k = given["keep_top_k"] if given["keep_top_k"] > 0 else given["num_classes"] * given["top_k"]
    inputs = "".join(f'input: "{name}" input_shape {{ dim: {list(array.shape)} }}\n' for name, array in feed.items())
    prototxt = f"""{inputs}
        layer {{
          name: "out" type: "DetectionOutput" bottom: "in0" bottom: "in1" bottom: "in2" top: "out"
          detection_output_param {{
            num_classes: {given["num_classes"]} share_location: true background_label_id: 0 code_type: CENTER_SIZE
            keep_top_k: {keep_top_k} confidence_threshold: {given["confidence_threshold"]}
            nms_param {{ nms_threshold: {given["nms_threshold"]} top_k: {given["top_k"]} }}
          }}
        }}"""
    return [in_opencv("caffe", prototxt)]


def opencv_region(node: Node) -> list[Run]:
    if not has_opencv_4():
        return []
    given, x = node.attributes, node.inputs[0]
    anchors = len(given["anchors"]) // 2
    section = "[region]\nsoftmax=1" if given["class_activation"] == SOFTMAX else "[yolo]"
    cfg = (
        f"[net]\nchannels={x.shape[1]}\nheight={x.shape[2]}\nwidth={x.shape[3]}\n{section}\n"
        f"anchors={','.join(map(str, given['anchors']))}\nnum={anchors}\nmask={','.join(map(str, range(anchors)))}\n"
        + "".join(f"{name}={given[name]}\n" for name in ("classes", "thresh", "nms_threshold"))
    )
    run = in_opencv("darknet", cfg)
    return [lambda feed: run({"in0": feed["in0"]})]


def _standard_models(node: Node) -> list[onnx.ModelProto]:
    """DetectionOutput of one image as exporters write it, with rows in no set order."""
    given = node.attributes
    priors, classes = node.inputs[2].shape[2] // 4, given["num_classes"]
    cut_by_top_k = f"""
        top_k = Constant<value_ints=[{given["top_k"]}]>()
        best, at = TopK(by_class, top_k)
        boxes = Gather(decoded, at)
        candidates = Unsqueeze(best, one)
        kept = NonMaxSuppression(boxes, candidates, most, overlap, least)
        label, unused, place = Split<axis=1>(kept)
        box_at = Concat<axis=1>(label, place)"""
    uncut = """
        boxes = Unsqueeze(decoded, zero)
        candidates = Unsqueeze(by_class, zero)
        kept = NonMaxSuppression(boxes, candidates, most, overlap, least)
        image, label, place = Split<axis=1>(kept)
        box_at = Concat<axis=1>(image, place)"""
    most = given["keep_top_k"] if given["keep_top_k"] > 0 else classes * given["top_k"]
    # Leaving top_k out is often faster, and here it changes nothing as long as keep_top_k cuts first.
    suppressions = [cut_by_top_k, uncut] if given["keep_top_k"] > 0 else [cut_by_top_k]
    return [
        onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        detect (float[1, {priors * 4}] in0, float[1, {priors * classes}] in1, float[1, 2, {priors * 4}] in2)
            => (float[R, 7] rows)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] classes = {{{classes}}}, int64[1] most = {{{most}}},
         int64[2] by_four = {{-1, 4}}, int64[2] by_prior = {{{priors}, {classes}}}, float half = {{0.5}},
         float[1] overlap = {{{given["nms_threshold"]}}}, float[1] least = {{{given["confidence_threshold"]}}}> {{
            prior_rows = Reshape(in2, by_four)
            corners, variances = Split<axis=0>(prior_rows)
            low, high = Split<axis=1>(corners)
            sizes = Sub(high, low)
            ends = Add(low, high)
            centres = Mul(ends, half)
            locations = Reshape(in0, by_four)
            offsets = Mul(locations, variances)
            shift, log_growth = Split<axis=1>(offsets)
            moved = Mul(shift, sizes)
            new_centres = Add(moved, centres)
            growth = Exp(log_growth)
            new_sizes = Mul(growth, sizes)
            halves = Mul(new_sizes, half)
            new_low = Sub(new_centres, halves)
            new_high = Add(new_centres, halves)
            decoded = Concat<axis=1>(new_low, new_high)
            scores = Reshape(in1, by_prior)
            transposed = Transpose(scores)
            by_class = Slice(transposed, one, classes, zero)
            {suppression}
            kept_scores = GatherND(candidates, kept)
            kept_boxes = GatherND(boxes, box_at)
            count = Shape(kept_scores)
            limit = Min(count, most)
            unused_scores, order = TopK(kept_scores, limit)
            caffe_label = Add(label, one)
            labels = Cast<to=1>(caffe_label)
            images = Sub(labels, labels)
            score_column = Unsqueeze(kept_scores, one)
            all_rows = Concat<axis=1>(images, labels, score_column, kept_boxes)
            rows = Gather(all_rows, order)
        }}""")
        for suppression in suppressions
    ]


def onnxruntime_standard(node: Node) -> list[Run]:
    return [in_onnxruntime(model) for model in _standard_models(node)]


def openvino_standard(node: Node) -> list[Run]:
    if not has_openvino():
        return []
    return [in_openvino(model) for model in _standard_models(node)]


def openvino_detection(node: Node) -> list[Run]:
    if not has_openvino():
        return []
    from openvino import Model, opset8

    given = node.attributes
    attributes = {name: given[name] for name in ("top_k", "nms_threshold", "confidence_threshold")} | {
        "keep_top_k": [given["keep_top_k"]],
        "background_label_id": 0,
        "code_type": "caffe.PriorBoxParameter.CENTER_SIZE",
        "normalized": True,
    }
    inputs = [opset8.parameter(array.shape, np.float32) for array in node.inputs]
    return [in_openvino(Model([opset8.detection_output(*inputs, attributes)], inputs))]


def onnxruntime_copy(node: Node) -> list[Run]:
    """An Identity on the node's first input. It is fed the others too, since each costs a microsecond or two."""
    model = model_of(node)
    model.graph.node[0].CopyFrom(onnx.helper.make_node("Identity", ["in0"], ["out0"]))
    return [in_onnxruntime(model)]


def convolutions() -> Callable[[], object]:
    """Other work to do between calls, as a net does: VGG-16's first three convolutions, on a picture of 150x150."""
    rng = np.random.default_rng(0)
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        stages (float[1, 3, 150, 150] picture) => (float[1, 128, 75, 75] features) {
            first = Conv<pads=[1, 1, 1, 1]>(picture, weights0)
            second = Conv<pads=[1, 1, 1, 1]>(first, weights1)
            pooled = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(second)
            features = Conv<pads=[1, 1, 1, 1]>(pooled, weights2)
        }""")
    for at, channels in enumerate([(64, 3), (64, 64), (128, 64)]):
        weights = rng.standard_normal((*channels, 3, 3), np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, f"weights{at}"))
    run = in_onnxruntime(model)
    feed = {"picture": rng.standard_normal((1, 3, 150, 150), np.float32)}
    return lambda: run(feed)


DETECTION_PEERS = {
    "OpenCV 4": opencv_detection,
    "OpenVINO": openvino_detection,
    "onnxruntime, standard operators": onnxruntime_standard,
    "OpenVINO, standard operators": openvino_standard,
}
