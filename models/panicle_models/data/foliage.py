"""Drawn litchi foliage: glossy pointed leaflets in drooping sprays, twigs and flowers."""

import math

import cv2
import numpy as np

from ..boxes import Floats
from .canvas import Canvas, Sprite, smooth_noise
from .photos import Pixels, Random, log_uniform, pick

MATURE = [
    (55, 95, 45),
    (45, 85, 60),
    (85, 125, 50),
    (70, 95, 70),
    (120, 160, 70),
    (90, 150, 95),
    (140, 195, 130),
]
BACKLIT = [(170, 205, 50), (130, 180, 40), (200, 215, 110)]
# New litchi leaves are red, copper or yellow, and dead ones brown: the commonest false fruit.
FLUSH = [
    (190, 70, 60),
    (170, 95, 65),
    (200, 140, 90),
    (185, 185, 90),
    (135, 55, 55),
    (140, 100, 60),
]
BARK = [(70, 55, 45), (130, 120, 110), (170, 160, 160), (115, 85, 60), (35, 30, 28)]
BLOSSOM = [(185, 185, 100), (210, 205, 140), (150, 160, 80), (160, 130, 70), (225, 225, 200)]


def leaf_sprite(random: Random) -> Sprite:
    """A leaf whose channels hold diffuse light, gloss, a colour blotch and opacity."""
    along, across = np.mgrid[0:1:128j, -1:1:56j].astype(np.float32)
    across = across - random.uniform(-1.2, 1.2) * ((along - 0.5) ** 2 - 0.12)
    outline = 0.8 * np.abs(np.sin(np.pi * along ** random.uniform(0.7, 1.2))) ** random.uniform(
        0.6, 1
    )
    outline *= 1 + 0.06 * np.sin(along * random.uniform(8, 30))
    alpha = np.clip((outline - np.abs(across)) * 25, 0, 1)
    blotches = smooth_noise(random, 128, 6)[:, :56]
    fold = np.tanh(across * 12) * random.uniform(-0.3, 0.3) + across * random.uniform(-0.3, 0.3)
    light = 1 + fold + (along - 0.5) * random.uniform(-0.9, 0.9) + 0.3 * (blotches - 0.5)
    light += random.uniform(-0.15, 0.4) * np.exp(-((across / 0.05) ** 2))
    light += random.uniform(0, 0.06) * np.sin(60 * (along - 0.15 * np.abs(across)))
    light *= 1 - random.uniform(0, 0.6) * np.clip(
        (smooth_noise(random, 128, 4)[:, :56] - 0.55) * 12, 0, 1
    )
    glint = ((along - random.uniform(0.2, 0.7)) / random.uniform(0.1, 0.5)) ** 2
    glint += ((across - random.uniform(-0.5, 0.5)) / random.uniform(0.15, 0.6)) ** 2
    gloss = np.exp(-glint) * random.random() * (0.6 + 0.6 * blotches)
    channels = np.dstack([light / 2, gloss, blotches, alpha])
    return Sprite((channels.clip(0, 1) * 255).astype(np.uint8))


class Foliage:
    """The look that the leaves of one tree share."""

    def __init__(self, random: Random, sprites: list[Sprite], leaf_px: float) -> None:
        self.random, self.sprites, self.leaf_px = random, sprites, leaf_px
        self.colour = (np.array(pick(random, MATURE)) * random.uniform(0.9, 1.1, 3)).astype("f4")
        self.gloss = random.uniform(0.1, 0.9)

    def leaf(self, canvas: Canvas, x: float, y: float, angle: float, colour: Floats) -> None:
        """Draws a leaf that starts at x, y; at angle 0 it hangs straight down."""
        random = self.random
        length = self.leaf_px * random.uniform(0.55, 1.25)
        shape = pick(random, self.sprites).drawn(length, angle, random.uniform(0.4, 1.2))
        matrix = np.zeros((4, 4), np.float32)
        matrix[:3, 0] = colour * (random.uniform(0.7, 1.3) / 128)
        matrix[:3, 1] = self.gloss * min(1.0, float(colour.max()) / 90) * np.array([0.9, 0.9, 1])
        matrix[0, 2] = random.uniform(-0.1, 0.1) * colour[0] / 128
        matrix[3, 3] = 1
        x, y = x - math.sin(angle) * length / 2, y + math.cos(angle) * length / 2
        canvas.paste(np.asarray(cv2.transform(shape, matrix), np.uint8), x, y)

    def spray(self, canvas: Canvas, x: float, y: float, light: float, *, flush: bool) -> None:
        random = self.random
        colour = self.colour
        if flush or random.random() < 0.06:
            colour = np.array(pick(random, FLUSH if flush else BACKLIT), np.float32)
        heading = random.normal(0, 1.0)
        for _ in range(random.integers(2, 8)):
            x, y = (v + random.normal(0, self.leaf_px / 6) for v in (x, y))
            self.leaf(canvas, x, y, heading + random.normal(0, 0.8), colour * light)

    def twig(self, canvas: Canvas, light: float) -> None:
        random = self.random
        heading = random.normal(0, self.leaf_px / 2, 2)
        steps = heading + random.normal(0, self.leaf_px / 5, (6, 2))
        line = (random.uniform(0, canvas.side, 2) + steps.cumsum(0)).astype(np.int32)
        colour = (np.array(pick(random, BARK)) * light).tolist()
        thickness = max(1, round(self.leaf_px * log_uniform(random, 0.015, 0.2)))
        cv2.polylines(canvas.pixels, [line], False, colour, thickness, cv2.LINE_AA)

    def flowers(self, canvas: Canvas) -> None:
        """A panicle in bloom: tufts of florets far smaller than any countable fruit."""
        random = self.random
        centre = random.uniform(0, canvas.side, 2)
        colour = np.array(pick(random, BLOSSOM))
        floret = random.uniform(0.7, 2.6)
        for tuft in centre + random.normal(0, floret * 12, (random.integers(4, 22), 2)):
            stalk = np.array([centre, tuft], np.int32)
            cv2.polylines(canvas.pixels, [stalk], False, (colour * 0.6).tolist(), 1, cv2.LINE_AA)
            spots = (tuft + random.normal(0, floret * random.uniform(1.2, 3), (10, 2))) * 16
            shades = (colour * random.uniform(0.45, 1.2, (10, 1))).tolist()
            for spot, shade in zip(spots.astype(int).tolist(), shades, strict=True):
                cv2.circle(canvas.pixels, spot, int(floret * 13), shade, -1, cv2.LINE_AA, 4)


def crown(random: Random, sprites: list[Sprite], side: int, leaf_px: float) -> Pixels:
    """A fruitless wall of leaves, darker and softer with depth, with gaps of sky or ground."""
    canvas, foliage = Canvas(side), Foliage(random, sprites, leaf_px)
    behind = pick(random, [(235, 240, 250), (150, 190, 240), (150, 115, 85), (10, 14, 10)])
    gaps = np.clip((smooth_noise(random, side, 7) - 0.6) * 8, 0, 1)[..., None]
    canvas.pixels[:] = gaps * behind + (1 - gaps) * foliage.colour * 0.15
    shade = smooth_noise(random, side, 4).clip(0, 1)
    sprays = int(random.uniform(0.9, 1.8) * (side / leaf_px) ** 2) + 2
    for layer, light in enumerate((0.3, 0.6, 1.1)):
        for _ in range(random.integers(1, 6)):
            foliage.twig(canvas, light)
        for x, y in random.integers(0, side, (sprays, 2)):
            lit = light * (0.45 + 0.9 * float(shade[y, x]))
            foliage.spray(canvas, x, y - leaf_px / 3, lit, flush=random.random() < 0.015)
        if layer < 2:
            canvas.pixels[:] = cv2.GaussianBlur(canvas.pixels, (0, 0), random.uniform(0.4, 1.3))
    return canvas.pixels
