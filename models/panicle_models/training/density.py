"""Trains the density network on the detector's masks."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..data.camera import degraded, regraded
from ..data.foreground import Foregrounds
from ..data.scenes import Scenes
from ..networks.density import DensityNetwork
from ..networks.detector import Detector
from ..networks.layers import fold
from .loop import DEVICE, Schedule, as_batch, half_precision, load_trained, train
from .transport_loss import transport_loss

BATCH = 7
STRONG_VIEWS = 1
NEW_SCENES_A_STEP = 6


class DensityTraining(nn.Module):
    """The network, with the two learned log-variances that weight its losses."""

    def __init__(self, width: float) -> None:
        super().__init__()
        self.network = DensityNetwork(width)
        self.log_variances = nn.Parameter(torch.zeros(2))

    def weighted(self, supervised: Tensor, consistency: Tensor) -> Tensor:
        # Unbounded, the weight of the tiny consistency loss would swamp the counting loss.
        bounded = self.log_variances.clamp(min=-2)
        return ((-bounded).exp() * torch.stack([supervised, consistency]) + bounded).sum() / 2


def train_density(
    scenes: Scenes, detector: Path, width: float, steps: int, checkpoint: Path
) -> None:
    torch.manual_seed(0)
    model = DensityTraining(width)
    first_stage = load_trained(Detector, detector)
    fold(first_stage).to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
    foregrounds = Foregrounds(scenes, first_stage)

    def loss_at(step: int) -> Tensor:
        random = np.random.default_rng([2, step])
        foregrounds.find_more(random, NEW_SCENES_A_STEP)
        while len(foregrounds.regions) < 1000:
            foregrounds.find_more(random, NEW_SCENES_A_STEP)
        weak = [foregrounds.packed(random) for _ in range(BATCH)]
        strong = [
            degraded(random, regraded(random, photo.pixels)) * mask
            for photo, mask in weak[:STRONG_VIEWS]
        ]
        with half_precision():
            maps = model.network(as_batch([photo.pixels for photo, _ in weak] + strong))[:, 0]
        fruit = [torch.from_numpy(photo.labels).to(DEVICE) for photo, _ in weak]
        supervised = torch.stack(
            [transport_loss(m, f) for m, f in zip(maps[:BATCH], fruit, strict=True)]
        )
        consistency = (maps[BATCH:] - maps[:STRONG_VIEWS].detach()).square()
        total = max(50, sum(map(len, fruit)))
        return model.weighted(supervised.sum() / total, consistency.sum() / total)

    train(model, loss_at, Schedule(steps, 3e-3), checkpoint, width)
