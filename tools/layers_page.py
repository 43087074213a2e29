"""Writes docs/layers.md from the registry of converters and the table of dialects."""

from collections.abc import Iterable
from pathlib import Path

from caffe2onnx.caffe.dialects import Dialect, Question
from caffe2onnx.layers.registry import INTERNAL, LITERAL, Converter, all_questions, extended_registry

PAGE = Path(__file__).parents[1] / "docs" / "layers.md"

_TEXT = """\
# Layers

<!-- Written by tools/layers_page.py from each converter's @converts. Edit those, then run it. -->

These {count} layer types convert, in the current layout and in the older V0 and V1. For any other type, the error names
the blobs at which `--outputs` can cut the net, and `--plugin` adds a converter of your own. A field that the schema
lacks is an error too, unless it is known to change nothing. `Python:module.Class` is a `Python` layer with that
`module` and `layer`; its code is never imported.

| Checked against | Meaning |
|---|---|
| recorded results | Outputs of the fork's own code, in `tests/conformance` |
| OpenCV 4 | Its `dnn` module, run by the tests on the same net |
| literal loop | A loop in the tests, written from the fork's source. The fork itself was not run |

A layer that "pins" a size cannot have that axis made `--dynamic`.

## BVLC Caffe

{bvlc}

## Forks

{forks}

### Settings outside the model

Some detectors keep settings in a configuration file or in their code. Give them with `--set LAYER.NAME=VALUE`, where
`LAYER` is the layer's name or type. The summary lists each default that was assumed.

| Python proposal layer | `pre_nms_topn` | `nms_thresh` | `post_nms_topn` | `min_size` | `scale` | `ratio` |
|---|---|---|---|---|---|---|
| py-faster-rcnn, MNC | 6000 | 0.7 | 300 | 16 | 8,16,32 | 0.5,1,2 |
| FPN | 6000 | 0.7 | 1000 | 16 | 16,32 | 0.5,1,2 |
| R-C3D | 6000 | 0.7 (0.9 for ActivityNet) | 300 | 8 (0 for ActivityNet) | From `param_str` | None |

`FrcnnProposal` takes the keys of its JSON file. `test_rpn_pre_nms_top_n`, `test_rpn_nms_thresh`,
`test_rpn_post_nms_top_n` and `test_rpn_min_size` default to py-faster-rcnn's values. The configurations that come with
the forks disagree on the anchors, so the layer is refused without `anchors` and `feat_stride`:

```sh
caffe2onnx convert test.prototxt zf.caffemodel --set FrcnnProposal.feat_stride=16 \\
    --set FrcnnProposal.anchors=-84,-40,99,55,-176,-88,191,103,...
```

CRF-as-RNN's `MultiStageMeanfield` has no practical form in standard operators. Cut the net before it, as the error
says, and run the CRF on those outputs.

## Inputs, data layers and losses

`Input` layers and the `input` fields become the model's inputs. So do the tops of data layers, with the shape that
their fields state, or else the one from `--input-shape`. Their mean and scale are not copied; a warning gives the flags
that add them. A file with no TEST data layer uses its TRAIN one.

| In a training prototxt | In the model |
|---|---|
| `SoftmaxWithLoss` | `Softmax`, under the loss's top name |
| Other losses, accuracy and evaluation layers, `HDF5Output`, `MatWrite` | Removed; what they scored becomes an output |
| Labels, `AnchorTargetLayer`, `BoxAnnotatorOHEM` | Removed |
| `ProposalTargetLayer` | Passes every proposal on |

The summary lists each layer that changed.

## Dialects

Some forks give one spelling different meanings. `--dialect NAME`, which can be repeated, chooses one. The summary says
when a default was assumed. Where there is no default, the layer is refused until a dialect is given or inferred.

{dialects}

A dialect is inferred from the shapes when the default leaves blobs that do not fit together, and it alone makes more of
them fit. For priors, that takes a `DetectionOutput` or a `MultiBoxLoss`; without either, name the dialect yourself.

`auto-crop` is inferred for the V1 type `CROP`, which only those forks have. Otherwise, where aligning a `Crop` would
change the result, there is a warning; and if a padding far wider than its kernel comes before it, as in HED, the net is
refused until you choose.
"""


def public_converters() -> dict[str, Converter]:
    with extended_registry() as registry:
        names = sorted(registry, key=str.lower)
        return {
            name: registry[name] for name in names if registry[name].is_built_in and registry[name].origin != INTERNAL
        }


def page() -> str:
    converters = public_converters()
    rows = {
        name: [f"`{name}`", item.origin, item.limits, item.checked_against.replace(LITERAL, "a literal loop")]
        for name, item in converters.items()
    }
    header = ["Type", "Fork", "Limits", "Checked against"]
    from_bvlc = {name: converter.origin.startswith("BVLC") for name, converter in converters.items()}
    dialects = [
        [f"`{dialect.name}`", dialect.meaning, _how_chosen(question, dialect)]
        for question in all_questions()
        for dialect in question.answers
    ]
    return _TEXT.format(
        count=len(converters),
        bvlc=_table(header, (row for name, row in rows.items() if from_bvlc[name])),
        forks=_table(header, (row for name, row in rows.items() if not from_bvlc[name])),
        dialects=_table(["Dialect", "Meaning", "Chosen"], dialects),
    )


def _how_chosen(question: Question, dialect: Dialect) -> str:
    if question.has_default and dialect is question.answers[0]:
        return "default"
    signs = {"the shapes": dialect.shows_in_shapes, "the net": dialect.evidence, "`--proto`": dialect.in_schema}
    sources = [source for source, is_sign in signs.items() if is_sign]
    return f"by name, or inferred from {' or '.join(sources)}" if sources else "by name"


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |".replace("*", r"\*") for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
