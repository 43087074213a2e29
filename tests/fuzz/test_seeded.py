import random

import pytest

from fuzz.targets import TARGETS, mutated, seeds


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("target", "runs", "fewest"), [("prototxt", 1500, 170), ("weights", 400, 30), ("cfg", 200, 130)]
)
def test_damaged_files_convert_or_are_refused(tmp_path, target, runs, fewest):
    """`fewest` must still convert, or the changes no longer reach past the parser."""
    chance, corpus = random.Random(0), seeds(target)
    converted = sum(
        TARGETS[target](tmp_path, mutated(chance.choice(corpus), chance, target != "weights")) for _ in range(runs)
    )
    assert fewest <= converted < runs
