"""Fuzzes with atheris. Arguments: prototxt, weights or cfg, then libFuzzer's flags, such as -max_total_time=600."""

import random
import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

with atheris.instrument_imports(include=["caffe2onnx"]):
    from fuzz.targets import TARGETS, mutated, seeds


def main(target: str, flags: list[str], folder: Path) -> None:
    corpus = folder / "corpus"
    corpus.mkdir()
    for at, seed in enumerate(seeds(target)):
        (corpus / str(at)).write_bytes(seed)

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        if seed % 2:
            return bytes(atheris.Mutate(data, most))
        return bytes(mutated(data, random.Random(seed), target != "weights")[:most])

    limits = ["-timeout=10", "-rss_limit_mb=1024"]
    atheris.Setup(
        [sys.argv[0], str(corpus), *limits, *flags], lambda data: TARGETS[target](folder, data), custom_mutator=mutate
    )
    atheris.Fuzz()


if __name__ == "__main__":
    if not sys.argv[1:] or sys.argv[1] not in TARGETS:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], sys.argv[2:], Path(temporary))
