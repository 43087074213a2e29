import random

import pytest

from fuzz.targets import TARGETS, mutated, seeds


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("target", "runs"), [("prototxt", 1500), ("weights", 400), ("cfg", 200)])
def test_damaged_files_convert_or_are_refused(tmp_path, target, runs):
    chance, corpus = random.Random(0), seeds(target)
    outcomes = {
        TARGETS[target](tmp_path, mutated(chance.choice(corpus), chance, target != "weights")) for _ in range(runs)
    }
    assert outcomes == {True, False}
