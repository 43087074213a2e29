"""Trains the detector, writes its Caffe files and checks that OpenCV gets PyTorch's numbers from them."""

import cv2
import numpy as np
import torch
from boxes import encode, overlaps, prior_corners
from caffe_files import PROTOTXT, WEIGHTS, write_caffe_files
from drawing import Shape, random_picture
from network import Detector
from torch import Tensor
from torch.nn import functional

SEED = 0
PICTURES = 12_000
STEPS = 3_200
BATCH_SIZE = 32
NEGATIVES_PER_POSITIVE = 3


def targets(shapes: list[Shape], priors: Tensor) -> tuple[Tensor, Tensor]:
    """Each prior's offsets and label. A shape takes its best prior and all that overlap it by more than half."""
    boxes = torch.tensor([shape.box() for shape in shapes], dtype=torch.float32)
    overlap = overlaps(boxes, prior_corners(priors))
    overlap[torch.arange(len(shapes)), overlap.argmax(1)] = 1
    best_overlap, owners = overlap.max(0)
    labels = torch.tensor([shape.label for shape in shapes])
    return encode(boxes[owners], priors), torch.where(best_overlap > 0.5, labels[owners], 0)


def draw_examples(count: int, seed: int, priors: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
    rng = np.random.default_rng(seed)
    drawn = (random_picture(rng) for _ in range(count))
    return [(torch.from_numpy(picture), *targets(shapes, priors)) for picture, shapes in drawn]


def recolour(pictures: Tensor) -> Tensor:
    """Shuffles the channels and inverts some, so that a picture seldom comes back in the same colours."""
    return pictures[..., torch.randperm(3)] ^ (255 * torch.randint(2, (3,), dtype=torch.uint8))


def multibox_loss(offsets: Tensor, logits: Tensor, true_offsets: Tensor, labels: Tensor) -> Tensor:
    """SSD's loss, with the hardest negatives mined over the whole batch."""
    positive = labels > 0
    count = int(positive.sum())
    # Smoothing keeps scores from saturating at 1, where rounding would decide which box survives suppression.
    mistakes = functional.cross_entropy(logits.transpose(1, 2), labels, reduction="none", label_smoothing=0.01)
    hardest = mistakes[~positive].topk(NEGATIVES_PER_POSITIVE * count).values
    misplacement = functional.smooth_l1_loss(offsets[positive], true_offsets[positive], reduction="sum")
    return (mistakes[positive].sum() + hardest.sum() + misplacement) / count


def train() -> Detector:
    torch.manual_seed(SEED)
    detector = Detector()
    examples = draw_examples(PICTURES, SEED, detector.priors())
    optimizer = torch.optim.AdamW(detector.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.01, total_steps=STEPS, pct_start=0.15)
    for step in range(1, STEPS + 1):
        batch = [examples[index] for index in torch.randint(PICTURES, (BATCH_SIZE,))]
        pictures, true_offsets, labels = (torch.stack(column) for column in zip(*batch, strict=True))
        offsets, logits = detector(recolour(pictures).permute(0, 3, 1, 2).float())
        loss = multibox_loss(offsets, logits, true_offsets, labels)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
        if step % 200 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    return detector.eval()


@torch.no_grad()
def check_caffe_files(detector: Detector) -> None:
    """Compares everything that DetectionOutput reads, on a batch of pictures."""
    rng = np.random.default_rng(SEED)
    pixels = cv2.dnn.blobFromImages([random_picture(rng)[0] for _ in range(BATCH_SIZE)])
    offsets, logits = detector(torch.from_numpy(pixels))
    expected = {"loc": offsets, "conf_flat": logits.softmax(2), "priorbox": prior_corners(detector.priors())}
    net = cv2.dnn.readNetFromCaffe(str(PROTOTXT), str(WEIGHTS))
    net.setInput(pixels)
    found = dict(zip(expected, net.forward(list(expected)), strict=True))
    found["priorbox"] = found["priorbox"][0, 0]  # The second channel holds the variances.
    for name, values in expected.items():
        difference = np.abs(found[name].ravel() - values.numpy().ravel()).max()
        print(f"{name}: OpenCV is within {difference:.1e} of PyTorch")
        if not difference < 1e-4:
            raise SystemExit("The Caffe files do not match the trained network.")


def main() -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    detector = train()
    write_caffe_files(detector)
    check_caffe_files(detector)


if __name__ == "__main__":
    main()
