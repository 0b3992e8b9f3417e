"""YOLOv11-Litchi: the backbone, the neck and the occlusion head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .backbone import Backbone
from .layers import Conv, cell_means, scaled, spread_over_cells
from .neck import Neck

BINS = 16
STRIDES = (8, 16, 32)
PAPER_WIDTH = 0.5


class OcclusionAttention(nn.Module):
    """SEAM: channel weights between 1 and e."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.spatial = Conv(channels, channels, 3, groups=channels)
        self.pointwise = Conv(channels, channels)
        hidden = max(2, channels // 16)
        self.excite = nn.Sequential(
            nn.Conv2d(channels, hidden, 1, bias=False),
            nn.ReLU(),
            nn.Conv2d(hidden, channels, 1, bias=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        summary = cell_means(self.pointwise(x + self.spatial(x)), self.stride)
        return x * spread_over_cells(self.excite(summary).sigmoid().exp(), self.stride)


def box_output(channels: int) -> nn.Conv2d:
    """Starts with small boxes and rare fruit, so that the first assignments are useful."""
    output = nn.Conv2d(channels, 4 * BINS + 1, 1)
    assert output.bias is not None
    with torch.no_grad():
        output.weight *= 0.1
        output.bias[:-1] = (-0.7 * torch.arange(BINS)).repeat(4)
        output.bias[-1] = -4.5
    return output


class Head(nn.Module):
    """One stem for boxes and scores. Channels: 4 × BINS side-distance logits, then the score's."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            Conv(channels, channels, 3, groups=channels),
            Conv(channels, channels),
            Conv(channels, channels, 3, groups=channels),
            OcclusionAttention(channels, stride),
        )
        self.output = box_output(channels)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.output(self.stem(x))
        return y


class Detector(nn.Module):
    """RGB in 0..1, [B, 3, H, W] → one [B, 4 × BINS + 1, H/s, W/s] map for each stride s."""

    def __init__(self, width: float) -> None:
        super().__init__()
        channels = max(32, scaled(128, width) * 2)
        self.backbone = Backbone(width)
        self.neck = Neck(self.backbone.channels, channels)
        self.heads = nn.ModuleList(Head(channels, stride) for stride in STRIDES)

    def forward(self, pixels: Tensor) -> Sequence[Tensor]:
        levels = self.neck(self.backbone(pixels))
        return [head(x) for head, x in zip(self.heads, levels, strict=True)]


class Predictions:
    """The detector's maps, flattened over A anchor cells."""

    def __init__(self, maps: Sequence[Tensor]) -> None:
        flat = torch.cat([m.permute(0, 2, 3, 1).flatten(1, 2) for m in maps], 1)
        centres, strides = [], []
        for level, stride in zip(maps, STRIDES, strict=True):
            rows, columns = (torch.arange(n, device=flat.device) + 0.5 for n in level.shape[2:])
            centres.append(torch.cartesian_prod(rows, columns).flip(1) * stride)
            strides.append(flat.new_full((len(centres[-1]), 1), stride, dtype=torch.float32))
        self.centres = torch.cat(centres)  # [A, 2]
        self.strides = torch.cat(strides)  # [A, 1]
        self.side_logits = flat[..., :-1].unflatten(-1, (4, BINS))  # [B, A, 4, BINS]
        self.score_logits = flat[..., -1].float()  # [B, A]

    def boxes(self, images: Tensor, anchors: Tensor) -> Tensor:
        """x0, y0, x1, y1 of the chosen cells."""
        bins = torch.arange(BINS, dtype=torch.float32, device=anchors.device)
        weights = self.side_logits[images, anchors].float().softmax(-1)
        reach = (weights * bins).sum(-1) * self.strides[anchors]
        centres = self.centres[anchors]
        return torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], -1)
