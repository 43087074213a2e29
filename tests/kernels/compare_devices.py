"""Checks that the CUDA kernels, real or emulated, give exactly the CPU kernels' results and refusals.

python -m kernels.compare_devices HARNESS_LIBRARY, with tests/ on the path.
"""

import argparse
from collections import Counter

import numpy as np

from kernels import random_nodes
from kernels.harness import Harness, KernelError
from kernels.nodes import recorded_nodes


def outcome(harness, node, device):
    try:
        return harness.run(node, device)
    except KernelError as error:
        return str(error)


def compare(harness, name, node):
    """Returns whether the devices ran the node, rather than refusing it."""
    want, got = (outcome(harness, node, device) for device in ("cpu", "cuda"))
    if isinstance(want, str) or isinstance(got, str):
        assert got == want, f"{name}, {node}: CUDA gave {got!r}, and the CPU {want!r}"
        return False
    for got_array, want_array in zip(got, want, strict=True):
        np.testing.assert_array_equal(got_array, want_array, strict=True, err_msg=f"{name}, {node}")
    return True


def valid_nodes(seeds, converted):
    for name, node, _ in recorded_nodes():
        yield "recorded", name, node
    if converted:
        from kernels.converted_nodes import converted_nodes

        for name, node in converted_nodes():
            yield "converted", name, node
    for seed in range(seeds):
        for make in random_nodes.MAKERS:
            yield "random", f"seed {seed}", make(np.random.default_rng(seed))
    for seed in range(seeds // 10):
        for make in (random_nodes.large_detection_output, random_nodes.large_region):
            yield "large", f"seed {seed}", make(np.random.default_rng(seed))
        # Only this many boxes reach the CPU's index, which must treat infinities and NaN as a plain comparison does.
        rng = np.random.default_rng(seed)
        node = random_nodes.large_region(rng)
        yield "large", f"odd seed {seed}", node.with_input(0, random_nodes.with_odd_values(rng, node.inputs[0]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("harness", type=Harness)
    parser.add_argument("--seeds", type=int, default=100, help="random nodes for each operator")
    parser.add_argument("--fuzz", type=int, default=0, help="damaged nodes for each operator")
    parser.add_argument("--converted", action="store_true", help="also the conformance nets' nodes; needs caffe2onnx")
    options = parser.parse_args()

    tally = Counter()
    for kind, name, node in valid_nodes(options.seeds, options.converted):
        assert compare(options.harness, name, node), f"{name}, {node}: {outcome(options.harness, node, 'cpu')}"
        tally[kind] += 1
    for seed in range(options.fuzz):
        for make in random_nodes.MAKERS:
            rng = np.random.default_rng(seed)
            ran = compare(options.harness, f"fuzz seed {seed}", random_nodes.damaged(rng, make(rng)))
            tally["damaged and run" if ran else "damaged and refused"] += 1
    print("CUDA equals CPU:", ", ".join(f"{count} {kind}" for kind, count in tally.items()))


if __name__ == "__main__":
    main()
