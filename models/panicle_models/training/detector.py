"""Trains the detector."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..data.scenes import Scenes
from ..networks.detector import Detector, Predictions
from .detection_loss import detection_loss
from .loop import DEVICE, Schedule, as_batch, half_precision, train

BATCH = 12


def train_detector(scenes: Scenes, width: float, steps: int, checkpoint: Path) -> None:
    torch.manual_seed(0)
    model = Detector(width)

    def loss_at(step: int) -> Tensor:
        random = np.random.default_rng([1, step])
        batch = [scenes.scene(random) for _ in range(BATCH)]
        labels = np.concatenate([np.insert(s.labels, 0, i, axis=1) for i, s in enumerate(batch)])
        with half_precision():
            maps = model(as_batch(scene.pixels for scene in batch))
        return detection_loss(Predictions(maps), torch.from_numpy(labels).to(DEVICE))

    train(model, loss_at, Schedule(steps, 3e-3), checkpoint, width)
