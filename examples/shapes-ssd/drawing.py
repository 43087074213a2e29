"""Draws circles, squares and triangles: random pictures to train and test on, and the sample."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

LABELS = ("background", "circle", "square", "triangle")
CORNER_COUNTS = {"circle": 90, "square": 4, "triangle": 3}
CANVAS_SIZE = 384
INPUT_SIZE = 128

Picture = NDArray[np.uint8]  # [height, width, BGR]


@dataclass(frozen=True)
class Shape:
    """A regular polygon inscribed in a circle. Lengths are fractions of the picture's side."""

    name: str
    x: float
    y: float
    radius: float
    degrees: float
    bgr: tuple[int, ...]

    @property
    def label(self) -> int:
        return LABELS.index(self.name)

    def corners(self) -> NDArray[np.float64]:
        angles = np.radians(self.degrees + np.linspace(0, 360, CORNER_COUNTS[self.name], endpoint=False))
        return np.column_stack([self.x + self.radius * np.cos(angles), self.y + self.radius * np.sin(angles)])

    def box(self) -> list[float]:
        """Left, top, right, bottom."""
        corners = self.corners()
        return [*corners.min(axis=0), *corners.max(axis=0)]

    def crowds(self, other: "Shape") -> bool:
        return bool(np.hypot(self.x - other.x, self.y - other.y) < 0.9 * (self.radius + other.radius))

    def paint(self, canvas: Picture) -> None:
        sixteenths = np.rint((self.corners() * len(canvas) - 0.5) * 16).astype(np.int32)
        cv2.fillPoly(canvas, [sixteenths], self.bgr, cv2.LINE_AA, shift=4)


def resize(picture: Picture, side: int, interpolation: int = cv2.INTER_AREA) -> Picture:
    return np.asarray(cv2.resize(picture, (side, side), interpolation=interpolation), np.uint8)


def random_background(rng: np.random.Generator) -> Picture:
    """Anything from a flat colour to a blotchy one, crossed by up to three lines."""
    side = rng.integers(1, 9)
    patches = rng.uniform(0, 255, 3) + rng.normal(0, rng.uniform(0, 45), (side, side, 3))
    canvas = resize(patches.clip(0, 255).astype(np.uint8), CANVAS_SIZE, cv2.INTER_CUBIC)
    for _ in range(rng.integers(4)):
        start, end = rng.integers(CANVAS_SIZE, size=(2, 2)).tolist()
        cv2.line(canvas, start, end, rng.integers(256, size=3).tolist(), int(rng.integers(1, 5)), cv2.LINE_AA)
    return canvas


def random_shape(rng: np.random.Generator, background: Picture) -> Shape:
    """A shape that lies inside the picture and stands out from the background at its centre."""
    radius = 0.08 * 3.75 ** rng.random()
    x, y = rng.uniform(radius, 1 - radius, 2)
    behind = background[int(y * CANVAS_SIZE), int(x * CANVAS_SIZE)]
    bgr = rng.integers(256, size=3)
    while np.linalg.norm(bgr - behind) < 80:
        bgr = rng.integers(256, size=3)
    return Shape(LABELS[rng.integers(1, len(LABELS))], x, y, radius, rng.uniform(0, 360), tuple(bgr.tolist()))


def random_picture(rng: np.random.Generator) -> tuple[Picture, list[Shape]]:
    """A grainy picture of the network's input size, and the one to eight shapes in it."""
    canvas = random_background(rng)
    shapes: list[Shape] = []
    for shape in [random_shape(rng, canvas) for _ in range(rng.integers(1, 9))]:
        if not any(shape.crowds(other) for other in shapes):
            shape.paint(canvas)
            shapes.append(shape)
    # Users shrink pictures with and without antialiasing.
    picture = resize(canvas, INPUT_SIZE, cv2.INTER_AREA if rng.random() < 0.5 else cv2.INTER_LINEAR)
    grain = rng.standard_normal(picture.shape, np.float32) * rng.uniform(0, 3) ** 2
    return (picture + grain).clip(0, 255).astype(np.uint8), shapes


def sample_picture() -> Picture:
    """Five shapes on an evening sky, drawn large and shrunk for smooth edges."""
    sky = np.array([[[84, 36, 22], [110, 48, 52]], [[116, 78, 24], [128, 62, 104]]], np.uint8)
    canvas = resize(sky, 4 * CANVAS_SIZE, cv2.INTER_CUBIC)
    for shape in [
        Shape("circle", 0.27, 0.28, 0.18, 0, (92, 204, 255)),
        Shape("triangle", 0.74, 0.28, 0.19, -78, (190, 222, 84)),
        Shape("square", 0.70, 0.72, 0.22, 30, (112, 120, 255)),
        Shape("triangle", 0.17, 0.67, 0.12, 14, (232, 242, 250)),
        Shape("circle", 0.36, 0.84, 0.085, 0, (255, 190, 120)),
    ]:
        shape.paint(canvas)
    return resize(canvas, CANVAS_SIZE)
