"""Random prototxts. Each function draws from a `random.Random`, so a seed gives one net for good."""

from nets import inputs, layer


def block(name, **fields):
    """A list is a repeated field, and None a field that is left out."""
    lists = {key: value if isinstance(value, list) else [value] for key, value in fields.items() if value is not None}
    return f"{name} {{ {' '.join(f'{key}: {value}' for key, values in lists.items() for value in values)} }}"


def maybe(r, *values):
    return r.choice(values) if r.random() < 0.5 else None


class Trunk:
    """A chain of layers on "data", in which some steps branch and join again."""

    def __init__(self, r, forks):
        self.r, self.forks, self.top, self.channels, self.count = r, forks, "data", r.choice([2, 4]), 0
        self.shape = (r.randint(1, 2), self.channels, r.randint(13, 20), r.randint(13, 20))
        self.text = inputs(data=self.shape)
        steps = [self.convolution, self.pooling] * 2 + [self.deconvolution, self.affine, self.affine]
        steps += [self.activation, self.normalization, self.residual, self.cropped_skip, self.sliced]
        for _ in range(r.randint(3, 5)):
            r.choice(steps + [self.interp, self.upsample, self.shuffle] * forks)()

    def add(self, layer_type, params="", bottoms=None, in_place=False):
        self.count += 1
        name = f"{layer_type.lower()}{self.count}"
        top = self.top if in_place and self.top != "data" else name
        self.text += layer(name, layer_type, bottoms or self.top, params, top)
        self.top = top
        return top

    def window(self, largest_pad):
        r, fields = self.r, {}
        kernel = [r.randint(1, 4), r.randint(1, 4)] if r.random() < 0.5 else [r.randint(1, 4)] * 2
        stride, pad = [r.randint(1, 3) for _ in kernel], [r.randint(0, largest_pad(size)) for size in kernel]
        for stem, name, (down, across) in (
            ("kernel", "kernel_size", kernel),
            ("stride",) * 2 + (stride,),
            ("pad",) * 2 + (pad,),
        ):
            fields.update({name: down} if down == across else {f"{stem}_h": down, f"{stem}_w": across})
        return fields

    def convolution(self, layer_type="Convolution", **fields):
        r, group = self.r, self.r.choice([1, 2])
        self.channels = r.choice([2, 4, 6])
        fields = fields or {
            **self.window(lambda kernel: 2),
            "hole" if self.forks and r.random() < 0.3 else "dilation": maybe(r, 2),
            "relu": maybe(r, "true") if self.forks else None,
        }
        self.add(
            layer_type,
            block("convolution_param", num_output=self.channels, group=group, bias_term=maybe(r, "false"), **fields),
        )

    def deconvolution(self):
        self.convolution("Deconvolution", **self.window(lambda kernel: kernel // 2), dilation=maybe(self.r, 2))

    def pooling(self):
        r, fields = self.r, self.window(lambda kernel: kernel - 1)
        # A stride beyond the kernel can leave an empty window, whose -FLT_MAX overflows in the next layer.
        smallest = min(value for key, value in fields.items() if key.startswith("kernel"))
        fields.update({key: min(value, smallest) for key, value in fields.items() if key.startswith("stride")})
        if self.forks:
            fields.update(r.choice([{}, {"ceil_mode": "false"}, {"round_mode": "FLOOR"}, {"avg_include_pad": "false"}]))
        self.add("Pooling", block("pooling_param", pool=r.choice(["MAX", "AVE"]), **fields))

    def affine(self):
        r = self.r
        choices = [
            ("BatchNorm", block("batch_norm_param", eps=maybe(r, 0.01))),
            ("Scale", block("scale_param", bias_term=maybe(r, "true"), num_axes=maybe(r, 0, 1))),
            ("Bias", ""),
        ]
        if self.forks:
            choices += [
                ("BN", block("bn_param", bn_mode=r.choice(["INFERENCE", "LEARN"]))),
                ("BN", block("bn_param", frozen="true", eps=0.01)),
                ("BatchNorm", block("batch_norm_param", scale_bias="true")),
            ]
        for layer_type, params in r.sample(choices, r.randint(1, 3)):
            self.add(layer_type, params, in_place=r.random() < 0.5)

    def activation(self):
        r = self.r
        choices = [
            ("ReLU", block("relu_param", negative_slope=maybe(r, 0.1, -0.5))),
            ("PReLU", block("prelu_param", channel_shared=maybe(r, "true"))),
            ("ELU", block("elu_param", alpha=0.7)),
            ("Power", block("power_param", power=r.choice([1, 2]), scale=0.5, shift=-0.2)),
            ("Softmax", block("softmax_param", axis=r.choice([1, 2, -1]))),
            *((name, "") for name in ("Sigmoid", "TanH", "BNLL", "Dropout", *("Mish", "ReLU6", "Swish") * self.forks)),
        ]
        layer_type, params = r.choice(choices)
        self.add(layer_type, params, in_place=layer_type in ("ReLU", "PReLU", "Dropout"))

    def normalization(self):
        r = self.r
        lrn = {
            "local_size": r.choice([1, 3, 5]),
            "alpha": 0.5,
            "k": maybe(r, 2),
            "norm_region": maybe(r, "WITHIN_CHANNEL"),
        }
        unit = {"across_spatial": maybe(r, "false"), "channel_shared": maybe(r, "false")}
        choices = [
            ("LRN", block("lrn_param", **lrn)),
            ("MVN", block("mvn_param", across_channels=maybe(r, "true"), eps=0.1)),
        ]
        self.add(*r.choice(choices + [("Normalize", block("norm_param", eps=0.01, **unit))] * self.forks))

    def residual(self):
        shortcut, operation = self.top, self.r.choice(["SUM", "MAX", "PROD"])
        self.add("Convolution", block("convolution_param", num_output=self.channels, kernel_size=3, pad=1))
        self.affine()
        coeff = maybe(self.r, [0.5, -2]) if operation == "SUM" else None
        self.add("Eltwise", block("eltwise_param", operation=operation, coeff=coeff), f"{shortcut} {self.top}")

    def cropped_skip(self):
        """As in an FCN: down, up to beyond the first size, and back to it."""
        skip = self.top
        self.add("Pooling", block("pooling_param", kernel_size=2, stride=2, pad=1))
        self.convolution("Deconvolution", kernel_size=4, stride=2)
        offset = self.r.choice([0, 1, [2, 1]])
        self.add("Crop", block("crop_param", offset=offset), f"{self.top} {skip}")

    def sliced(self):
        first, rest = f"{self.top}_first", f"{self.top}_rest"
        self.text += layer(
            f"slice_{self.top}", "Slice", self.top, block("slice_param", slice_point=1), f"{first} {rest}"
        )
        self.add("Concat", "", f"{rest} {first}")

    def interp(self):
        r = self.r
        sizes = [
            {"zoom_factor": 2},
            {"shrink_factor": 2},
            {"zoom_factor": 3, "shrink_factor": 2},
            {"height": 9, "width": 14},
        ]
        self.add("Interp", block("interp_param", pad_beg=maybe(r, -1), pad_end=maybe(r, -1), **r.choice(sizes)))

    def upsample(self):
        self.add("Upsample", block("upsample_param", scale=2))

    def shuffle(self):
        self.add("ShuffleChannel", block("shuffle_channel_param", group=2))


def priors(r):
    """A PriorBox of some fork, and the dialects to read it in."""
    fields = {"clip": maybe(r, "true", "false"), "variance": maybe(r, 0.3, [0.1, 0.1, 0.2, 0.2])}
    placed = {"offset": maybe(r, 0.25), **r.choice([{}, {"step": 7.5}, {"step_h": 6, "step_w": 9}])}
    placed.update(r.choice([{}, {"img_size": 50}, {"img_h": 40, "img_w": 70}]))
    shaped = {"aspect_ratio": maybe(r, [2], [2, 3, 0.5, 1]), "flip": maybe(r, "false")}
    sized = {"min_size": [10.5, 21.7], "max_size": maybe(r, [20.9, 33.3]), **shaped}
    listed = {"width": [9.5, 30], "height": [20, 12.5]}
    dense = {"fixed_size": [16.5, 33], "density": [3, 2], "fixed_ratio": maybe(r, [1, 2])}
    layer_type, more, dialects = r.choice(
        [
            ("PriorBox", {**sized, **placed}, []),
            ("PriorBox", {**sized, **placed, "denser_prior_boxes": "true"}, []),
            ("PriorBox", {**sized, **placed, "reduce_boxes": "true"}, []),
            ("PriorBox", {**sized, **placed}, ["opencv-priors"]),
            ("PriorBox", sized, ["old-ssd"]),
            ("PriorBox", sized, ["textboxes"]),
            ("PriorBox", {"min_size": [32, 64, 128], **placed}, ["faceboxes"]),
            ("PriorBox", {**listed, "offset_h": [0.5, 1], "offset_w": [0.5, 0.25]}, []),
            ("PriorBox", {**dense, **shaped, **placed}, []),
            (
                "PriorBox",
                {"min_size": [0.2, 0.35], "scale_all_sizes": "false", "step": r.choice([-1, 0.2]), **shaped},
                [],
            ),
            ("PriorBoxClustered", {**listed, **placed}, []),
        ]
    )
    text = inputs(data=(1, 1, r.randint(20, 50), r.randint(20, 50)))
    text += layer("pool", "Pooling", "data", block("pooling_param", kernel_size=7, stride=6))
    return text + layer("priors", layer_type, "pool data", block("prior_box_param", **fields, **more)), dialects


def ssd_head(r):
    images, classes, shared, stages = r.randint(1, 2), r.randint(2, 4), r.random() < 0.7, r.choice([0, 0, 1, 2])
    shared, count = shared or stages == 2, 5 * 4 * 3
    shapes = {
        "grid": (1, 1, 5, 4),
        "loc": (images, count * 4 * (1 if shared else classes)),
        "conf": (images, count * classes),
    }
    shapes.update(list({"objectness": (images, count * 2), "refinement": (images, count * 4)}.items())[:stages])
    nms = block("nms_param", nms_threshold=r.choice([0.2, 0.45, 0.8]), top_k=maybe(r, 5, 30), eta=maybe(r, 0.9))
    params = block(
        "detection_output_param",
        num_classes=classes,
        share_location=str(shared).lower(),
        background_label_id=maybe(r, -1, 1),
        code_type=r.choice(["CORNER", "CENTER_SIZE", "CORNER_SIZE"]),
        variance_encoded_in_target=maybe(r, "true"),
        keep_top_k=maybe(r, 3, 25),
        confidence_threshold=maybe(r, 0.3, 1.5),
        objectness_score=-0.5,
    )
    boxes = block("prior_box_param", min_size=2, aspect_ratio=2, variance=[0.1, 0.1, 0.2, 0.2])
    bottoms = " ".join(["loc", "conf", "priors", *list(shapes)[3:]])
    text = inputs(**shapes) + layer("priors", "PriorBox", "grid grid", boxes)
    return text + layer("out", "DetectionOutput", bottoms, f"{params[:-1]} {nms} }}"), maybe(r, ["old-ssd"]) or []


def yolo_head(r):
    biases, side = [1.1, 1.9, 3.2, 2.4, 0.7, 0.8], r.randint(2, 5)
    opencv = block(
        "region_param",
        classes=3,
        thresh=maybe(r, 0.05, 0.4),
        nms_threshold=maybe(r, 0, 0.2),
        classfix=maybe(r, -1),
        scale_x_y=maybe(r, 1.2),
        new_coords=maybe(r, "true"),
        **r.choice([{}, {"softmax": "false"}, {"logistic": "true"}]),
        **r.choice([{"anchors": '"1.1,1.9, 3.2,2.4"', "num": 2}, {"biases": biases, "mask": [2, 0]}]),
    )
    cut = {
        "num_classes": 3,
        "num_box": 2,
        "biases": biases,
        "confidence_threshold": 0.3,
        "nms_threshold": maybe(r, 0.2),
    }
    loss = block("region_loss_param", num_classes=3, num=2, biases=biases[:4], softmax=maybe(r, "false"))
    layer_type, params, tops = r.choice(
        [
            *[("Region", opencv, None)] * 4,
            ("Region", loss, "boxes scores"),
            ("RegionYolo", block("region_yolo_param", classes=3, num=2, do_softmax=maybe(r, "false")), None),
            ("YoloDetectionOutput", block("yolo_detection_output_param", **cut), None),
            (
                "Yolov3DetectionOutput",
                block("yolov3_detection_output_param", mask=[2, 1], mask_group_num=1, anchors_scale=2, **cut),
                None,
            ),
        ]
    )
    shape = (r.randint(1, 2), 16, side, side if layer_type == "YoloDetectionOutput" else r.randint(2, 5))
    return inputs(data=shape) + layer("out", layer_type, "data", params, tops), []


def lone_layer(r):
    """Fields and dialects that no recorded case has, or that would spoil the layers after them."""
    kernel, stride = r.randint(1, 4), r.randint(1, 2)
    same = block("convolution_param", num_output=2, kernel_size=kernel, stride=stride, pad=kernel // 2, tf_pad="SAME")
    layer_type, params, tops, dialects = r.choice(
        [
            ("Convolution", same, None, []),
            (
                "Im2col",
                block("convolution_param", kernel_size=kernel, stride=stride, pad=1, dilation=maybe(r, 2)),
                None,
                [],
            ),
            ("Pooling", block("pooling_param", kernel_size=kernel, stride=stride), None, []),
            ("Pooling", block("pooling_param", kernel_size=kernel + 2, stride=stride, pad=1), "out mask", []),
            ("Pooling", block("pooling_param", kernel_size=2, stride=1), None, ["darknet-pooling"]),
            ("SPP", block("spp_param", pyramid_height=r.randint(1, 3), pool=r.choice(["MAX", "AVE"])), None, []),
            ("Interp", block("interp_param", zoom_factor=2), None, ["plain-zoom"]),
            (
                "Reorg",
                block("reorg_param", stride=2),
                None,
                [r.choice(["darknet", "space-to-depth", "ncnn"]) + "-reorg"],
            ),
            ("BN", block("bn_param", frozen="true"), None, ["bn-inverse-std"]),
            ("Normalize", block("normalize_param", normalize_type=r.choice(['"L1"', '"L2"'])), "out norm", []),
            ("ArgMax", block("argmax_param", top_k=2, axis=maybe(r, 1, -1), out_max_val=maybe(r, "true")), None, []),
            ("CropCenter", block("crop_center_param", crop_size=[0, 1, 2, stride]), None, []),
        ]
    )
    sides = [r.randint(5, 7) * 2 if layer_type == "Reorg" else r.randint(10, 15) for _ in range(2)]
    return inputs(data=(2, 4, *sides)) + layer("out", layer_type, "data", params, tops), dialects
