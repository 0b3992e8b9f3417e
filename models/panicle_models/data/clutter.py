"""Drawn things that are red or round but are not fruit: captions, vehicles, roofs and soil."""

import cv2
import numpy as np

from .canvas import Canvas, smooth_noise
from .photos import Pixels, Random, log_uniform, pick

PAINTS = [
    (235, 25, 30),
    (200, 30, 45),
    (255, 0, 60),
    (240, 130, 40),
    (250, 250, 250),
    (240, 220, 60),
]
SOILS = [(165, 95, 65), (140, 115, 90), (185, 160, 130), (120, 120, 120), (105, 125, 65)]
CHARACTERS = list("0123456789.:oOQ@&8690abcdegmpqsBDGRW")


def ideograph(random: Random, ink: Pixels, x: float, y: float, size: float, stroke: int) -> None:
    """Dense strokes in a square, as in a Chinese character."""
    for _ in range(random.integers(5, 12)):
        start = random.uniform(0.05, 0.75, 2)
        way = pick(random, [(1, 0), (1, 0), (0, 1), (0, 1), (0.6, 0.7), (-0.5, 0.7)])
        end = np.clip(start + np.array(way) * random.uniform(0.15, 0.9), 0, 0.95)
        line = (np.array([start, end]) * size + [x, y]).astype(np.int32)
        cv2.polylines(ink, [line], False, 255, stroke, cv2.LINE_AA)


def caption(random: Random, canvas: Canvas) -> None:
    size = log_uniform(random, 12, 60)
    ink = np.zeros((int(size * 1.4), int(size * random.uniform(4, 9))), np.uint8)
    stroke = max(1, round(size * random.uniform(0.04, 0.13)))
    if random.random() < 0.55:
        for x in np.arange(2, ink.shape[1] - size, size * 1.05):
            ideograph(random, ink, x, size / 6, size, stroke)
    else:
        text = "".join(random.choice(CHARACTERS, 14))
        font = int(random.integers(0, 5))
        cv2.putText(ink, text, (2, int(size)), font, size / 28, 255, stroke, cv2.LINE_AA)
    paint = np.broadcast_to(np.array(pick(random, PAINTS[:3] + PAINTS), np.uint8), (*ink.shape, 3))
    canvas.paste(np.dstack([paint, ink]), *random.uniform(0, canvas.side, 2))


def painted_object(random: Random, canvas: Canvas) -> None:
    """A car, crate, roof or flag: an angular patch of paint with panels on it."""
    length = log_uniform(random, 14, 150)
    side = int(length * 1.3)
    rgba = np.zeros((side, side, 4), np.uint8)
    paint = np.array(pick(random, PAINTS) if random.random() < 0.7 else random.uniform(0, 255, 3))
    paint = paint * random.uniform(0.5, 1) + random.uniform(0, 50)
    rgba[..., :3] = paint.clip(0, 255)
    angle, width = random.uniform(0, 180), length * random.uniform(0.2, 0.65)
    axis = np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
    panels = [(0.0, length, width, 1.0)] + [
        (random.uniform(-0.35, 0.35), length * random.uniform(0.05, 0.25), width * 0.85, shade)
        for shade in random.uniform(0.1, 1.3, random.integers(0, 4))
    ]
    for offset, long, wide, shade in panels:
        centre = (side / 2 + axis * offset * length).tolist()
        corners = cv2.boxPoints((centre, (long, wide), angle)).astype(np.int32)
        cv2.fillConvexPoly(rgba, corners, [*(paint * shade).tolist(), 255], cv2.LINE_AA)
    canvas.paste(np.asarray(cv2.blur(rgba, (2, 2)), np.uint8), *random.uniform(0, canvas.side, 2))


def ground(random: Random, side: int) -> Pixels:
    """Soil, gravel or turf, with clods lit from one side."""
    relief = sum(
        smooth_noise(random, side, bumps) * random.random() * bumps**-0.3
        for bumps in (4, 10, 24, 60, 140)
    )
    relief = np.asarray(relief, np.float32)
    light = 1 + relief - relief.mean() + random.uniform(0, 5) * (relief - np.roll(relief, 2, 0))
    patches = smooth_noise(random, side, int(random.integers(3, 25)))
    blend = np.clip((patches - 0.5) * random.uniform(1, 6) + 0.5, 0, 1)[..., None]
    colour = blend * pick(random, SOILS) + (1 - blend) * pick(random, SOILS)
    return np.asarray((colour * light[..., None]).clip(0, 255), np.uint8)
