"""A training picture under construction, which keeps its labels true as things cover them."""

import math

import cv2
import numpy as np

from ..boxes import Floats
from .photos import FRUIT, GLIMPSE, UNKNOWN, Photo, Pixels, Random

# A fruit is labelled when this much of it shows, and is background below the second figure.
SURE_SHARE = 0.45
DOUBTFUL_SHARE = 0.22
LEAST_SURE_PX = 7.5


def smooth_noise(random: Random, side: int, bumps: int) -> Floats:
    """Values around 0..1 that vary about `bumps` times across a square."""
    coarse = random.random((bumps, bumps), np.float32)
    return np.asarray(cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC), np.float32)


class Sprite:
    """An RGBA cut-out, with halved copies so that shrinking it does not alias."""

    def __init__(self, rgba: Pixels) -> None:
        self.levels = [rgba]
        while min(self.levels[-1].shape[:2]) >= 8:
            half = cv2.resize(self.levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            self.levels.append(np.asarray(half, np.uint8))

    def drawn(self, length: float, angle: float, slimness: float = 1.0) -> Pixels:
        """The sprite `length` pixels tall and then turned, centred in its bounding box."""
        source = next((s for s in reversed(self.levels) if len(s) >= length), self.levels[0])
        height, width = source.shape[:2]
        tall = length / height
        wide = tall * slimness
        cos, sin = math.cos(angle), math.sin(angle)
        out_width = int(abs(cos) * wide * width + abs(sin) * length) + 2
        out_height = int(abs(sin) * wide * width + abs(cos) * length) + 2
        a, b, c, d = cos * wide, -sin * tall, sin * wide, cos * tall
        x = (out_width - a * width - b * height) / 2
        y = (out_height - c * width - d * height) / 2
        matrix = np.array([[a, b, x], [c, d, y]])
        return np.asarray(cv2.warpAffine(source, matrix, (out_width, out_height)), np.uint8)


class Canvas:
    def __init__(self, side: int) -> None:
        self.side = side
        self.pixels: Pixels = np.zeros((side, side, 3), np.uint8)
        # Which fruit shows at each pixel, from 1.
        self.owner = np.zeros((side, side), np.int16)
        # For each fruit: its box, its unhidden area, and whether it is sure to be a fruit.
        self.fruit: list[tuple[float, float, float, float, float, bool]] = []

    def lay(self, photo: Photo, x: int, y: int) -> None:
        """Lays a labelled picture over the canvas. Its labels may reach beyond it."""
        height, width = photo.pixels.shape[:2]
        self.pixels[y : y + height, x : x + width] = photo.pixels
        owner = self.owner[y : y + height, x : x + width]
        owner[:] = 0
        areas = (photo.labels[:, 2:4] - photo.labels[:, :2]).prod(1)
        # Smaller boxes are usually the half-hidden fruit; they go last so that they keep pixels.
        for x0, y0, x1, y1, sure in photo.labels[np.lexsort((-areas, photo.labels[:, 4]))].tolist():
            if x1 < 1 or y1 < 1 or x0 > width - 1 or y0 > height - 1:
                continue
            owner[max(0, round(y0)) : round(y1), max(0, round(x0)) : round(x1)] = (
                len(self.fruit) + 1
            )
            area = 0.8 * (x1 - x0) * (y1 - y0)
            self.fruit.append((x0 + x, y0 + y, x1 + x, y1 + y, area, sure > 0))

    def paste(self, rgba: Pixels, x: float, y: float, *, is_fruit: bool = False) -> None:
        """Blends a cut-out in, centred on x, y."""
        height, width = rgba.shape[:2]
        left, top = round(x - width / 2), round(y - height / 2)
        x0, y0 = max(left, 0), max(top, 0)
        x1, y1 = min(left + width, self.side), min(top + height, self.side)
        if x0 >= x1 or y0 >= y1:
            return
        part = rgba[y0 - top : y1 - top, x0 - left : x1 - left]
        alpha = part[..., 3].astype(np.float32)
        below = self.pixels[y0:y1, x0:x1]
        below[:] = cv2.blendLinear(
            cv2.cvtColor(part, cv2.COLOR_RGBA2RGB), below, alpha, 255 - alpha
        )
        self.owner[y0:y1, x0:x1][alpha > 127] = len(self.fruit) + 1 if is_fruit else 0
        if is_fruit:
            area = np.count_nonzero(rgba[..., 3] > 127)
            self.fruit.append((left, top, left + width, top + height, float(area), True))

    def labels(self) -> Floats:
        """The box of each fruit's visible part, in `Photo.labels` form."""
        rows = []
        for number, (left, top, right, bottom, area, sure) in enumerate(self.fruit, 1):
            x0, y0 = max(0, round(left)), max(0, round(top))
            showing = (self.owner[y0 : round(bottom), x0 : round(right)] == number).view(np.uint8)
            share = np.count_nonzero(showing) / max(area, 1)
            if share >= DOUBTFUL_SHARE:
                x, y, width, height = cv2.boundingRect(showing)
                shows = share >= SURE_SHARE and width * height >= LEAST_SURE_PX**2
                kind = (FRUIT if shows else GLIMPSE) if sure else UNKNOWN
                rows.append((x0 + x, y0 + y, x0 + x + width, y0 + y + height, kind))
        return np.array(rows, np.float32).reshape(-1, 5)
