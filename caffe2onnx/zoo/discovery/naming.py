"""How well a file's name goes with a caffemodel's, by the words that they share."""

import re
from pathlib import Path

NameLikeness = tuple[int, bool, bool]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W_A-Za-z0-9]+")
_ITERATION = re.compile(r"(?i)iter_?[0-9]+")
# These tell a file's part in a model, and not which model it belongs to.
_ROLES = frozenset(
    [
        *("deploy", "train", "test", "val", "trainval", "prototxt", "caffemodel", "caffe", "model", "weights"),
        *("snapshot", "final", "mean", "label", "labels", "labelmap", "names", "classes", "synset", "words"),
    ]
)


def name_likeness(file: Path, model: Path) -> NameLikeness:
    """Greater for more shared words, then for no others, then for the same stem. Unrelated names are all equal."""
    own, models = _words(file), _words(model)
    return len(own & models), bool(own) and own <= models, file.stem.casefold() == model.stem.casefold()


def _words(path: Path) -> set[str]:
    """AgeNet, age_net and agenet are all "age"."""
    words = {word.casefold().removesuffix("net") for word in _WORD.findall(_ITERATION.sub(" ", path.stem))}
    return words - _ROLES - {""}
