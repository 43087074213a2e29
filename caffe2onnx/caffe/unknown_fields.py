"""A field that the schema lacks may change a layer's result, so it is refused unless it is known not to."""

from caffe2onnx.caffe.message import Message
from caffe2onnx.caffe.schema import schema
from caffe2onnx.errors import Error, did_you_mean, quoted

_ENGINE_HINTS = """
    engine debug cudnn_math_override cudnn_convolution_algo_seeker conv_algos_override conv_algorithm split_param
    forward_type backward_type forward_math backward_math default_forward_type default_backward_type
    default_forward_math default_backward_math default_conv_algos_override default_cudnn_math_override
    eltwise_mem_sharing mem_param profile_info profile_iter profile_warmup multinode mn_activation_param
    mn_grad_compress_param
"""
_TRAINING_SETTINGS = """
    blobs_lr weight_decay strict_dim update_global_stats random_seed global_grad_scale global_grad_scale_adaptive
    reduce_buckets bn_stats_batch_size jitter rescore bias_match absolute random object_scale noobject_scale
    class_scale coord_scale dummy_backward
"""
_REPORTING = "save_output_param label_map_file"
_VENDOR_QUANTISATION = "quantization_param"
_HARMLESS = frozenset(f"{_ENGINE_HINTS} {_TRAINING_SETTINGS} {_REPORTING} {_VENDOR_QUANTISATION}".split())
# Whatever these blocks hold steers training or the loading of its data.
_HARMLESS_BLOCKS = frozenset(["param", "transform_param", "loss_param", "save_output_param"])


def refuse_unknown_fields(message: Message) -> None:
    for path, holder, entry in message.unknown_fields():
        if entry.name in _HARMLESS or _HARMLESS_BLOCKS.intersection(path.split(".")[:-1]):
            continue
        # Only the plainest fillers ever stand in for weights.
        if holder.type_name == "FillerParameter":
            continue
        if not entry.line and entry.name.startswith("#"):
            raise Error(
                f"field {path} of the stored definition means different things in different forks",
                "convert with the net's prototxt, where fields have names.",
            )
        where = f" on line {entry.line}" if entry.line else ""
        if field := holder.fields.get(entry.name):
            choices = schema().enums[field.type]
            raise Error(
                f"{path}{where} is {quoted(str(entry.value))}; expected one of {', '.join(choices)}",
                did_you_mean(str(entry.value), choices),
            )
        raise Error(
            f"unknown field {quoted(path)}{where}, which may change the result",
            did_you_mean(entry.name, holder.fields)
            or "remove it if it only concerns training; otherwise state its meaning with --plugin.",
        )
