"""Building blocks that both networks use."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

# The side of a training crop. The papers' "global" pooling and attention work within cells of this
# size, so a large window sees the statistics that training saw, wherever the fruit lies in it.
CONTEXT_PX = 256


def scaled(channels: int, width: float) -> int:
    """A channel count at a width setting, kept to multiples of 8 for the runtimes' kernels."""
    return max(8, round(channels * width / 8) * 8)


def per_cell(operation: Callable[[Tensor], Tensor], x: Tensor, stride: int) -> Tensor:
    """Applies a shape-preserving operation to each context cell of a feature map."""
    side = CONTEXT_PX // stride
    batch, channels, height, width = x.shape
    rows, columns = height // side, width // side
    if rows * columns == 1:
        return operation(x)
    cells = x.reshape(batch, channels, rows, side, columns, side).permute(0, 2, 4, 1, 3, 5)
    y = operation(cells.reshape(-1, channels, side, side))
    y = y.reshape(batch, rows, columns, channels, side, side).permute(0, 3, 1, 4, 2, 5)
    return y.reshape(batch, channels, height, width)


def cell_means(x: Tensor, stride: int) -> Tensor:
    """The mean of each context cell: [B, C, rows, columns]."""
    # In two steps, because a sum of a thousand values can overflow in FP16.
    side = CONTEXT_PX // stride
    return nn.functional.avg_pool2d(nn.functional.avg_pool2d(x, (side, 1)), (1, side))


def spread_over_cells(values: Tensor, stride: int) -> Tensor:
    """Makes one value a cell broadcastable against the feature map that it came from."""
    if values.shape[2] * values.shape[3] == 1:
        return values
    return nn.functional.interpolate(values, scale_factor=float(CONTEXT_PX // stride))


class Foldable(nn.Module):
    """A module with a cheaper, equivalent form for inference."""

    def folded(self) -> nn.Module:
        raise NotImplementedError


class Conv(Foldable):
    """Convolution, batch normalisation and ReLU, which every runtime fuses into one step."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        dilation: int = 1,
        activate: bool = True,
    ) -> None:
        super().__init__()
        padding = dilation * (kernel // 2)
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, False)
        self.norm = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03)
        self.activation = nn.ReLU(inplace=True) if activate else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.activation(self.norm(self.conv(x)))
        return y

    def with_norm_folded(self) -> nn.Conv2d:
        return fuse_conv_bn_eval(self.conv, self.norm)

    def folded(self) -> nn.Module:
        return nn.Sequential(self.with_norm_folded(), self.activation)


def fold(module: nn.Module) -> nn.Module:
    """Replaces every foldable part of an evaluating module, in place."""
    with torch.no_grad():
        for name, child in module.named_children():
            setattr(module, name, child.folded() if isinstance(child, Foldable) else fold(child))
    return module
