"""Litchi cut out of outlined photos, recoloured to any ripeness and hung in bunches."""

import math

import cv2
import numpy as np

from ..boxes import Floats
from .canvas import Canvas, Sprite
from .photos import Photo, Pixels, Random, log_uniform, pick, redness

SPRITE_PX = 96
# Mean skin colours in good light, RGB.
RIPE = [(205, 60, 65), (215, 95, 75), (205, 125, 90), (150, 50, 55), (160, 95, 70), (210, 105, 115)]
TURNING = [(200, 175, 85), (185, 150, 90), (165, 165, 80)]
GREEN = [(150, 175, 80), (115, 155, 70), (165, 180, 110), (95, 130, 65), (140, 150, 70)]
STALKS = [(120, 100, 65), (150, 140, 90), (110, 125, 65), (80, 60, 45), (170, 135, 110)]


def cut_out(photo: Photo, outline: Floats) -> Sprite | None:
    """The fruit in an outline, if it is whole, round and has its skin on."""
    x, y, width, height = cv2.boundingRect(outline)
    area = cv2.contourArea(outline)
    whole = area > 0.965 * cv2.contourArea(cv2.convexHull(outline))
    inside = (
        x > 1 and y > 1 and x + width < photo.pixels.shape[1] and y + height < len(photo.pixels)
    )
    if not (whole and inside and min(width, height) >= 28 and 0.75 < width / height < 1.25):
        return None
    if not 0.71 < area / (width * height) < 0.83:
        return None
    mask = np.zeros((height, width), np.uint8)
    cv2.fillPoly(mask, [np.round(outline - [x, y]).astype(np.int32)], 255)
    inset = np.ones((1 + 2 * (width // 40 + 1),) * 2, np.uint8)
    alpha = cv2.erode(mask, inset, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    pixels = photo.pixels[y : y + height, x : x + width]
    if (redness(pixels)[alpha > 0] > 0.08).mean() < 0.85:
        return None
    rgba = np.dstack([pixels, cv2.blur(alpha, (3, 3))])
    square = cv2.resize(rgba, (SPRITE_PX, SPRITE_PX), interpolation=cv2.INTER_AREA)
    return Sprite(np.asarray(square, np.uint8))


def recoloured(rgba: Pixels, colour: Floats, texture: float) -> Pixels:
    """Gives a cut-out a new mean colour, keeping its light and shade."""
    mean = np.array(cv2.mean(rgba, rgba[..., 3])[:3], np.float32)
    brightness = np.array([0.5, 0.35, 0.15], np.float32)
    matrix = np.zeros((4, 5), np.float32)
    matrix[:3, :3] = texture * np.outer(colour, brightness) / (mean @ brightness + 1)
    matrix[:3, 4] = (1 - texture) * colour
    matrix[3, 3] = 1
    return np.asarray(cv2.transform(rgba, matrix), np.uint8)


def lit(random: Random, rgba: Pixels, light: float, blush: Floats) -> Pixels:
    """Shades a fruit from above, and tints one side of it."""
    height, width = rgba.shape[:2]
    down = np.linspace(-1, 1, height, dtype=np.float32)[:, None, None]
    across = np.linspace(-1, 1, width, dtype=np.float32)[None, :, None]
    slope = down * random.uniform(-0.05, 0.45) + across * random.uniform(-0.25, 0.25)
    rim = random.uniform(0, 0.25) * (down * down + across * across)
    tint = 1 + blush * (down * random.uniform(-1, 1) + across * random.uniform(-1, 1))
    rgba[..., :3] = np.clip(rgba[..., :3] * (light * (1.05 - slope - rim) * tint), 0, 255)
    return rgba


class Crop:
    """The look that the fruit of one tree shares."""

    def __init__(self, random: Random, sprites: list[Sprite], fruit_px: float) -> None:
        self.random, self.sprites, self.fruit_px = random, sprites, fruit_px
        stage = random.random()
        self.own_colour = stage < 0.22
        self.palette = RIPE if stage < 0.5 else RIPE + TURNING * 2 if stage < 0.6 else GREEN
        self.colour = np.array(pick(random, self.palette), np.float32)
        young = self.palette is GREEN and random.random() < 0.4
        self.slimness = random.uniform(0.62, 0.85) if young else random.uniform(0.88, 1.05)
        self.texture = random.uniform(0.5, 1.1)
        self.stalk = np.array(pick(random, STALKS))

    def fruit(self, length: float, light: float) -> Pixels:
        random = self.random
        slimness = self.slimness * random.uniform(0.94, 1.06)
        rgba = pick(random, self.sprites).drawn(length, random.normal(0, 0.35), slimness)
        if not self.own_colour:
            other = np.array(pick(random, self.palette), np.float32)
            colour = self.colour + (other - self.colour) * random.random() ** 2
            rgba = recoloured(rgba, colour, self.texture)
        blush = np.array([0, 0.05 if self.palette is GREEN else 0.3, 0], np.float32)
        return lit(random, rgba, light, blush * random.random())

    def hang_bunch(self, canvas: Canvas) -> tuple[float, float]:
        """Draws one panicle of touching fruit on stalks, and returns where it is."""
        random = self.random
        size = self.fruit_px * log_uniform(random, 0.7, 1.3)
        light = (
            log_uniform(random, 0.3, 0.8) if random.random() < 0.3 else random.uniform(0.7, 1.15)
        )
        x, y = random.uniform(0, canvas.side, 2)
        places = [(x, y)]
        spacing = random.uniform(1.0, 2.2)
        for _ in range(int(log_uniform(random, 1, 22)) - 1):
            (near_x, near_y), turn = pick(random, places), random.uniform(0, math.tau)
            apart = size * random.uniform(0.55, spacing)
            place = (near_x + apart * math.cos(turn), near_y + apart * math.sin(turn))
            if all(math.dist(place, other) > 0.52 * size for other in places):
                places.append(place)
        fork = (x + random.normal(0, size), y - size * random.uniform(1.5, 4))
        stalk, thickness = (self.stalk * light).tolist(), max(1, round(size / 16))
        for place in places[:6]:
            bend = ((fork[0] + 2 * place[0]) / 3, (fork[1] + place[1]) / 2)
            line = np.array([fork, bend, place], np.int32)
            cv2.polylines(canvas.pixels, [line], False, stalk, thickness, cv2.LINE_AA)
        for order, index in enumerate(random.permutation(len(places)), 1):
            in_front = 0.65 + 0.35 * order / len(places)
            rgba = self.fruit(size * random.uniform(0.88, 1.12), light * in_front)
            canvas.paste(rgba, *places[index], is_fruit=True)
        return x, y
