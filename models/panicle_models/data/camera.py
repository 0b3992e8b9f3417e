"""What light, lenses and sensors do to a picture. None of it moves a label."""

import cv2
import numpy as np

from .canvas import smooth_noise
from .photos import Pixels, Random, log_uniform


def regraded(random: Random, pixels: Pixels) -> Pixels:
    """Brightening or darkening, haze, white balance and saturation."""
    saturation = random.uniform(0.55, 1.3)
    mixing = saturation * np.eye(3) + (1 - saturation) * np.array([[0.3, 0.55, 0.15]])
    mixing += random.normal(0, 0.025, (3, 3))
    gain = np.clip(110 / (float(pixels[::8, ::8].mean()) + 1), 0.6, 2.5) ** random.uniform(0, 0.8)
    levels = np.linspace(0, 1, 256)[:, None] * gain * log_uniform(random, 0.6, 1.35)
    levels = (levels * random.uniform(0.92, 1.08, 3)) ** log_uniform(random, 0.75, 1.4)
    haze = 0.3 * random.random() ** 3 * random.uniform(0.8, 1.2, 3)
    curve = ((haze + (1 - haze) * levels).clip(0, 1) * 255).astype(np.uint8)
    return np.asarray(cv2.LUT(cv2.transform(pixels, mixing), curve[None]), np.uint8)


def dappled(random: Random, pixels: Pixels) -> Pixels:
    """Patches of shade."""
    noise = smooth_noise(random, len(pixels), int(random.integers(3, 12)))
    shade = np.clip((noise - 0.5) * random.uniform(1, 6) + 0.5, 0, 1) * random.uniform(0.2, 0.65)
    light = cv2.cvtColor(((1 - shade) * 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)
    return np.asarray(cv2.multiply(pixels, light, scale=1.15 / 255), np.uint8)


def veiled(random: Random, pixels: Pixels) -> Pixels:
    """Glare from a bright sky, which washes out one part of the picture."""
    veil = smooth_noise(random, len(pixels), 2).clip(0, 1) * random.uniform(0.3, 0.7)
    sky = cv2.add(pixels * 0, (random.uniform(150, 215), random.uniform(200, 230), 245, 0))
    return np.asarray(cv2.blendLinear(sky, pixels, veil, 1 - veil), np.uint8)


def degraded(random: Random, pixels: Pixels) -> Pixels:
    """Blur or sharpening, Gaussian or salt-and-pepper noise, and JPEG."""
    focus, noise = random.random(2)
    if focus < 0.25:
        pixels = np.asarray(cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.4, 1.2)), np.uint8)
    elif focus < 0.55:
        amount, soft = random.uniform(0.3, 1.5), cv2.GaussianBlur(pixels, (5, 5), 1.0)
        pixels = np.asarray(cv2.addWeighted(pixels, 1 + amount, soft, -amount, 0), np.uint8)
    if noise < 0.15:
        grain = random.standard_normal(pixels.shape, np.float32) * random.uniform(2, 9)
        pixels = (pixels + grain).clip(0, 255).astype(np.uint8)
    elif noise < 0.19:
        rows, columns = random.integers(0, len(pixels), (2, 200))
        pixels = pixels.copy()
        pixels[rows, columns] = random.integers(0, 2, (200, 1)) * 255
    if random.random() < 0.6:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(45, 95))]
        encoded = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), quality)[1]
        pixels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), np.uint8)
    return pixels


def photographed(random: Random, pixels: Pixels) -> Pixels:
    if random.random() < 0.35:
        pixels = dappled(random, pixels)
    pixels = regraded(random, pixels)
    return degraded(random, veiled(random, pixels) if random.random() < 0.1 else pixels)
