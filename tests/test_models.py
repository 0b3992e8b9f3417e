"""The PyTorch networks, their losses, and their exported graphs as the Rust binary runs them."""

import copy

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import kl_div, xlogy
from torch.utils.flop_counter import FlopCounterMode

from panicle_models.boxes import detections, iou
from panicle_models.data.foreground import merged_regions
from panicle_models.data.scenes import Scenes
from panicle_models.export import export, recalibrated
from panicle_models.networks import density, detector
from panicle_models.networks.fast import FastNetwork
from panicle_models.networks.layers import fold
from panicle_models.training.density import DensityTraining, train_density
from panicle_models.training.detector import train_detector
from panicle_models.training.distillation import train_fast
from panicle_models.training.loop import as_batch, load_trained
from panicle_models.training.transport_loss import transport_costs, transport_loss, transport_plan
from rigs.product import count


def with_real_statistics(network, pixels):
    """Random weights, with batch statistics that keep every layer's output alive."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    with torch.no_grad():
        network.train()(pixels)
    return network.eval()


def test_the_papers_widths_give_the_papers_sizes():
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        network = detector.Detector(detector.PAPER_WIDTH).eval()
        network(torch.zeros(1, 3, 1280, 1280))
        second_stage = density.DensityNetwork(density.PAPER_WIDTH)
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(6.35e6, rel=0.05)
    assert counter.get_total_flops() / 4 == pytest.approx(18.8e9, rel=0.05)
    assert sum(p.numel() for p in second_stage.parameters()) == pytest.approx(22.05e6, rel=0.05)


def test_folding_keeps_the_detectors_output():
    torch.manual_seed(0)
    pixels = torch.rand(2, 3, 256, 512, dtype=torch.float32)
    network = with_real_statistics(detector.Detector(0.125), pixels)
    folded = fold(copy.deepcopy(network))
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in folded.modules())
    for before, after in zip(network(pixels), folded(pixels), strict=True):
        torch.testing.assert_close(before, after, atol=2e-3, rtol=0)


def test_local_attention_is_the_papers_equation():
    torch.manual_seed(0)
    attention, x = density.LocalSelfAttention(32), torch.randn(1, 32, 9, 9)
    query, key, value = (
        p(x)[0].view(4, 4, 9, 9) for p in (attention.query, attention.key, attention.value)
    )
    heads = []
    for head in range(4):
        keys, values = (t[:, head, 1:8, 2:9].flatten(1).T for t in (key, value))
        scores = (keys + attention.offsets[:, :, head]) @ query[:, head, 4, 5] / 2
        heads.append(scores.softmax(0) @ values)
    expected = attention.output(torch.stack(heads, 1).view(1, 16, 1, 1))
    torch.testing.assert_close(attention(x)[0, :, 4, 5], expected.flatten())


def test_the_transport_plan_is_what_a_general_solver_finds():
    fruit = torch.tensor([[0.0, 2, 20, 22], [6, 0, 24, 14]])
    mass, costs = torch.linspace(0.05, 0.4, 9), transport_costs(3, 3, fruit)

    def objective(flat):
        plan = flat.reshape(9, 2)
        return (costs.numpy() * plan + xlogy(plan, plan) - plan).sum() + kl_div(
            plan.sum(1), mass.numpy()
        ).sum()

    whole = {"type": "eq", "fun": lambda flat: flat.reshape(9, 2).sum(0) - 1}
    solved = minimize(
        objective,
        np.full(18, 1 / 9),
        bounds=[(1e-9, 1)] * 18,
        constraints=whole,
        tol=1e-12,
        options={"maxiter": 500},
    )
    np.testing.assert_allclose(transport_plan(mass, costs), solved.x.reshape(9, 2), atol=2e-3)


def test_the_transport_loss_is_least_at_the_right_count():
    fruit = torch.tensor([[10.0, 10, 26, 26], [20, 14, 36, 30], [40, 40, 60, 60]])
    logits = torch.full((8, 8), -2.0, requires_grad=True)
    optimiser = torch.optim.Adam([logits], 0.2)
    for _ in range(300):
        optimiser.zero_grad()
        transport_loss(logits.exp(), fruit).backward()
        optimiser.step()
    assert logits.exp().sum().item() == pytest.approx(3, abs=0.1)


def test_rust_gets_from_the_exported_graphs_what_pytorch_gets(tmp_path, canopy):
    torch.manual_seed(0)
    picture = canopy.crop((300, 200, 556, 456))
    picture.save(tmp_path / "a.png")
    pixels = as_batch([np.pad(np.asarray(picture), ((0, 768), (0, 768), (0, 0)))])
    first = with_real_statistics(detector.Detector(0.125), pixels)
    second = with_real_statistics(density.DensityNetwork(0.125), pixels[..., :512, :512])
    with torch.no_grad():
        first.heads[0].output.weight[-1] *= 100
        for head in first.heads[1:]:
            head.output.bias[-1] = -50
        # Exactly one fruit, so that its region is easy to build here.
        best = first(pixels)[0][0, -1].flatten().topk(2).values
        first.heads[0].output.weight[-1] *= (gain := 6 / (best[0] - best[1]))
        first.heads[0].output.bias[-1] = 3 - (best[0] + 4.5) * gain
        (box,), (score,) = detections(detector.Predictions(first(pixels)), 0, 0.25)
        ((x0, y0, x1, y1),) = merged_regions(box[None].clip(0, 256))
        window = torch.zeros(1, 3, 512, 512)
        window[..., 8 : 8 + y1 - y0, 8 : 8 + x1 - x0] = pixels[..., y0:y1, x0:x1]
        mass = second(window)[0, 0, : -(-(y1 - y0) // 8) + 2, : -(-(x1 - x0) // 8) + 2].sum()
    export("detector", first, tmp_path / "models")
    export("density", recalibrated(second, 0.5, 100), tmp_path / "models")

    (result,) = count(tmp_path / "a.png", "--models", tmp_path / "models", "--backend", "tract")
    (fruit,) = result["fruit"]
    assert iou(torch.tensor(fruit["box"]), torch.from_numpy(box.clip(0, 256))) > 0.97
    assert fruit["score"] == pytest.approx(score, abs=0.01)
    assert result["density"] == pytest.approx(100 * mass.item(), rel=0.01)


@pytest.mark.full
def test_training_runs_and_resumes(tmp_path, data):
    scenes, checkpoint = Scenes(data, "val"), tmp_path / "detector.pt"
    train_detector(scenes, 0.125, 2, checkpoint)
    train_detector(scenes, 0.125, 4, checkpoint)
    train_detector(scenes, 0.125, 4, tmp_path / "unbroken.pt")
    resumed, unbroken = (torch.load(tmp_path / name) for name in ("detector.pt", "unbroken.pt"))
    assert resumed["step"] == 4
    torch.testing.assert_close(resumed["model"], unbroken["model"])
    train_density(scenes, checkpoint, 0.125, 2, tmp_path / "density.pt")
    train_fast(scenes, tmp_path, 0.5, 2)
    pixels = torch.rand(1, 3, 256, 256)
    assert load_trained(DensityTraining, tmp_path / "density.pt").network(pixels).isfinite().all()
    assert load_trained(FastNetwork, tmp_path / "fast.pt")(pixels)[-1].isfinite().all()
