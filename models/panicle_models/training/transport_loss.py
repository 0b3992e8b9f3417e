"""Unbalanced optimal transport between a density map and the fruit's centres."""

import torch
from torch import Tensor

from ..networks.density import STRIDE

ITERATIONS = 12
POINT_WEIGHT = 0.3
DIVERGENCE_WEIGHT = 0.15
TINY = 1e-12


def transport_costs(rows: int, columns: int, fruit: Tensor) -> Tensor:
    """[cells, fruit]: squared distance, in units that grow with the fruit."""
    axes = (torch.arange(n, device=fruit.device) + 0.5 for n in (rows, columns))
    cells = torch.cartesian_prod(*axes).flip(1) * STRIDE
    spread = ((fruit[:, 2:4] - fruit[:, :2]).mean(1) / 6).clamp(min=3.5)
    return ((torch.cdist(cells, (fruit[:, :2] + fruit[:, 2:4]) / 2) / spread).square() / 2).clamp(
        max=60
    )


@torch.no_grad()
def transport_plan(density: Tensor, costs: Tensor, iterations: int = ITERATIONS) -> Tensor:
    """Minimises ⟨C, P⟩ − H(P) + KL(P1 ‖ density), with one unit of mass for each fruit."""
    kernel = (-costs).exp() * (costs < 30)
    by_fruit = torch.ones_like(kernel[0])
    for _ in range(iterations):
        by_cell = (density / (kernel @ by_fruit + TINY)).sqrt()
        by_fruit = 1 / (by_cell @ kernel + TINY)
    return by_cell[:, None] * kernel * by_fruit


def transport_loss(density: Tensor, fruit: Tensor) -> Tensor:
    """One [rows, columns] map against its fruit boxes."""
    mass = density.flatten() + 1e-8
    if len(fruit) == 0:
        return (1 + DIVERGENCE_WEIGHT) * mass.sum()
    costs = transport_costs(density.shape[0], density.shape[1], fruit)
    plan = transport_plan(mass, costs)
    wanted = plan.sum(1)
    # The L1 term empties cells that probably hold no fruit, which would otherwise add up to
    # phantoms. The divergence keeps a missed fruit from having no gradient.
    divergence = torch.xlogy(wanted, wanted) - wanted * mass.log() - wanted + mass
    by_cell = ((mass - wanted).abs() + DIVERGENCE_WEIGHT * divergence).sum()
    # What each fruit would receive if the cells near it sent all that they hold.
    shares = plan / (wanted[:, None] + TINY) * (costs < 8)
    return by_cell + POINT_WEIGHT * (mass @ shares - 1).square().sum()
